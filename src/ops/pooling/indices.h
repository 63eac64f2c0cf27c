/* Loading the backward pass's indices into lanes of either size. */
#ifndef TW_OPS_POOLING_INDICES_H
#define TW_OPS_POOLING_INDICES_H

#include "ops/pooling/backward.h"
#include "simd/convert.h"

/* The low halves of the 64-bit lanes of a, then of b. */
TW_INLINE vec low_halves(vec a, vec b) {
    if (V_BYTES == 64)
        return v_permute2(V_I32, a, b, v_add(V_I32, v_iota(V_I32), v_iota(V_I32)));
    return v_join(v_narrow(V_I64, a), v_narrow(V_I64, b));
}

/* The first `count` lanes of type `n`, from index number `at` on. */
TW_INLINE vec load_indices(v_lane n, tw_dtype dtype, const char *indices, int64_t at,
                           int64_t count) {
    const int64_t half = v_lanes(V_I64);
    if (dtype == TW_I32) {
        const vec narrow = v_load_some(indices + at * 4, count * 4);
        return n == V_I32 ? narrow : v_widen(V_I32, narrow);
    }
    const vec first = v_load_some(indices + at * 8, tw_min(count, half) * 8);
    if (n == V_I64)
        return first;
    return low_halves(
        first, count > half ? v_load_some(indices + (at + half) * 8, (count - half) * 8) : first);
}

#endif
