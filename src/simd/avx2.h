/* The vector layer on AVX2 with FMA and F16C. simd.h says what each function does. */
#ifndef TW_SIMD_AVX2_H
#define TW_SIMD_AVX2_H

#include <immintrin.h>

#define V_BYTES 32
#define V_REGISTERS 16
#define V_HAS_FMA 1
#define V_SYMBOL(name) name##_avx2

#include "simd/vector_masks.h"

TW_INLINE vec v_select(v_lane t, vmask mask, vec a, vec b) {
    (void)t;
    return _mm256_blendv_epi8(b, a, mask);
}

TW_INLINE uint32_t v_mask_bits(v_lane t, vmask mask) {
    switch (v_size(t)) {
    case 2:
        return (uint32_t)_mm_movemask_epi8(
            _mm_packs_epi16(_mm256_castsi256_si128(mask), _mm256_extracti128_si256(mask, 1)));
    case 4: return (uint32_t)_mm256_movemask_ps((__m256)mask);
    default: return (uint32_t)_mm256_movemask_pd((__m256d)mask);
    }
}

/* AVX2 masks memory by 32-bit words, so an odd 16-bit element moves by itself. */
TW_INLINE vec v_load_part(const void *p, int64_t bytes) {
    const vec words = v_splat_bits(V_I32, bytes >> 2);
    vec a = _mm256_maskload_epi32(p, v_less(V_I32, v_iota(V_I32), words));
    if (bytes & 2) {
        uint16_t last;
        memcpy(&last, (const char *)p + bytes - 2, 2);
        a |= v_splat_bits(V_I32, last) & v_equal(V_I32, v_iota(V_I32), words);
    }
    return a;
}

TW_INLINE void v_store_part(void *p, vec a, int64_t bytes) {
    const vec words = v_splat_bits(V_I32, bytes >> 2);
    _mm256_maskstore_epi32(p, v_less(V_I32, v_iota(V_I32), words), a);
    if (bytes & 2) {
        const uint16_t last = ((vu16)_mm256_permutevar8x32_epi32(a, words))[0];
        memcpy((char *)p + bytes - 2, &last, 2);
    }
}

TW_INLINE vec v_load_low(const void *p, int bytes) {
    switch (bytes) {
    case 4: return _mm256_castsi128_si256(_mm_loadu_si32(p));
    case 8: return _mm256_castsi128_si256(_mm_loadu_si64(p));
    case 16: return _mm256_castsi128_si256(_mm_loadu_si128(p));
    default: return v_load(p);
    }
}

TW_INLINE void v_store_low(void *p, vec a, int bytes) {
    switch (bytes) {
    case 4: _mm_storeu_si32(p, _mm256_castsi256_si128(a)); break;
    case 8: _mm_storeu_si64(p, _mm256_castsi256_si128(a)); break;
    case 16: _mm_storeu_si128(p, _mm256_castsi256_si128(a)); break;
    default: v_store(p, a);
    }
}

TW_INLINE void v_stream(void *p, vec a) {
    _mm256_stream_si256(p, a);
}

TW_INLINE void v_stream_fence(void) {
    _mm_sfence();
}

TW_INLINE vec v_max(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return _mm256_max_epi16(a, b);
    case V_I32: return _mm256_max_epi32(a, b);
    case V_I64: return v_select(t, v_less(t, b, a), a, b);
    case V_F32: return (vec)_mm256_max_ps((__m256)a, (__m256)b);
    default: return (vec)_mm256_max_pd((__m256d)a, (__m256d)b);
    }
}

TW_INLINE vec v_min(v_lane t, vec a, vec b) {
    switch (t) {
    case V_I16: return _mm256_min_epi16(a, b);
    case V_I32: return _mm256_min_epi32(a, b);
    case V_I64: return v_select(t, v_less(t, a, b), a, b);
    case V_F32: return (vec)_mm256_min_ps((__m256)a, (__m256)b);
    default: return (vec)_mm256_min_pd((__m256d)a, (__m256d)b);
    }
}

TW_INLINE vec v_fma(v_lane t, vec a, vec b, vec c) {
    return t == V_F32 ? (vec)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)c)
                      : (vec)_mm256_fmadd_pd((__m256d)a, (__m256d)b, (__m256d)c);
}

TW_INLINE vec v_sqrt(v_lane t, vec a) {
    return t == V_F32 ? (vec)_mm256_sqrt_ps((__m256)a) : (vec)_mm256_sqrt_pd((__m256d)a);
}

TW_INLINE vec v_widen(v_lane t, vec a) {
    const __m128i low = _mm256_castsi256_si128(a);
    switch (t) {
    case V_I16: return _mm256_cvtepi16_epi32(low);
    case V_I32: return _mm256_cvtepi32_epi64(low);
    default: return (vec)_mm256_cvtps_pd((__m128)low);
    }
}

TW_INLINE vec v_narrow(v_lane t, vec a) {
    switch (t) {
    case V_I32:
        a &= v_splat_bits(V_I32, 0xffff);
        return _mm256_permute4x64_epi64(_mm256_packus_epi32(a, a), 0x88);
    case V_I64: return _mm256_permutevar8x32_epi32(a, (vec)(vi32){0, 2, 4, 6, 0, 2, 4, 6});
    default: return (vec)_mm256_castps128_ps256(_mm256_cvtpd_ps((__m256d)a));
    }
}

TW_INLINE vec v_widen_f16(vec a) {
    return (vec)_mm256_cvtph_ps(_mm256_castsi256_si128(a));
}

TW_INLINE vec v_narrow_f16(vec a) {
    return _mm256_castsi128_si256(_mm256_cvtps_ph((__m256)a, _MM_FROUND_TO_NEAREST_INT));
}

TW_INLINE vec v_high_half(vec a) {
    return _mm256_permute4x64_epi64(a, 0xee);
}

TW_INLINE vec v_join(vec a, vec b) {
    return _mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1);
}

TW_INLINE vec v_zip(v_lane t, vec a, vec b, bool high) {
    const vec first = v_size(t) == 2   ? _mm256_unpacklo_epi16(a, b)
                      : v_size(t) == 4 ? _mm256_unpacklo_epi32(a, b)
                                       : _mm256_unpacklo_epi64(a, b);
    const vec second = v_size(t) == 2   ? _mm256_unpackhi_epi16(a, b)
                       : v_size(t) == 4 ? _mm256_unpackhi_epi32(a, b)
                                        : _mm256_unpackhi_epi64(a, b);
    return high ? (vec)_mm256_permute2x128_si256(first, second, 0x31) : v_join(first, second);
}

TW_INLINE vec v_permute(v_lane t, vec a, vec index) {
    if (v_size(t) == 8)
        index = (vec)((vu32)_mm256_shuffle_epi32(index, 0xa0) * 2 + (vu32){0, 1, 0, 1, 0, 1, 0, 1});
    return _mm256_permutevar8x32_epi32(a, index);
}

TW_INLINE vec v_permute2(v_lane t, vec a, vec b, vec index) {
    const vmask from_a =
        v_equal(v_integer_lane(v_size(t)), index & v_splat_bits(t, v_lanes(t)), v_zero());
    return v_select(t, from_a, v_permute(t, a, index), v_permute(t, b, index));
}

TW_INLINE vec v_gather(v_lane t, const void *base, vec index) {
    return v_size(t) == 4 ? _mm256_i32gather_epi32(base, index, 4)
                          : _mm256_i64gather_epi64(base, index, 8);
}

TW_INLINE void v_stream_low(void *p, vec a, int bytes) {
    switch (bytes) {
    case 8: _mm_stream_si64(p, a[0]); break;
    case 16: _mm_stream_si128(p, _mm256_castsi256_si128(a)); break;
    case 32: v_stream(p, a); break;
    default: v_store_low(p, a, bytes);
    }
}

TW_INLINE vec v_widen_bytes(vec a, bool is_signed) {
    const __m128i low = _mm256_castsi256_si128(a);
    return is_signed ? _mm256_cvtepi8_epi32(low) : _mm256_cvtepu8_epi32(low);
}

TW_INLINE vec v_narrow_bytes(vec a) {
    const vec firsts = _mm256_shuffle_epi8(a, v_splat_bits(V_I32, 0x0c080400));
    return _mm256_permutevar8x32_epi32(firsts, (vec)(vi32){0, 4});
}

#include "simd/composed.h"

#endif
