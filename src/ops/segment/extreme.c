/* segment_max and segment_min. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <tilewright/segment.h>

#include "ops/segment/family.h"

static const char *const fill_words[] = {"finite", NULL};
static const segment_reduction maximum = SEGMENT_MAX, minimum = SEGMENT_MIN;
static const tw_strategy *const strategies[] = {&tw_segment_copies, &tw_segment_buckets, NULL};

typedef union {
    uint64_t bits;
    uint32_t word;
    uint16_t half;
    float single;
    double real;
} element;

/* An empty segment's value, as an element of the data's type. */
static tw_status read_fill(const tw_call *call, element *value) {
    const tw_value *fill = &call->attributes[SEGMENT_FILL];
    const tw_dtype dtype = call->inputs[SEGMENT_DATA].dtype;
    const bool is_max = segment_reduction_of(call) == SEGMENT_MAX;
    const bool number = fill->kind == TW_INTEGER || fill->kind == TW_REAL;
    const double real = fill->kind == TW_INTEGER ? (double)fill->integer : number ? fill->real : 0;
    *value = (element){0};
    if (tw_is_float(dtype)) {
        const double limit = fill->kind == TW_WORD ? tw_largest(dtype) : INFINITY;
        if (isfinite(real) && isinf(tw_round_to(dtype, real)))
            return tw_fail(TW_ERROR_VALUE, "fill must fit %s, got %g", tw_dtype_name(dtype), real);
        tw_store_real(dtype, value, 0, number ? real : is_max ? -limit : limit);
        return TW_OK;
    }
    int64_t integer = is_max ? tw_lowest(dtype) : tw_highest(dtype);
    const bool whole = fill->kind != TW_REAL || (real == floor(real) && fabs(real) < 0x1p63);
    if (number && whole)
        integer = fill->kind == TW_INTEGER ? fill->integer : (int64_t)real;
    if (!whole || integer < tw_lowest(dtype) || integer > tw_highest(dtype))
        return tw_fail(TW_ERROR_VALUE, "fill must be an integer that fits %s, got %.17g",
                       tw_dtype_name(dtype), real);
    tw_store_integer(dtype, value, 0, integer);
    return TW_OK;
}

static tw_status infer(const tw_call *call, tw_tensor *outputs) {
    element fill;
    if (call->attributes[SEGMENT_FILL].kind != TW_NONE)
        TW_TRY(read_fill(call, &fill));
    TW_TRY(tw_segment_infer(call, outputs));
    if (call->attributes[SEGMENT_RETURN_INDICES].integer) {
        outputs[SEGMENT_INDICES] = outputs[SEGMENT_OUT];
        outputs[SEGMENT_INDICES].dtype = TW_I64;
    }
    return TW_OK;
}

static void set_problem(tw_plan *plan) {
    tw_segment_canonicalize(plan);
    segment_problem *problem = TW_PROBLEM(segment_problem, plan);
    element fill;
    read_fill(&plan->call, &fill);
    problem->fill = fill.bits;
    problem->has_fill = plan->call.attributes[SEGMENT_FILL].kind != TW_NONE;
    problem->indices = plan->call.attributes[SEGMENT_RETURN_INDICES].integer;
}

#define EXTREME_OPERATOR                                                                           \
    .inputs = {{"data", TW_FLOATS | TW_INDICES},                                                   \
               {"ids", TW_INDICES, .range = tw_segment_id_range}},                                 \
    .attributes = {{"num_segments", 1 << TW_NONE | 1 << TW_INTEGER},                               \
                   {"fill", 1 << TW_NONE | 1 << TW_INTEGER | 1 << TW_REAL, .words = fill_words},   \
                   {"return_indices", 1 << TW_FLAG, {TW_FLAG}}},                                   \
    .outputs = {"out", "indices"}, .exact = true, .resolve = tw_segment_resolve, .infer = infer,   \
    .canonicalize = set_problem, .reference = tw_segment_extreme_reference,                        \
    .strategies = strategies

const tw_operator tw_segment_max_operator = {"segment_max",
                                             "The maximum of the rows that share an id.",
                                             EXTREME_OPERATOR, .variant = &maximum};

const tw_operator tw_segment_min_operator = {"segment_min",
                                             "The minimum of the rows that share an id.",
                                             EXTREME_OPERATOR, .variant = &minimum};

static tw_status call(const tw_operator *op, const tw_tensor *data, const tw_tensor *ids,
                      int64_t num_segments, tw_value fill, const tw_tensor *out,
                      const tw_tensor *indices, const tw_context *context) {
    return tw_call_run(&(tw_call){op,
                                  {tw_operand(data), tw_operand(ids)},
                                  {tw_integer(num_segments), fill, tw_flag(indices)},
                                  {tw_operand(out), tw_operand(indices)}},
                       context);
}

tw_status tw_segment_max(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                         tw_value fill, const tw_tensor *out, const tw_tensor *indices,
                         const tw_context *context) {
    return call(&tw_segment_max_operator, data, ids, num_segments, fill, out, indices, context);
}

tw_status tw_segment_min(const tw_tensor *data, const tw_tensor *ids, int64_t num_segments,
                         tw_value fill, const tw_tensor *out, const tw_tensor *indices,
                         const tw_context *context) {
    return call(&tw_segment_min_operator, data, ids, num_segments, fill, out, indices, context);
}
