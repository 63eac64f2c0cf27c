#include "core/axes.h"

#include "core/base.h"

void tw_axes_init(tw_axes *axes, const tw_tensor *shape, int count,
                  const tw_tensor *const *operands) {
    axes->rank = 0;
    axes->operands = count;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->shape[i] == 1)
            continue;
        tw_axis *axis = &axes->axis[axes->rank++];
        *axis = (tw_axis){.length = shape->shape[i]};
        for (int k = 0; k < count; k++) {
            const int own = i - shape->rank + operands[k]->rank;
            if (own >= 0 && operands[k]->shape[own] != 1)
                axis->strides[k] = operands[k]->strides[own];
        }
    }
}

void tw_axes_sort(tw_axes *axes, int operand) {
    for (int i = 1; i < axes->rank; i++) {
        const tw_axis moving = axes->axis[i];
        int place = i;
        for (; place > 0 &&
               tw_abs(axes->axis[place - 1].strides[operand]) < tw_abs(moving.strides[operand]);
             place--)
            axes->axis[place] = axes->axis[place - 1];
        axes->axis[place] = moving;
    }
}

void tw_axes_merge(tw_axes *axes) {
    for (int i = axes->rank - 1; i > 0; i--) {
        tw_axis *inner = &axes->axis[i];
        const tw_axis *outer = &axes->axis[i - 1];
        bool joins = true;
        for (int k = 0; k < axes->operands; k++)
            joins = joins && outer->strides[k] == inner->strides[k] * inner->length;
        if (joins) {
            inner->length *= outer->length;
            tw_axes_remove(axes, i - 1);
        }
    }
}

tw_axis tw_axes_remove(tw_axes *axes, int index) {
    if (index < 0 || index >= axes->rank)
        return (tw_axis){.length = 1};
    const tw_axis removed = axes->axis[index];
    axes->rank--;
    for (int i = index; i < axes->rank; i++)
        axes->axis[i] = axes->axis[i + 1];
    return removed;
}

int64_t tw_axes_count(const tw_axes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->rank; i++)
        count *= axes->axis[i].length;
    return count;
}

void tw_axes_offsets(const tw_axes *axes, int64_t index, int64_t *offsets) {
    for (int k = 0; k < axes->operands; k++)
        offsets[k] = 0;
    for (int i = axes->rank; index > 0 && i-- > 0;) {
        const tw_axis *axis = &axes->axis[i];
        for (int k = 0; k < axes->operands; k++)
            offsets[k] += index % axis->length * axis->strides[k];
        index /= axis->length;
    }
}
