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

/* Where unzipping takes place `i` from: within its `span`, the even unit of `unit` places. */
TW_INLINE int v_unzipped(int i, int unit, int span) {
    return (i & (~(span - 1) | (unit - 1))) | (i & (span / 2 - 1) & ~(unit - 1)) * 2;
}

/* The even units of `unit` lanes in a and then in b, or the odd ones, within each `span` lanes.
 * GCC picks the cheapest instruction for a shuffle whose index it can see. */
TW_INLINE vec v_unzip_units(v_lane t, vec a, vec b, bool odd, int unit, int span) {
    vi32 narrow = {0};
    vi64 wide = {0};
#pragma GCC unroll 16
    for (int i = 0; i < v_lanes(t); i++) {
        narrow[i] = v_unzipped(i, unit, span) + (odd ? unit : 0) + (i & span / 2 ? v_lanes(t) : 0);
        wide[i % (V_BYTES / 8)] = narrow[i];
    }
#if __has_builtin(__builtin_shuffle)
    return v_size(t) == 4 ? (vec)__builtin_shuffle((vf32)a, (vf32)b, narrow)
                          : (vec)__builtin_shuffle((vf64)a, (vf64)b, wide);
#else
    return v_permute2(t, a, b, v_size(t) == 4 ? (vec)narrow : (vec)wide);
#endif
}

/* The even lanes of a and then of b, or the odd ones: the reverse of v_zip(). */
TW_INLINE vec v_unzip(v_lane t, vec a, vec b, bool odd) {
    return v_unzip_units(t, a, b, odd, 1, v_lanes(t));
}

/* v_transpose() with the cheapest shuffles: first within each 16 bytes, and then among those. */
TW_INLINE void v_transpose_blocks(v_lane t, vec *rows) {
    const int lanes = v_lanes(t), block = 16 / v_size(t);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz((unsigned)lanes); round++) {
        const int unit = 1 << round < block ? 1 : block, span = unit == 1 ? block : lanes;
        vec next[V_BYTES / 4];
#pragma GCC unroll 16
        for (int i = 0; i < lanes; i++) {
            const int even = v_unzipped(i, unit, span);
            next[i] = v_unzip_units(t, rows[even], rows[even + unit], i & span / 2, unit, span);
        }
#pragma GCC unroll 16
        for (int i = 0; i < lanes; i++)
            rows[i] = next[i];
    }
}

#endif
