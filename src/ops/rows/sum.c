/* sum and cumsum. */
#include <tilewright/rows.h>

#include "ops/rows/family.h"

static const rows_variant sum = {ROWS_SUM, {[ROWS_X] = 1, [ROWS_OUT] = 1}};
static const rows_variant scan = {ROWS_SCAN, {[ROWS_X] = 1, [ROWS_OUT] = 1}};

static tw_status result_type(const tw_tensor *x, const tw_value *given, tw_dtype *dtype) {
    *dtype = given->kind == TW_TYPE ? (tw_dtype)given->integer : rows_result(x->dtype);
    if (tw_is_float(x->dtype) && !tw_is_float(*dtype))
        return tw_fail(TW_ERROR_TYPE,
                       "dtype must be a float type for x of %s, got %s: cast x first",
                       tw_dtype_name(x->dtype), tw_dtype_name(*dtype));
    return TW_OK;
}

static tw_status infer_sum(const tw_call *call, tw_tensor *outputs) {
    const tw_tensor *x = &call->inputs[0];
    const tw_value *axis = &call->attributes[ROWS_AXIS];
    unsigned axes = 0;
    tw_dtype dtype;
    for (int i = 0; axis->kind != TW_NONE && i < axis->count; i++)
        TW_TRY(tw_rows_read_axis(x, axis->integers[i], &axes));
    TW_TRY(result_type(x, &call->attributes[SUM_DTYPE], &dtype));
    outputs[0] = tw_rows_like(x, dtype, tw_rows_axes(call), call->attributes[SUM_KEEPDIMS].integer);
    return TW_OK;
}

static tw_status infer_scan(const tw_call *call, tw_tensor *outputs) {
    const tw_tensor *x = &call->inputs[0];
    unsigned axes = 0;
    tw_dtype dtype;
    TW_TRY(tw_rows_read_axis(x, call->attributes[ROWS_AXIS].integer, &axes));
    TW_TRY(result_type(x, &call->attributes[SCAN_DTYPE], &dtype));
    outputs[0] = tw_rows_like(x, dtype, 0, false);
    return TW_OK;
}

const tw_operator tw_sum_operator = {"sum",
                                     "The sum over some axes, or over all.",
                                     .inputs = {{"x", TW_ALL_TYPES}},
                                     .attributes = {{"axis", 1 << TW_NONE | 1 << TW_INTEGERS},
                                                    {"keepdims", 1 << TW_FLAG, {TW_FLAG}},
                                                    {"dtype", 1 << TW_NONE | 1 << TW_TYPE}},
                                     .outputs = {"out"},
                                     .variant = &sum,
                                     .infer = infer_sum,
                                     ROWS_OPERATOR};

const tw_operator tw_cumsum_operator = {
    "cumsum",
    "The running sums along an axis.",
    .inputs = {{"x", TW_ALL_TYPES}},
    .attributes = {{"axis", 1 << TW_INTEGER, {TW_INTEGER, .integer = -1}},
                   {"exclusive", 1 << TW_FLAG, {TW_FLAG}},
                   {"reverse", 1 << TW_FLAG, {TW_FLAG}},
                   {"dtype", 1 << TW_NONE | 1 << TW_TYPE}},
    .outputs = {"out"},
    .variant = &scan,
    .infer = infer_scan,
    ROWS_OPERATOR};

static tw_value type_of(const tw_tensor *out) {
    return tw_type(out ? out->dtype : TW_ABSENT);
}

tw_status tw_sum(const tw_tensor *x, int axis_count, const int64_t *axes, bool keepdims,
                 const tw_tensor *out, const tw_context *context) {
    return tw_call_run(&(tw_call){&tw_sum_operator,
                                  {tw_operand(x)},
                                  {tw_integers(axis_count, axes), tw_flag(keepdims), type_of(out)},
                                  {tw_operand(out)}},
                       context);
}

tw_status tw_cumsum(const tw_tensor *x, int64_t axis, bool exclusive, bool reverse,
                    const tw_tensor *out, const tw_context *context) {
    return tw_call_run(
        &(tw_call){&tw_cumsum_operator,
                   {tw_operand(x)},
                   {tw_integer(axis), tw_flag(exclusive), tw_flag(reverse), type_of(out)},
                   {tw_operand(out)}},
        context);
}
