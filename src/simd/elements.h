/* Permuting elements of 1, 2, 4 or 8 bytes, whatever they hold. `size` is a constant. Bytes are
 * widened to 32-bit lanes on the way in, and narrowed on the way out. */
#ifndef TW_SIMD_ELEMENTS_H
#define TW_SIMD_ELEMENTS_H

#include "simd/simd.h"

TW_INLINE v_lane v_element_lane(int64_t size) {
    return size == 1 ? V_I32 : v_integer_lane(size);
}

TW_INLINE int v_elements(int64_t size) {
    return v_lanes(v_element_lane(size));
}

/* Loads a vector's elements, or if fewer than that are `available`, those and then zeros. */
TW_INLINE vec v_load_elements(int64_t size, const void *p, int64_t available) {
    const vec a = __builtin_expect(available >= v_elements(size), 1)
                      ? v_load_low(p, v_elements(size) * (int)size)
                      : v_load_bytes(p, available * size);
    return size == 1 ? v_widen_bytes(a, false) : a;
}

/* Stores a vector's elements, or as many as there is `room` for. */
TW_INLINE void v_store_elements(int64_t size, void *p, vec a, int64_t room) {
    a = size == 1 ? v_narrow_bytes(a) : a;
    if (__builtin_expect(room >= v_elements(size), 1))
        v_store_low(p, a, v_elements(size) * (int)size);
    else
        v_store_bytes(p, a, room * size);
}

/* Indices are small, so 16-bit arithmetic serves lanes of every size. */
TW_INLINE vu16 v_element_numbers(int64_t size) {
    return (vu16)v_iota(v_element_lane(size));
}

/* For numbers and a divisor up to 32. */
TW_INLINE vu16 v_quotients(vu16 numbers, int64_t divisor) {
    return numbers * (uint16_t)((1023 + (uint32_t)divisor) / (uint32_t)divisor) >> 10;
}

TW_INLINE vu16 v_remainders(vu16 numbers, int64_t divisor) {
    return numbers - v_quotients(numbers, divisor) * (uint16_t)divisor;
}

TW_INLINE vec v_permute_elements(int64_t size, vec a, vu16 index) {
    return size == 2 ? v_permute16(a, (vec)index) : v_permute(v_element_lane(size), a, (vec)index);
}

#endif
