/* Masks for architectures without mask registers: all ones or all zeros in each lane. */
#ifndef TW_SIMD_VECTOR_MASKS_H
#define TW_SIMD_VECTOR_MASKS_H

#include "simd/vector.h"

typedef vec vmask;

TW_INLINE vmask v_less(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return (vec)((vi16)a < (vi16)b);
    case V_I32: return (vec)((vi32)a < (vi32)b);
    case V_I64: return (vec)((vi64)a < (vi64)b);
    case V_F32: return (vec)((vf32)a < (vf32)b);
    default: return (vec)((vf64)a < (vf64)b);
    }
}

TW_INLINE vmask v_less_equal(v_lane t, vec a, vec b) {
    switch (t) {
    case V_F32: return (vec)((vf32)a <= (vf32)b);
    case V_F64: return (vec)((vf64)a <= (vf64)b);
    default: return ~v_less(t, b, a);
    }
}

TW_INLINE vmask v_equal(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return (vec)((vi16)a == (vi16)b);
    case V_I32: return (vec)((vi32)a == (vi32)b);
    case V_I64: return (vec)((vi64)a == (vi64)b);
    case V_F32: return (vec)((vf32)a == (vf32)b);
    default: return (vec)((vf64)a == (vf64)b);
    }
}

/* Lane i holds bit i alone. */
TW_INLINE vec v_lane_bits(v_lane t) {
    switch (v_size(t)) {
    case 2: return (vec)(((vu16){0} + 1) << (vu16)v_iota(t));
    case 4: return (vec)(((vu32){0} + 1) << (vu32)v_iota(t));
    default: return (vec)(((vu64){0} + 1) << (vu64)v_iota(t));
    }
}

TW_INLINE vmask v_mask_of_bits(v_lane t, uint32_t bits) {
    return v_equal(v_integer_lane(v_size(t)), v_splat_bits(t, bits) & v_lane_bits(t),
                   v_lane_bits(t));
}

#endif
