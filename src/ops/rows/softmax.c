/* softmax, log_softmax and their gradients. */
#include <tilewright/rows.h>

#include "ops/rows/family.h"

static const rows_variant softmax = {ROWS_SOFTMAX, {[ROWS_X] = 1, [ROWS_OUT] = 1}};
static const rows_variant log_softmax = {ROWS_LOG_SOFTMAX, {[ROWS_X] = 1, [ROWS_OUT] = 1}};
static const rows_variant backward = {ROWS_SOFTMAX_BACKWARD,
                                      {[ROWS_GRAD] = 1, [ROWS_X] = 2, [ROWS_OUT] = 1}};
static const rows_variant log_backward = {ROWS_LOG_SOFTMAX_BACKWARD,
                                          {[ROWS_GRAD] = 1, [ROWS_X] = 2, [ROWS_OUT] = 1}};

static tw_status infer(const tw_call *call, tw_tensor *outputs) {
    const tw_tensor *x = rows_tensor(call, ROWS_X);
    unsigned axes = 0;
    TW_TRY(tw_rows_read_axis(x, call->attributes[ROWS_AXIS].integer, &axes));
    TW_TRY(tw_rows_check_shapes(call));
    outputs[0] = tw_rows_like(x, tw_rows_promoted(call), 0, false);
    return TW_OK;
}

/* Runs the forward pass in place. A broadcast y cannot be written, and stays as it was drawn. */
static tw_status derive_y(const tw_call *call) {
    const tw_tensor *y = rows_tensor(call, ROWS_X);
    if (tw_layout_may_self_overlap(y))
        return TW_OK;
    return (rows_variant_of(call) == &backward ? tw_softmax : tw_log_softmax)(
        y, call->attributes[ROWS_AXIS].integer, y, NULL);
}

#define SOFTMAX_OPERATOR                                                                           \
    .attributes = {{"axis", 1 << TW_INTEGER, {TW_INTEGER, .integer = -1}}}, .outputs = {"out"},    \
    .infer = infer, ROWS_OPERATOR

const tw_operator tw_softmax_operator = {"softmax", "Exponentials that sum to 1 along an axis.",
                                         .inputs = {{"x", TW_FLOATS}}, .variant = &softmax,
                                         SOFTMAX_OPERATOR};

const tw_operator tw_log_softmax_operator = {"log_softmax", "The logarithm of softmax.",
                                             .inputs = {{"x", TW_FLOATS}}, .variant = &log_softmax,
                                             SOFTMAX_OPERATOR};

const tw_operator tw_softmax_backward_operator = {
    "softmax_backward", "The gradient of softmax, from its output y.",
    .inputs = {{"grad", TW_FLOATS}, {"y", TW_FLOATS, .derive = derive_y}}, .variant = &backward,
    SOFTMAX_OPERATOR};

const tw_operator tw_log_softmax_backward_operator = {
    "log_softmax_backward", "The gradient of log_softmax, from its output y.",
    .inputs = {{"grad", TW_FLOATS}, {"y", TW_FLOATS, .derive = derive_y}}, .variant = &log_backward,
    SOFTMAX_OPERATOR};

static tw_status call(const tw_operator *op, const tw_tensor *first, const tw_tensor *second,
                      int64_t axis, const tw_tensor *out, const tw_context *context) {
    return tw_call_run(
        &(tw_call){
            op, {tw_operand(first), tw_operand(second)}, {tw_integer(axis)}, {tw_operand(out)}},
        context);
}

tw_status tw_softmax(const tw_tensor *x, int64_t axis, const tw_tensor *out,
                     const tw_context *context) {
    return call(&tw_softmax_operator, x, NULL, axis, out, context);
}

tw_status tw_log_softmax(const tw_tensor *x, int64_t axis, const tw_tensor *out,
                         const tw_context *context) {
    return call(&tw_log_softmax_operator, x, NULL, axis, out, context);
}

tw_status tw_softmax_backward(const tw_tensor *grad, const tw_tensor *y, int64_t axis,
                              const tw_tensor *out, const tw_context *context) {
    return call(&tw_softmax_backward_operator, grad, y, axis, out, context);
}

tw_status tw_log_softmax_backward(const tw_tensor *grad, const tw_tensor *y, int64_t axis,
                                  const tw_tensor *out, const tw_context *context) {
    return call(&tw_log_softmax_backward_operator, grad, y, axis, out, context);
}
