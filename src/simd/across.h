/* Operations across the lanes of a vector, for 32- and 64-bit lanes. Each is a tree of log2(lanes)
 * levels, so its rounding is fixed and its error grows with that depth. */
#ifndef TW_SIMD_ACROSS_H
#define TW_SIMD_ACROSS_H

#include "simd/simd.h"

/* Lane `lane` in every lane. */
TW_INLINE vec v_spread(v_lane t, vec a, int lane) {
    return v_permute(t, a, v_splat_bits(t, lane));
}

/* Moves each lane up by `distance`, or down if that is negative, and brings in zeros. */
TW_INLINE vec v_shift_lanes(v_lane t, vec a, int distance) {
    const vec from = v_sub(v_integer_lane(v_size(t)), v_iota(t), v_splat_bits(t, distance));
    return v_permute2(t, a, v_zero(), from);
}

/* Lane i is a[i ^ distance]. */
TW_INLINE vec v_butterfly(v_lane t, vec a, int distance) {
    return v_permute(t, a, v_iota(t) ^ v_splat_bits(t, distance));
}

/* The sum of the lanes, in every lane. */
TW_INLINE vec v_sum_across(v_lane t, vec a) {
#pragma GCC unroll 4
    for (int level = 0; level < __builtin_ctz((unsigned)v_lanes(t)); level++)
        a = v_add(t, a, v_butterfly(t, a, 1 << level));
    return a;
}

/* The largest lane, in every lane. No lane may be NaN. */
TW_INLINE vec v_max_across(v_lane t, vec a) {
#pragma GCC unroll 4
    for (int level = 0; level < __builtin_ctz((unsigned)v_lanes(t)); level++)
        a = v_max(t, a, v_butterfly(t, a, 1 << level));
    return a;
}

/* Lane i is the sum of lanes 0 to i, or with `reverse` of lanes i to the last. */
TW_INLINE vec v_scan(v_lane t, vec a, bool reverse) {
#pragma GCC unroll 4
    for (int level = 0; level < __builtin_ctz((unsigned)v_lanes(t)); level++)
        a = v_add(t, a, v_shift_lanes(t, a, reverse ? -(1 << level) : 1 << level));
    return a;
}

/* The even lanes of a and then of b, or the odd ones: the reverse of v_zip(). */
TW_INLINE vec v_unzip(v_lane t, vec a, vec b, bool odd) {
    const vec even = v_add(v_integer_lane(v_size(t)), v_iota(t), v_iota(t));
    return v_permute2(t, a, b, even | v_splat_bits(t, odd));
}

#endif
