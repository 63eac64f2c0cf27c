/* The vector layer in plain GNU C, for any processor. simd.h says what each function does. */
#ifndef TW_SIMD_PORTABLE_H
#define TW_SIMD_PORTABLE_H

#define V_BYTES 16
#define V_REGISTERS 16
#define V_HAS_FMA 0
#define V_SYMBOL(name) name##_portable

#include "simd/piecewise.h"
#include "simd/vector_masks.h"

TW_INLINE vec v_select(v_lane t, vmask mask, vec a, vec b) {
    (void)t;
    return (mask & a) | (~mask & b);
}

TW_INLINE uint32_t v_mask_bits(v_lane t, vmask mask) {
    const vec set = mask & v_lane_bits(t);
    uint64_t bits = (uint64_t)(set[0] | set[1]);
    bits |= bits >> 32;
    return (uint16_t)(bits | bits >> 16);
}

TW_INLINE vec v_max(v_lane t, vec a, vec b) {
    return v_select(t, v_less(t, b, a), a, b);
}

TW_INLINE vec v_min(v_lane t, vec a, vec b) {
    return v_select(t, v_less(t, a, b), a, b);
}

TW_INLINE vec v_fma(v_lane t, vec a, vec b, vec c) {
    return v_add(t, v_mul(t, a, b), c);
}

TW_INLINE vec v_sqrt(v_lane t, vec a) {
    const vf32 f = (vf32)a;
    const vf64 d = (vf64)a;
    if (t == V_F64)
        return (vec)(vf64){__builtin_sqrt(d[0]), __builtin_sqrt(d[1])};
    return (vec)(vf32){__builtin_sqrtf(f[0]), __builtin_sqrtf(f[1]), __builtin_sqrtf(f[2]),
                       __builtin_sqrtf(f[3])};
}

TW_INLINE vec v_widen(v_lane t, vec a) {
    if (t == V_F32)
        return (vec)(vf64){((vf32)a)[0], ((vf32)a)[1]};
    return v_zip(t, a, v_sign_fill(t, a), false);
}

TW_INLINE vec v_narrow(v_lane t, vec a) {
    switch (t) {
    case V_I32: return (vec)__builtin_shufflevector((vi16)a, (vi16)a, 0, 2, 4, 6, 0, 2, 4, 6);
    case V_I64: return (vec)__builtin_shufflevector((vi32)a, (vi32)a, 0, 2, 0, 2);
    default: return (vec)(vf32){(float)((vf64)a)[0], (float)((vf64)a)[1], 0, 0};
    }
}

TW_INLINE vec v_widen_f16(vec a) {
    const vu32 half = (vu32)v_zip(V_I16, a, v_zero(), false);
    const vi32 magnitude = (vi32)(half & 0x7fff);
    /* The exponent's bias grows by 112; infinities and NaN go on to the top, 112 further. */
    const vi32 normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7c00) & 112 << 23);
    const vf32 subnormal = __builtin_convertvector(magnitude, vf32) * 0x1p-24F;
    return v_select(V_F32, (vec)(magnitude < 0x400), (vec)subnormal, (vec)normal) |
           (vec)((half & 0x8000) << 16);
}

TW_INLINE vec v_narrow_f16(vec a) {
    const vu32 magnitude = (vu32)v_abs(V_F32, a);
    const vu32 normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Floats near 0.5 are 2^-24 apart, as f16 subnormals are, so the addition does the rounding. */
    const vu32 subnormal = (vu32)((vf32)magnitude + 0.5F) - 0x3f000000;
    vec half = v_select(V_I32, (vec)((vi32)magnitude < 113 << 23), (vec)subnormal, (vec)normal);
    half = v_min(V_I32, half, v_splat_bits(V_I32, 0x7c00));
    half |= (vec)(((vi32)magnitude > 0x7f800000) & 0x200);
    return v_narrow(V_I32, half | (vec)((vu32)a >> 16 & 0x8000));
}

TW_INLINE vec v_permute2(v_lane t, vec a, vec b, vec index) {
    const vec table[2] = {a, b};
    return v_gather(t, table, index & v_splat_bits(t, 2 * v_lanes(t) - 1));
}

TW_INLINE vec v_permute(v_lane t, vec a, vec index) {
    return v_permute2(t, a, a, index);
}

#include "simd/composed.h"

#endif
