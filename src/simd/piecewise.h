/* Partial loads and stores, and gathers, for 16-byte vectors that have no instruction for them. */
#ifndef TW_SIMD_PIECEWISE_H
#define TW_SIMD_PIECEWISE_H

#include "simd/vector.h"

/* Up to 8 bytes, built in a register: a vector loaded from smaller stores would stall. */
TW_INLINE uint64_t v_load_word(const char *p, int64_t bytes) {
    uint64_t word = 0;
    if (bytes >= 8) {
        memcpy(&word, p, 8);
        return word;
    }
    uint32_t four = 0;
    uint16_t two = 0;
    if (bytes & 4)
        memcpy(&four, p, 4);
    if (bytes & 2)
        memcpy(&two, p + (bytes & 4), 2);
    return four | (uint64_t)two << (bytes & 4) * 8;
}

TW_INLINE void v_store_word(char *p, uint64_t word, int64_t bytes) {
    if (bytes >= 8) {
        memcpy(p, &word, 8);
        return;
    }
    const uint32_t four = (uint32_t)word;
    const uint16_t two = (uint16_t)(word >> (bytes & 4) * 8);
    if (bytes & 4)
        memcpy(p, &four, 4);
    if (bytes & 2)
        memcpy(p + (bytes & 4), &two, 2);
}

TW_INLINE vec v_load_part(const void *p, int64_t bytes) {
    const char *from = p;
    return (vec)(vu64){v_load_word(from, bytes), bytes > 8 ? v_load_word(from + 8, bytes - 8) : 0};
}

TW_INLINE void v_store_part(void *p, vec a, int64_t bytes) {
    v_store_word(p, (uint64_t)a[0], bytes);
    if (bytes > 8)
        v_store_word((char *)p + 8, (uint64_t)a[1], bytes - 8);
}

TW_INLINE vec v_load_low(const void *p, int bytes) {
    return bytes == V_BYTES ? v_load(p) : v_load_part(p, bytes);
}

TW_INLINE void v_store_low(void *p, vec a, int bytes) {
    memcpy(p, &a, (size_t)bytes);
}

TW_INLINE void v_stream(void *p, vec a) {
    v_store(p, a);
}

TW_INLINE void v_stream_low(void *p, vec a, int bytes) {
    v_store_low(p, a, bytes);
}

TW_INLINE void v_stream_fence(void) {}

TW_INLINE vec v_high_half(vec a) {
    return (vec){a[1], a[1]};
}

TW_INLINE vec v_join(vec a, vec b) {
    return (vec){a[0], b[0]};
}

TW_INLINE vec v_zip(v_lane t, vec a, vec b, bool high) {
    if (high) {
        a = v_high_half(a);
        b = v_high_half(b);
    }
    switch (v_size(t)) {
    case 2: return (vec)__builtin_shufflevector((vi16)a, (vi16)b, 0, 8, 1, 9, 2, 10, 3, 11);
    case 4: return (vec)__builtin_shufflevector((vi32)a, (vi32)b, 0, 4, 1, 5);
    default: return v_join(a, b);
    }
}

TW_INLINE vec v_gather(v_lane t, const void *base, vec index) {
    const char *from = base;
    if (v_size(t) == 8)
        return (vec)(vu64){v_load_word(from + index[0] * 8, 8),
                           v_load_word(from + index[1] * 8, 8)};
    vu32 result = {0};
    for (int i = 0; i < 4; i++)
        result[i] = (uint32_t)v_load_word(from + (int64_t)((vi32)index)[i] * 4, 4);
    return (vec)result;
}

TW_INLINE vec v_widen_bytes(vec a, bool is_signed) {
    const vec twice = (vec)__builtin_shufflevector((vu8)a, (vu8)a, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5,
                                                   5, 6, 6, 7, 7);
    const vec fourfold = v_zip(V_I16, twice, twice, false);
    return is_signed ? (vec)((vi32)fourfold >> 24) : (vec)((vu32)fourfold >> 24);
}

TW_INLINE vec v_narrow_bytes(vec a) {
    const vu64 low = (vu64)a & 0xff000000ff, pairs = (low | low >> 24) & 0xffff;
    return (vec)(vu64){pairs[0] | pairs[1] << 16};
}

#endif
