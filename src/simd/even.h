/* Every second lane. */
#ifndef TW_SIMD_EVEN_H
#define TW_SIMD_EVEN_H

#include "simd/simd.h"

/* The even lanes of a, then those of b. */
TW_INLINE vec v_even_lanes(v_lane t, vec a, vec b) {
    if (v_size(t) == 8 || (v_size(t) == 4 && V_BYTES == 64))
        return v_permute2(t, a, b, v_add(v_integer_lane(v_size(t)), v_iota(t), v_iota(t)));
    const v_lane pair = v_integer_lane(2 * (int64_t)v_size(t));
    return v_join(v_narrow(pair, a), v_narrow(pair, b));
}

#endif
