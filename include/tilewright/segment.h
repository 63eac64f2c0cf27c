/* Segment reductions: row i of `data` is reduced into row ids[i] of the output.
 *
 * `ids` is i32 or i64, in any order, and its shape is a prefix of data's. The output has data's
 * type and the shape [num_segments] + the rest. A negative id drops its row, and an id of
 * num_segments or more is TW_ERROR_INDEX. docs/operators.md has the whole contract. */
#ifndef TILEWRIGHT_SEGMENT_H
#define TILEWRIGHT_SEGMENT_H

#include <tilewright/call.h>

/* The largest id plus one, or 0 if no id is above -1: the fewest segments that hold every row. */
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

#endif
