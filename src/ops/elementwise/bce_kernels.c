/* Sigmoid cross entropy and its gradient, both from e = exp(-|x|), which cannot overflow.
 *
 * With P = p t and N = 1 - t, the loss is (P + N) log1p(e) + x (N if x > 0, else -P), and its slope
 * is (N - P e) / (1 + e) if x > 0, else (N e - P) / (1 + e). Neither cancels for large |x|. */
#include "ops/elementwise/bce.h"
#include "ops/elementwise/formula.h"
#include "simd/math.h"

TW_INLINE vec decay(v_lane t, vec x) {
    return v_exp_nonpositive(t, x | v_splat(t, -0.0));
}

/* log1p(e) for e from 0 to 1. In f32 that range needs no reduction: the fit is within 2e-7. */
TW_INLINE vec log1p_of_unit(v_lane t, vec e) {
    static const double fit[] = {0x1.fffffap-1, -0x1.fff954p-2, 0x1.54bee8p-2, -0x1.f5b556p-3,
                                 0x1.6b83dp-3,  -0x1.b949e2p-4, 0x1.69767p-5,  -0x1.181876p-7};
    return t == V_F32 ? v_mul(t, e, v_paired_polynomial(t, e, fit, TW_LENGTH(fit))) : v_log1p(t, e);
}

/* A term whose factor is 0 is left out, even if x is infinite. */
TW_INLINE vec add_linear_term(v_lane t, vec x, vec positive, vec negative, vec rest) {
    const vec factor = v_select(t, v_less(t, v_zero(), x), negative, positive ^ v_splat(t, -0.0));
    return v_fma(t, factor, v_select(t, v_equal(t, factor, v_zero()), v_zero(), x), rest);
}

TW_INLINE void plain_loss(v_lane t, const vec *in, vec *out) {
    const vec x = in[BCE_LOGITS], target = in[BCE_TARGET];
    out[0] = add_linear_term(t, x, target, v_sub(t, v_splat(t, 1), target),
                             log1p_of_unit(t, decay(t, x)));
}

TW_INLINE void weighted_loss(v_lane t, const vec *in, vec *out) {
    const vec x = in[BCE_LOGITS], positive = v_mul(t, in[BCE_POS_WEIGHT], in[BCE_TARGET]);
    const vec negative = v_sub(t, v_splat(t, 1), in[BCE_TARGET]);
    const vec curved = v_mul(t, v_add(t, positive, negative), log1p_of_unit(t, decay(t, x)));
    out[0] = v_mul(t, in[BCE_WEIGHT], add_linear_term(t, x, positive, negative, curved));
}

TW_INLINE vec slope(v_lane t, vec x, vec target, vec positive) {
    const vec one = v_splat(t, 1), e = decay(t, x);
    const vec up = v_sub(t, one, target), down = positive ^ v_splat(t, -0.0);
    const vmask above = v_less(t, v_zero(), x);
    const vec top = v_fma(t, v_select(t, above, down, up), e, v_select(t, above, up, down));
    return v_div(t, top, v_add(t, one, e));
}

TW_INLINE void plain_gradient(v_lane t, const vec *in, vec *out) {
    const vec target = in[1 + BCE_TARGET], scale = in[2 + BCE_TARGET];
    out[0] = v_mul(t, v_mul(t, in[0], scale), slope(t, in[1 + BCE_LOGITS], target, target));
}

TW_INLINE void weighted_gradient(v_lane t, const vec *in, vec *out) {
    const vec target = in[1 + BCE_TARGET], scale = in[2 + BCE_POS_WEIGHT];
    const vec factor = v_mul(t, v_mul(t, in[0], scale), in[1 + BCE_WEIGHT]);
    const vec positive = v_mul(t, in[1 + BCE_POS_WEIGHT], target);
    out[0] = v_mul(t, factor, slope(t, in[1 + BCE_LOGITS], target, positive));
}

static double plain_loss_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_bce_formulas).plain, plain_loss);
}

static double weighted_loss_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_bce_formulas).weighted, weighted_loss);
}

static double plain_gradient_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_bce_backward_formulas).plain, plain_gradient);
}

static double weighted_gradient_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_bce_backward_formulas).weighted, weighted_gradient);
}

const bce_formulas V_SYMBOL(tw_bce_formulas) = {
    {plain_loss_kernel, .inputs = 2, .outputs = 1, TW_FLOATS, 0.22, .totals = true},
    {weighted_loss_kernel, .inputs = 4, .outputs = 1, TW_FLOATS, 0.24, .totals = true}};
const bce_formulas V_SYMBOL(tw_bce_backward_formulas) = {
    {plain_gradient_kernel, .inputs = 3, .outputs = 1, TW_FLOATS, 0.15},
    {weighted_gradient_kernel, .inputs = 5, .outputs = 1, TW_FLOATS, 0.17}};
