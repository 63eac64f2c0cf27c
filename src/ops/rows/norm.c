/* rms_norm, add_rms_norm and their gradients. */
#include <float.h>

#include <tilewright/rows.h>

#include "ops/rows/family.h"

static const rows_variant norm = {ROWS_NORM, {[ROWS_X] = 1, [ROWS_WEIGHT] = 2, [ROWS_OUT] = 1}};
static const rows_variant add_norm = {
    ROWS_NORM,
    {[ROWS_X] = 1, [ROWS_RESIDUAL] = 2, [ROWS_WEIGHT] = 3, [ROWS_OUT] = 1, [ROWS_SECOND_OUT] = 2}};
static const rows_variant backward = {
    ROWS_NORM_BACKWARD,
    {[ROWS_GRAD] = 1, [ROWS_X] = 2, [ROWS_WEIGHT] = 3, [ROWS_OUT] = 1, [ROWS_WEIGHT_GRAD] = 2}};
static const rows_variant add_backward = {ROWS_NORM_BACKWARD,
                                          {[ROWS_GRAD] = 1,
                                           [ROWS_X] = 2,
                                           [ROWS_RESIDUAL] = 3,
                                           [ROWS_WEIGHT] = 4,
                                           [ROWS_GRAD_SUM] = 5,
                                           [ROWS_OUT] = 1,
                                           [ROWS_SECOND_OUT] = 2,
                                           [ROWS_WEIGHT_GRAD] = 3}};

static tw_status check_weight(const tw_tensor *x, const tw_tensor *weight) {
    bool trailing = weight->rank >= 1 && weight->rank <= x->rank;
    for (int axis = 0; trailing && axis < weight->rank; axis++)
        trailing = weight->shape[axis] == x->shape[x->rank - weight->rank + axis];
    if (!tw_present(weight) || trailing)
        return TW_OK;
    return tw_fail(TW_ERROR_VALUE, "weight must have the shape of x's last axes, got %s and %s",
                   tw_tensor_label(weight).text, tw_tensor_label(x).text);
}

/* Lines over several axes must be row-major, as the weight is. */
static tw_tensor output_like(const tw_tensor *x, const tw_tensor *weight, tw_dtype dtype) {
    return tw_present(weight) && weight->rank > 1 ? tw_layout_like(x, dtype)
                                                  : tw_rows_like(x, dtype, 0, false);
}

/* A gradient has the type of its input. */
static tw_status infer(const tw_call *call, tw_tensor *outputs) {
    const rows_variant *variant = rows_variant_of(call);
    const tw_tensor *x = rows_tensor(call, ROWS_X), *weight = rows_tensor(call, ROWS_WEIGHT);
    const tw_tensor *residual = rows_tensor(call, ROWS_RESIDUAL);
    const double eps = call->attributes[ROWS_EPS].real;
    if (!(eps >= 0 && eps <= FLT_MAX))
        return tw_fail(TW_ERROR_VALUE, "eps must be from 0 to %g, got %g", FLT_MAX, eps);
    TW_TRY(tw_rows_check_shapes(call));
    TW_TRY(check_weight(x, weight));
    tw_dtype first = x->dtype, second = residual->dtype;
    if (variant->kind == ROWS_NORM) {
        second = tw_rows_promoted(call);
        first = !tw_present(weight) || weight->dtype == TW_F32 ? second
                                                               : tw_promote(second, weight->dtype);
    } else if (tw_present(weight)) {
        outputs[variant->places[ROWS_WEIGHT_GRAD] - 1] = tw_layout_like(weight, weight->dtype);
    }
    outputs[0] = output_like(x, weight, first);
    if (tw_present(residual))
        outputs[1] = output_like(x, weight, second);
    return TW_OK;
}

#define NORM_OPERATOR                                                                              \
    .attributes = {{"eps", 1 << TW_REAL, {TW_REAL, .real = 1e-6}}}, .infer = infer, ROWS_OPERATOR

const tw_operator tw_rms_norm_operator = {"rms_norm",
                                          "Each row over its root mean square, times a weight.",
                                          .inputs = {{"x", TW_FLOATS}, {"weight", TW_FLOATS, true}},
                                          .outputs = {"out"},
                                          .variant = &norm,
                                          NORM_OPERATOR};

const tw_operator tw_add_rms_norm_operator = {
    "add_rms_norm",
    "The rms_norm of x + residual, and that sum.",
    .inputs = {{"x", TW_FLOATS}, {"residual", TW_FLOATS}, {"weight", TW_FLOATS, true}},
    .outputs = {"out", "sum"},
    .variant = &add_norm,
    NORM_OPERATOR};

const tw_operator tw_rms_norm_backward_operator = {
    "rms_norm_backward",
    "The gradients of rms_norm for x and the weight.",
    .inputs = {{"grad", TW_FLOATS}, {"x", TW_FLOATS}, {"weight", TW_FLOATS, true}},
    .outputs = {"out", "grad_weight"},
    .variant = &backward,
    NORM_OPERATOR};

const tw_operator tw_add_rms_norm_backward_operator = {
    "add_rms_norm_backward",
    "The gradients of add_rms_norm for x, the residual and the weight.",
    .inputs = {{"grad", TW_FLOATS},
               {"x", TW_FLOATS},
               {"residual", TW_FLOATS},
               {"weight", TW_FLOATS, true},
               {"grad_sum", TW_FLOATS, true}},
    .outputs = {"out", "grad_residual", "grad_weight"},
    .variant = &add_backward,
    NORM_OPERATOR};

tw_status tw_rms_norm(const tw_tensor *x, const tw_tensor *weight, double eps, const tw_tensor *out,
                      const tw_context *context) {
    return tw_call_run(&(tw_call){&tw_rms_norm_operator,
                                  {tw_operand(x), tw_operand(weight)},
                                  {tw_real(eps)},
                                  {tw_operand(out)}},
                       context);
}

tw_status tw_add_rms_norm(const tw_tensor *x, const tw_tensor *residual, const tw_tensor *weight,
                          double eps, const tw_tensor *out, const tw_tensor *sum,
                          const tw_context *context) {
    return tw_call_run(&(tw_call){&tw_add_rms_norm_operator,
                                  {tw_operand(x), tw_operand(residual), tw_operand(weight)},
                                  {tw_real(eps)},
                                  {tw_operand(out), tw_operand(sum)}},
                       context);
}

tw_status tw_rms_norm_backward(const tw_tensor *grad, const tw_tensor *x, const tw_tensor *weight,
                               double eps, const tw_tensor *out, const tw_tensor *grad_weight,
                               const tw_context *context) {
    return tw_call_run(&(tw_call){&tw_rms_norm_backward_operator,
                                  {tw_operand(grad), tw_operand(x), tw_operand(weight)},
                                  {tw_real(eps)},
                                  {tw_operand(out), tw_operand(grad_weight)}},
                       context);
}

tw_status tw_add_rms_norm_backward(const tw_tensor *grad, const tw_tensor *x,
                                   const tw_tensor *residual, const tw_tensor *weight,
                                   const tw_tensor *grad_sum, double eps, const tw_tensor *out,
                                   const tw_tensor *grad_residual, const tw_tensor *grad_weight,
                                   const tw_context *context) {
    return tw_call_run(
        &(tw_call){&tw_add_rms_norm_backward_operator,
                   {tw_operand(grad), tw_operand(x), tw_operand(residual), tw_operand(weight),
                    tw_operand(grad_sum)},
                   {tw_real(eps)},
                   {tw_operand(out), tw_operand(grad_residual), tw_operand(grad_weight)}},
        context);
}
