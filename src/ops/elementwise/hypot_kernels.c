/* hypot and its gradient, as sqrt(a^2 + b^2). Where that sum is too large or too small to trust,
 * a rarely taken branch scales a and b by a power of two and starts again. */
#include "ops/elementwise/formula.h"
#include "simd/math.h"

TW_DECLARE_KERNELS(ew_formula, tw_hypot_formula);
TW_DECLARE_KERNELS(ew_formula, tw_hypot_backward_formula);

TW_INLINE vec sum_of_squares(v_lane t, vec a, vec b) {
    return v_fma(t, a, a, v_mul(t, b, b));
}

/* Below this, a square may have lost bits that matter to underflow. */
TW_INLINE vec least_sum(v_lane t) {
    return v_constant(t, 0x1p-100, 0x1p-960);
}

/* The lanes below least_sum(), infinite or NaN. The shift makes that one signed comparison. */
TW_INLINE vmask is_extreme(v_lane t, vec sum) {
    const v_lane bits = v_integer_lane(v_size(t));
    const vec shift = v_sub(bits, v_splat(t, -0.0), least_sum(t));
    const vec largest = v_constant(t, 0x1.fffffep127, 0x1.fffffffffffffp1023);
    return v_less(bits, v_add(bits, largest, shift), v_add(bits, sum, shift));
}

/* What brings the operands of an extreme sum into range, or its inverse. */
TW_INLINE vec rescaling(v_lane t, vec sum, bool inverse) {
    const vec up = v_constant(t, 0x1p100, 0x1p600), down = v_constant(t, 0x1p-100, 0x1p-600);
    return v_select(t, v_less(t, sum, least_sum(t)), inverse ? down : up, inverse ? up : down);
}

TW_INLINE void length(v_lane t, const vec *in, vec *out) {
    const vec a = in[0], b = in[1], sum = sum_of_squares(t, a, b);
    const vmask extreme = is_extreme(t, sum);
    out[0] = v_sqrt_normal(t, sum);
    if (__builtin_expect(!v_any(t, extreme), 1))
        return;
    const vec factor = rescaling(t, sum, false), infinity = v_splat(t, __builtin_inf());
    const vec root = v_sqrt(t, sum_of_squares(t, v_mul(t, a, factor), v_mul(t, b, factor)));
    const vmask infinite = v_equal(t, v_abs(t, a), infinity) | v_equal(t, v_abs(t, b), infinity);
    out[0] = v_select(t, extreme, v_mul(t, root, rescaling(t, sum, true)), out[0]);
    out[0] = v_select(t, infinite, infinity, v_plain_nan(t, out[0]));
}

/* grad times a / h and b / h, which scaling leaves as they are. */
TW_INLINE void slopes(v_lane t, const vec *in, vec *out) {
    const vec one = v_splat(t, 1);
    vec a = in[1], b = in[2];
    const vec sum = sum_of_squares(t, a, b);
    const vmask extreme = is_extreme(t, sum);
    vec root = v_sqrt_normal(t, sum);
    if (__builtin_expect(v_any(t, extreme), 0)) {
        const vec factor = v_select(t, extreme, rescaling(t, sum, false), one);
        a = v_mul(t, a, factor);
        b = v_mul(t, b, factor);
        root = v_select(t, extreme, v_sqrt(t, sum_of_squares(t, a, b)), root);
        root = v_select(t, v_equal(t, root, v_zero()), one, root);
    }
    const vec inverse = v_div(t, one, root);
    out[0] = v_mul(t, in[0], v_mul(t, a, inverse));
    out[1] = v_mul(t, in[0], v_mul(t, b, inverse));
}

static double forward_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_hypot_formula), length);
}

static double backward_kernel(const ew_block *block) {
    return ew_apply(block, &V_SYMBOL(tw_hypot_backward_formula), slopes);
}

const ew_formula V_SYMBOL(tw_hypot_formula) = {forward_kernel,      .inputs = 2,
                                               .outputs = 1,        .types = TW_FLOATS,
                                               .nanoseconds = 0.08, .plain_nans = true};
const ew_formula V_SYMBOL(tw_hypot_backward_formula) = {backward_kernel, .inputs = 3, .outputs = 2,
                                                        .types = TW_FLOATS, .nanoseconds = 0.14};
