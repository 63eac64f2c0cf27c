/* Primitives that only AVX-512 has instructions for, composed of the others. An architecture's
 * header includes this last. */
#ifndef TW_SIMD_COMPOSED_H
#define TW_SIMD_COMPOSED_H

/* These two are long and serve only edges, so inlining them would just slow the build. */
__attribute__((noinline, unused)) static vec v_load_bytes(const void *p, int64_t bytes) {
    if (bytes % 2 == 0)
        return v_load_part(p, bytes);
    const vec last = v_equal(V_I16, v_iota(V_I16), v_splat_bits(V_I16, bytes / 2));
    return v_load_part(p, bytes - 1) |
           (v_splat_bits(V_I16, ((const uint8_t *)p)[bytes - 1]) & last);
}

__attribute__((noinline, unused)) static void v_store_bytes(void *p, vec a, int64_t bytes) {
    v_store_part(p, a, bytes - bytes % 2);
    if (bytes % 2)
        ((uint8_t *)p)[bytes - 1] = ((vu8)a)[bytes - 1];
}

TW_INLINE vec v_plain_nan(v_lane t, vec a) {
    return v_select(t, v_equal(t, a, a), a, v_splat(t, __builtin_nan("")));
}

TW_INLINE vec v_sqrt_normal(v_lane t, vec a) {
    return v_sqrt(t, a);
}

/* The 16-bit lane that the low bits of each 32-bit index name, in the low half of that lane. */
TW_INLINE vu32 v_pick16(vec a, vu32 index) {
    return (vu32)v_permute(V_I32, a, (vec)(index >> 1)) >> (index & 1) * 16;
}

TW_INLINE vec v_permute16(vec a, vec index) {
    return (vec)((v_pick16(a, (vu32)index) & 0xffff) | v_pick16(a, (vu32)index >> 16) << 16);
}

#endif
