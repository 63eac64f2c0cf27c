/* Iteration over several operands that share a shape. */
#ifndef TW_CORE_AXES_H
#define TW_CORE_AXES_H

#include <tilewright/call.h>

enum { TW_MAX_OPERANDS = TW_MAX_INPUTS + TW_MAX_OUTPUTS };

typedef struct {
    int64_t length;
    int64_t strides[TW_MAX_OPERANDS]; /* in elements; 0 where an operand is broadcast */
} tw_axis;

typedef struct {
    int rank, operands;
    tw_axis axis[TW_MAX_RANK]; /* the slowest first */
} tw_axes;

/* The axes of `shape`, with operands that broadcast to it. Axes of length one are left out. */
void tw_axes_init(tw_axes *axes, const tw_tensor *shape, int count,
                  const tw_tensor *const *operands);

/* Puts the axes in the order that one operand's memory has them. */
void tw_axes_sort(tw_axes *axes, int operand);

/* Joins neighbours that every operand steps through with one stride. */
void tw_axes_merge(tw_axes *axes);

/* Takes out one axis; a number that is no axis gives one of length one. */
tw_axis tw_axes_remove(tw_axes *axes, int index);

/* The number of positions. */
int64_t tw_axes_count(const tw_axes *axes);

/* Each operand's offset, in elements, at position number `index`. */
void tw_axes_offsets(const tw_axes *axes, int64_t index, int64_t *offsets);

#endif
