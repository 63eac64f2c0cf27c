/* The shapes and memory orders of the pooling operators' tensors. */
#include "ops/pooling/family.h"

bool tw_pooling_prefetches(const tw_plan *plan) {
    const tw_traffic traffic = tw_call_traffic(&plan->call);
    return traffic.bytes_read + traffic.bytes_written >
           2 * plan->target.scratch_bytes * plan->workers;
}

tw_status tw_pooling_check_rank(const tw_tensor *tensor, int rank, const char *name) {
    if (tensor->rank == rank + 1 || tensor->rank == rank + 2)
        return TW_OK;
    return tw_fail(TW_ERROR_VALUE, "%s must have the axes [N,] C, %sH, W, got %s", name,
                   rank == 3 ? "T, " : "", tw_tensor_label(tensor).text);
}

pooling_view tw_pooling_view(const tw_tensor *tensor, int rank) {
    const int channel = tensor->rank - rank - 1;
    pooling_view view = {.batch = channel ? tensor->shape[0] : 1,
                         .channels = tensor->shape[channel],
                         .batch_stride = channel ? tensor->strides[0] : 0,
                         .channel_stride = tensor->strides[channel]};
    for (int axis = 0; axis < POOLING_AXES; axis++) {
        const int own = tensor->rank - POOLING_AXES + axis;
        view.sides[axis] = own > channel ? tensor->shape[own] : 1;
        view.strides[axis] = view.sides[axis] > 1 ? tensor->strides[own] : axis == POOLING_W;
    }
    return view;
}

bool tw_pooling_channels_are_last(const tw_tensor *tensor, int rank) {
    const int channel = tensor->rank - rank - 1;
    if (tensor->shape[channel] < 2 || tensor->strides[channel] != 1)
        return false;
    int64_t faster = 1;
    for (int axis = tensor->rank - 1; axis > channel; axis--) {
        if (tensor->shape[axis] < 2)
            continue;
        if (tensor->strides[axis] <= faster)
            return false;
        faster = tensor->strides[axis];
    }
    return faster > 1;
}

void tw_pooling_put_channels_last(tw_tensor *tensor, int rank) {
    const int channel = tensor->rank - rank - 1;
    int order[TW_MAX_RANK];
    for (int i = 0; i < tensor->rank; i++)
        order[i] = i < channel ? i : i + 1 < tensor->rank ? i + 1 : channel;
    tw_layout_order(tensor, order);
}

bool tw_pooling_is_dense_channels_last(const tw_tensor *tensor, int rank) {
    tw_tensor dense = *tensor;
    tw_pooling_put_channels_last(&dense, rank);
    return tw_same_layout(tensor, &dense);
}
