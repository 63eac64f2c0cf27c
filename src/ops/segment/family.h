/* What the segment operators share: the places of their arguments, and the canonical problem. */
#ifndef TW_OPS_SEGMENT_FAMILY_H
#define TW_OPS_SEGMENT_FAMILY_H

#include "core/plan.h"

enum { SEGMENT_DATA, SEGMENT_IDS };
enum { SEGMENT_COUNT, SEGMENT_FILL, SEGMENT_RETURN_INDICES };
enum { SEGMENT_OUT, SEGMENT_INDICES };

typedef enum { SEGMENT_MAX, SEGMENT_MIN } segment_reduction;

/* Data is a matrix of `rows` by `width`, and the output a dense one of `segments` by `width`. */
typedef struct {
    segment_reduction reduction;
    tw_dtype dtype, id_dtype;
    int64_t rows, width, segments;
    int64_t row_stride, column_stride; /* data's, in elements */
    bool indices;
    bool has_fill; /* whether an empty segment gets anything but the identity */
    uint64_t fill; /* an element's bits */
} segment_problem;

TW_INLINE segment_reduction segment_reduction_of(const tw_call *call) {
    return *(const segment_reduction *)call->op->variant;
}

/* Whether a row's elements lie further apart than a column's, so that rows are slow to pick out. */
TW_INLINE bool segment_is_transposed(const segment_problem *problem) {
    return problem->width > 1 && problem->rows > 1 && problem->row_stride != 0 &&
           tw_abs(problem->row_stride) < tw_abs(problem->column_stride);
}

/* The parts of a descriptor (problem.c). */
tw_interval tw_segment_id_range(const tw_call *call);
tw_status tw_segment_resolve(tw_call *call, const tw_context *context);
tw_status tw_segment_infer(const tw_call *call, tw_tensor *outputs);
void tw_segment_canonicalize(tw_plan *plan);

/* Makes the data row-major, for a strategy that cannot take it as it is. */
void tw_segment_stage_data(tw_plan *plan);

/* The IndexError that names the first id of `segments` or more. `ids` must have one. */
tw_status tw_segment_bad_id(const tw_tensor *ids, int64_t segments);

tw_status tw_segment_extreme_reference(const tw_reference *reference);

extern const tw_strategy tw_segment_copies, tw_segment_buckets;
extern const tw_operator tw_segment_max_operator, tw_segment_min_operator;

#endif
