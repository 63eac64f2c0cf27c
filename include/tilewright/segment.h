/* Segment reductions: row i of `data` is reduced into row ids[i] of the output.
 *
 * `ids` is i32 or i64, in any order, and its shape is a prefix of data's. The output has data's
 * type and the shape [num_segments] + the rest. A negative id drops its row, and an id of
 * num_segments or more is TW_ERROR_INDEX. docs/operators/segment.md has the whole contract. */
#ifndef TILEWRIGHT_SEGMENT_H
#define TILEWRIGHT_SEGMENT_H

#include <tilewright/call.h>

/* The largest id plus one, or 0 if no id is above -1: the fewest segments that hold every row.
 * For prepared ids it is the number that they were prepared for. */
TW_API tw_status tw_segment_count(const tw_tensor *ids, int64_t *num_segments,
                                  const tw_context *context);

/* The maximum of each segment, for float, i32 or i64 data. NaN wins, and +0 is above -0. An empty
 * segment gets `fill`: tw_none() for -inf (the lowest integer), tw_word("finite") for the lowest
 * finite value, or a number. `indices` may be null; it is i64 with out's shape, and gets the first
 * row that holds each result, or -1. */
TW_API tw_status tw_segment_max(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                                tw_value fill, const tw_tensor *out, const tw_tensor *indices,
                                const tw_context *context);

/* The mirror image of tw_segment_max(). NaN wins here too. */
TW_API tw_status tw_segment_min(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                                tw_value fill, const tw_tensor *out, const tw_tensor *indices,
                                const tw_context *context);

/* The sum of each segment, for float, i32 or i64 data. Integers wrap. An empty segment gets 0. */
TW_API tw_status tw_segment_sum(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                                const tw_tensor *out, const tw_context *context);

/* The mean of each segment, for float data. An empty segment gets 0. */
TW_API tw_status tw_segment_mean(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                                 const tw_tensor *out, const tw_context *context);

/* The product of each segment, for float, i32 or i64 data. An empty segment gets 1. */
TW_API tw_status tw_segment_prod(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                                 const tw_tensor *out, const tw_context *context);

/* Softmax down each segment's rows, for float data. `out` has data's shape; a dropped row is 0. */
TW_API tw_status tw_segment_softmax(const tw_tensor *data, const tw_tensor *ids,
                                    int64_t num_segments, const tw_tensor *out,
                                    const tw_context *context);

/* The gradients, for float data. `grad` has the result's type and shape, and `out` the data's.
 * Rows that tie for an extreme share its gradient evenly, and a dropped row gets 0. Softmax takes
 * its result `y` in place of the data. */
TW_API tw_status tw_segment_max_backward(const tw_tensor *grad, const tw_tensor *data,
                                         const tw_tensor *ids, int64_t num_segments,
                                         const tw_tensor *out, const tw_context *context);
TW_API tw_status tw_segment_min_backward(const tw_tensor *grad, const tw_tensor *data,
                                         const tw_tensor *ids, int64_t num_segments,
                                         const tw_tensor *out, const tw_context *context);
TW_API tw_status tw_segment_sum_backward(const tw_tensor *grad, const tw_tensor *data,
                                         const tw_tensor *ids, int64_t num_segments,
                                         const tw_tensor *out, const tw_context *context);
TW_API tw_status tw_segment_mean_backward(const tw_tensor *grad, const tw_tensor *data,
                                          const tw_tensor *ids, int64_t num_segments,
                                          const tw_tensor *out, const tw_context *context);
TW_API tw_status tw_segment_prod_backward(const tw_tensor *grad, const tw_tensor *data,
                                          const tw_tensor *ids, int64_t num_segments,
                                          const tw_tensor *out, const tw_context *context);
TW_API tw_status tw_segment_softmax_backward(const tw_tensor *grad, const tw_tensor *y,
                                             const tw_tensor *ids, int64_t num_segments,
                                             const tw_tensor *out, const tw_context *context);

/* Message passing: reduces weight[e] * x[src[e]] into segment ids[e], and stores no messages.
 * `reduce` is "sum" (also if null), "mean", "max" or "min". `weight` is null, [edges], or
 * [edges, heads] beside an `x` of [rows, heads, ...]. */
TW_API tw_status tw_gather_reduce(const tw_tensor *x, const tw_tensor *src, const tw_tensor *ids,
                                  int64_t num_segments, const tw_tensor *weight, const char *reduce,
                                  const tw_tensor *out, const tw_context *context);

/* Its gradients: for `x` in `out`, and for a float `weight` in `grad_weight`, else null. */
TW_API tw_status tw_gather_reduce_backward(const tw_tensor *grad, const tw_tensor *x,
                                           const tw_tensor *src, const tw_tensor *ids,
                                           int64_t num_segments, const tw_tensor *weight,
                                           const char *reduce, const tw_tensor *out,
                                           const tw_tensor *grad_weight, const tw_context *context);

/* Checks, copies and sorts ids once, for many calls. Pass tw_prepared_tensor(*index) in place of
 * `ids` with the same num_segments, or in place of `src` if that is x's rows. */
TW_API tw_status tw_segment_index_create(const tw_tensor *ids, int64_t num_segments,
                                         const tw_context *context, tw_prepared **index);

#endif
