/* The segment operators, as plainly as they can be written. */
#include <math.h>

#include <tilewright/memory.h>

#include "ops/segment/family.h"

/* Whether x takes over from the best so far: NaN beats numbers, and +0 is above -0. */
static bool beats(double x, double best, bool is_max) {
    if (isnan(x) || isnan(best))
        return !isnan(best);
    if (x == best)
        return !signbit(x) != !signbit(best) && !signbit(x) == is_max;
    return (x > best) == is_max;
}

static void store_fill(const tw_call *call, void *out, int64_t at) {
    const tw_value *fill = &call->attributes[SEGMENT_FILL];
    const tw_dtype dtype = call->inputs[SEGMENT_DATA].dtype;
    const bool is_max = segment_reduction_of(call) == SEGMENT_MAX;
    if (tw_is_float(dtype)) {
        const double limit = fill->kind == TW_WORD ? tw_largest(dtype) : INFINITY;
        ((double *)out)[at] = fill->kind == TW_REAL      ? fill->real
                              : fill->kind == TW_INTEGER ? (double)fill->integer
                              : is_max                   ? -limit
                                                         : limit;
    } else {
        ((int64_t *)out)[at] = fill->kind == TW_REAL      ? (int64_t)fill->real
                               : fill->kind == TW_INTEGER ? fill->integer
                               : is_max                   ? tw_lowest(dtype)
                                                          : tw_highest(dtype);
    }
}

/* Sets each output element, and `winner` to the first row that holds it. */
static void find_winners(const tw_reference *reference, int64_t width, int64_t *winner) {
    const tw_call *call = reference->call;
    const bool is_max = segment_reduction_of(call) == SEGMENT_MAX;
    const bool real = tw_is_float(call->inputs[SEGMENT_DATA].dtype);
    const int64_t *ids = reference->inputs[SEGMENT_IDS];
    const int64_t *integers = reference->inputs[SEGMENT_DATA];
    const double *reals = reference->inputs[SEGMENT_DATA];
    int64_t *best_integers = reference->outputs[SEGMENT_OUT];
    double *best_reals = reference->outputs[SEGMENT_OUT];
    for (int64_t row = 0, rows = tw_tensor_count(&call->inputs[SEGMENT_IDS]); row < rows; row++)
        for (int64_t column = 0; ids[row] >= 0 && column < width; column++) {
            const int64_t from = row * width + column, at = ids[row] * width + column;
            if (real && (winner[at] < 0 || beats(reals[from], best_reals[at], is_max))) {
                best_reals[at] = reals[from];
                winner[at] = row;
            } else if (!real && (winner[at] < 0 || (is_max ? integers[from] > best_integers[at]
                                                           : integers[from] < best_integers[at]))) {
                best_integers[at] = integers[from];
                winner[at] = row;
            }
        }
}

static tw_status check_ids(const tw_reference *reference) {
    const tw_tensor *tensor = &reference->call->inputs[SEGMENT_IDS];
    const int64_t *ids = reference->inputs[SEGMENT_IDS];
    const int64_t segments = reference->call->attributes[SEGMENT_COUNT].integer;
    for (int64_t row = 0, rows = tw_tensor_count(tensor); row < rows; row++)
        if (ids[row] >= segments)
            return tw_segment_bad_id(tensor, segments);
    return TW_OK;
}

tw_status tw_segment_extreme_reference(const tw_reference *reference) {
    TW_TRY(check_ids(reference));
    const tw_tensor *out = &reference->call->outputs[SEGMENT_OUT];
    const int64_t count = tw_tensor_count(out);
    int64_t *indices = reference->outputs[SEGMENT_INDICES];
    int64_t *winner = indices ? indices : tw_alloc((size_t)count * sizeof *winner);
    if (!winner)
        return TW_ERROR_MEMORY;
    for (int64_t at = 0; at < count; at++) {
        winner[at] = -1;
        store_fill(reference->call, reference->outputs[SEGMENT_OUT], at);
    }
    find_winners(reference, tw_layout_count(out, 1, out->rank), winner);
    if (!indices)
        tw_free(winner);
    return TW_OK;
}
