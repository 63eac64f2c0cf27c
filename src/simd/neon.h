/* The vector layer on AArch64's Advanced SIMD. simd.h says what each function does. */
#ifndef TW_SIMD_NEON_H
#define TW_SIMD_NEON_H

#include <arm_neon.h>

#define V_BYTES 16
#define V_REGISTERS 32
#define V_HAS_FMA 1
#define V_SYMBOL(name) name##_neon

#include "simd/piecewise.h"
#include "simd/vector_masks.h"

TW_INLINE vec v_select(v_lane t, vmask mask, vec a, vec b) {
    (void)t;
    return (vec)vbslq_u8((uint8x16_t)mask, (uint8x16_t)a, (uint8x16_t)b);
}

TW_INLINE uint32_t v_mask_bits(v_lane t, vmask mask) {
    return vaddvq_u16((uint16x8_t)(mask & v_lane_bits(t)));
}

/* FMAX and FMIN treat NaN and zeros otherwise than x86 does, so floats compare and select. */
TW_INLINE vec v_max(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return (vec)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
    case V_I32: return (vec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
    default: return v_select(t, v_less(t, b, a), a, b);
    }
}

TW_INLINE vec v_min(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return (vec)vminq_s16((int16x8_t)a, (int16x8_t)b);
    case V_I32: return (vec)vminq_s32((int32x4_t)a, (int32x4_t)b);
    default: return v_select(t, v_less(t, a, b), a, b);
    }
}

TW_INLINE vec v_fma(v_lane t, vec a, vec b, vec c) {
    return t == V_F32 ? (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b)
                      : (vec)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

TW_INLINE vec v_sqrt(v_lane t, vec a) {
    return t == V_F32 ? (vec)vsqrtq_f32((float32x4_t)a) : (vec)vsqrtq_f64((float64x2_t)a);
}

TW_INLINE vec v_widen(v_lane t, vec a) {
    switch (t) {
    case V_I16: return (vec)vmovl_s16(vget_low_s16((int16x8_t)a));
    case V_I32: return (vec)vmovl_s32(vget_low_s32((int32x4_t)a));
    default: return (vec)vcvt_f64_f32(vget_low_f32((float32x4_t)a));
    }
}

TW_INLINE vec v_narrow(v_lane t, vec a) {
    switch (t) {
    case V_I32: return (vec)vuzp1q_s16((int16x8_t)a, (int16x8_t)a);
    case V_I64: return (vec)vuzp1q_s32((int32x4_t)a, (int32x4_t)a);
    default: return (vec)vcombine_f32(vcvt_f32_f64((float64x2_t)a), vdup_n_f32(0));
    }
}

TW_INLINE vec v_widen_f16(vec a) {
    return (vec)vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16((uint16x8_t)a)));
}

TW_INLINE vec v_narrow_f16(vec a) {
    return (vec)vcombine_u16(vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)a)), vdup_n_u16(0));
}

/* Lane numbers as the byte numbers that TBL takes. */
TW_INLINE uint8x16_t v_byte_index(v_lane t, vec index) {
    if (v_size(t) == 4)
        return (uint8x16_t)((vu32)index * 0x04040404 + 0x03020100);
    return (uint8x16_t)((vu64)index * 0x0808080808080808 + 0x0706050403020100);
}

TW_INLINE vec v_permute(v_lane t, vec a, vec index) {
    return (vec)vqtbl1q_u8((uint8x16_t)a, v_byte_index(t, index & v_splat_bits(t, v_lanes(t) - 1)));
}

TW_INLINE vec v_permute2(v_lane t, vec a, vec b, vec index) {
    const uint8x16x2_t table = {{(uint8x16_t)a, (uint8x16_t)b}};
    return (vec)vqtbl2q_u8(table, v_byte_index(t, index & v_splat_bits(t, 2 * v_lanes(t) - 1)));
}

#include "simd/composed.h"

#endif
