/* Each primitive of the vector layer against scalar code. */
#include <math.h>

#include "simd/convert.h"
#include "test.h"
#include "verify/guard.h"

static uint64_t counter;

static vec random_bits(void) {
    vu64 bits = {0};
    for (int i = 0; i < V_BYTES / 8; i++)
        bits[i] = tw_mix(counter++);
    return (vec)bits;
}

static int64_t bits_at(v_lane t, vec a, int i) {
    return v_size(t) == 2 ? ((vi16)a)[i] : v_size(t) == 4 ? ((vi32)a)[i] : ((vi64)a)[i];
}

static long double value_at(v_lane t, vec a, int i) {
    return t == V_F32 ? ((vf32)a)[i] : t == V_F64 ? ((vf64)a)[i] : (long double)bits_at(t, a, i);
}

static bool same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static void partial_memory(void) {
    for (int64_t bytes = 0; bytes <= V_BYTES; bytes += 2) {
        tw_guarded memory;
        expect(tw_guarded_create(&memory, bytes, true, 0x55) == TW_OK, "guard pages");
        const vec given = random_bits();
        v_store_part(memory.data, given, bytes);
        const vec loaded = v_load_part(memory.data, bytes);
        for (int i = 0; i < V_BYTES / 2; i++)
            expect(((vi16)loaded)[i] == (i < bytes / 2 ? ((vi16)given)[i] : 0),
                   "part of %d bytes, lane %d", (int)bytes, i);
        expect(!memcmp(memory.data, &given, (size_t)bytes), "stored part of %d bytes", (int)bytes);
        tw_guarded_destroy(&memory);
    }
}

static void odd_memory(void) {
    for (int64_t bytes = 0; bytes <= V_BYTES; bytes++) {
        tw_guarded memory;
        expect(tw_guarded_create(&memory, bytes, true, 0x55) == TW_OK, "guard pages");
        const vec given = random_bits();
        v_store_bytes(memory.data, given, bytes);
        const vec loaded = v_load_bytes(memory.data, bytes);
        for (int i = 0; i < V_BYTES; i++)
            expect(((vu8)loaded)[i] == (i < bytes ? ((vu8)given)[i] : 0), "%d bytes", (int)bytes);
        expect(!memcmp(memory.data, &given, (size_t)bytes), "stored %d bytes", (int)bytes);
        tw_guarded_destroy(&memory);
    }
#pragma GCC unroll 5
    for (int bytes = 4; bytes <= V_BYTES; bytes *= 2) {
        const vec given = random_bits();
        vec stored = v_zero(), want = v_load_part(&given, bytes);
        v_stream_low(&stored, given, bytes);
        v_stream_fence();
        expect(v_mask_bits(V_I16, ~v_equal(V_I16, stored, want)) == 0, "streamed %d bytes", bytes);
    }
}

TW_INLINE void comparisons(v_lane t) {
    const uint32_t ties = (uint32_t)tw_mix(counter++);
    const vec a = random_bits(), b = v_select(t, v_mask_of_bits(t, ties), a, random_bits());
    const uint32_t less = v_mask_bits(t, v_less(t, a, b)), equal = v_mask_bits(t, v_equal(t, a, b));
    const uint32_t at_most = v_mask_bits(t, v_less_equal(t, a, b));
    const vec high = v_max(t, a, b), low = v_min(t, a, b);
    for (int i = 0; i < v_lanes(t); i++) {
        const long double x = value_at(t, a, i), y = value_at(t, b, i);
        expect(!(ties >> i & 1) || bits_at(t, a, i) == bits_at(t, b, i), "select in lane type %d",
               t);
        expect((less >> i & 1) == (x < y) && (equal >> i & 1) == (x == y) &&
                   (at_most >> i & 1) == (x <= y),
               "comparing %Lg and %Lg", x, y);
        expect(bits_at(t, high, i) == bits_at(t, x > y ? a : b, i) &&
                   bits_at(t, low, i) == bits_at(t, x < y ? a : b, i),
               "max and min of %Lg and %Lg", x, y);
    }
    for (int count = 0; count <= v_lanes(t); count++)
        expect(v_mask_bits(t, v_first(t, count)) == (UINT64_C(1) << count) - 1, "first %d", count);
}

TW_INLINE void shuffles(v_lane t) {
    const int lanes = v_lanes(t);
    vec square[V_BYTES / 2], before[V_BYTES / 2];
    for (int i = 0; i < lanes; i++)
        square[i] = before[i] = random_bits();
    v_transpose(t, square);
    for (int i = 0; i < lanes * lanes; i++)
        expect(bits_at(t, square[i / lanes], i % lanes) == bits_at(t, before[i % lanes], i / lanes),
               "transposing lane type %d", t);
    const vec joined = v_join(v_high_half(before[0]), before[1]), index = random_bits();
    for (int i = 0; i < lanes; i++) {
        expect(bits_at(t, joined, i) == bits_at(t, before[i >= lanes / 2], i ^ lanes / 2),
               "halves");
        if (t == V_I16)
            continue;
        const int at = (int)(bits_at(t, index, i) & (2 * lanes - 1));
        const int64_t want = bits_at(t, before[at / lanes], at % lanes);
        const vec inside = index & v_splat_bits(t, 2 * lanes - 1);
        expect(bits_at(t, v_permute(t, before[at / lanes], index), i) == want &&
                   bits_at(t, v_permute2(t, before[0], before[1], index), i) == want &&
                   bits_at(t, v_gather(t, before, inside), i) == want,
               "permuting lane type %d", t);
    }
}

static void arithmetic(void) {
    const vec a = random_bits(), b = random_bits(), c = random_bits();
    for (int i = 0; i < V_BYTES / 4; i++) {
        const float x = ((vf32)a)[i], y = ((vf32)b)[i], z = ((vf32)c)[i];
        expect(same(((vf32)v_fma(V_F32, a, b, c))[i], V_HAS_FMA ? fmaf(x, y, z) : x * y + z) &&
                   same(((vf32)v_sqrt(V_F32, a))[i], sqrtf(x)),
               "fma and sqrt of %a", x);
        expect(((vi32)v_widen(V_I16, a))[i] == ((vi16)a)[i] &&
                   ((vi16)v_narrow(V_I32, a))[i] == (int16_t)((vi32)a)[i],
               "between 16 and 32 bits");
    }
    for (int i = 0; i < V_BYTES / 8; i++) {
        const double x = ((vf64)a)[i], y = ((vf64)b)[i], z = ((vf64)c)[i];
        expect(same(((vf64)v_fma(V_F64, a, b, c))[i], V_HAS_FMA ? fma(x, y, z) : x * y + z) &&
                   same(((vf64)v_sqrt(V_F64, a))[i], sqrt(x)),
               "fma and sqrt of %a", x);
        expect(((vi64)v_widen(V_I32, a))[i] == ((vi32)a)[i] &&
                   ((vi32)v_narrow(V_I64, a))[i] == (int32_t)((vi64)a)[i] &&
                   same(((vf64)v_widen(V_F32, a))[i], ((vf32)a)[i]) &&
                   same(((vf32)v_narrow(V_F64, a))[i], (float)x),
               "between 32 and 64 bits");
    }
}

static void narrow_lanes(void) {
    const vec a = random_bits(), index = random_bits();
    for (int i = 0; i < V_BYTES / 4; i++)
        expect(((vi32)v_widen_bytes(a, true))[i] == (int8_t)((vu8)a)[i] &&
                   ((vi32)v_widen_bytes(a, false))[i] == ((vu8)a)[i] &&
                   ((vu8)v_narrow_bytes(a))[i] == (uint8_t)((vu32)a)[i],
               "between 8 and 32 bits");
    for (int i = 0; i < V_BYTES / 2; i++)
        expect(((vu16)v_permute16(a, index))[i] == ((vu16)a)[((vu16)index)[i] % (V_BYTES / 2)],
               "permuting 16-bit lanes");
}

static void roots_and_integers(void) {
    const vec a = random_bits();
    const vec singles = (vec)((vf32)v_to_float(V_I32, a) / 64);
    const vec doubles = (vec)((vf64)v_to_float(V_I64, a) / 0x1p40);
    for (int i = 0; i < V_BYTES / 4; i++) {
        const float x = ((vf32)a)[i], root = ((vf32)v_sqrt_normal(V_F32, a))[i];
        if (x >= 0x1p-100 && isfinite(x))
            expect(fabs(root - sqrt((double)x)) <= ldexp(0.6, ilogbf(root) - 23), "root of %a", x);
        expect(((vf32)singles)[i] == (float)((vi32)a)[i] / 64 &&
                   ((vi32)v_to_integer(V_F32, singles))[i] == (int32_t)((vf32)singles)[i],
               "between i32 and f32");
    }
    for (int i = 0; i < V_BYTES / 8; i++)
        expect(((vf64)doubles)[i] == (double)((vi64)a)[i] / 0x1p40 &&
                   ((vi64)v_to_integer(V_F64, doubles))[i] == (int64_t)((vf64)doubles)[i] &&
                   same(((vf64)v_sqrt_normal(V_F64, doubles))[i], sqrt(((vf64)doubles)[i])),
               "between i64 and f64");
}

TW_INLINE void plain_nans(v_lane t) {
    const vec nan = v_plain_nan(t, v_splat(t, NAN)), bits = random_bits();
    const vec a = v_select(t, v_mask_of_bits(t, (uint32_t)tw_mix(counter++)), bits,
                           bits | v_splat(t, INFINITY));
    expect(isnan(value_at(t, nan, 0)) && (bits_at(t, nan, 0) & 0x3fffff) == 0, "a plain NaN");
    for (int i = 0; i < v_lanes(t); i++)
        expect(bits_at(t, v_plain_nan(t, a), i) ==
                   bits_at(t, isnan(value_at(t, a, i)) ? nan : a, i),
               "plain NaN of %Lg", value_at(t, a, i));
}

/* Every 16-bit value, and the floats on and beside each midpoint between two of them. */
TW_INLINE void sixteen_bits(tw_dtype dtype) {
    enum { LANES = V_BYTES / 4 };
    const uint32_t half_place = dtype == TW_F16 ? 1U << 12 : 1U << 15;
    for (int first = 0; first < 65536; first += LANES) {
        uint16_t given[LANES], stored[LANES];
        for (int i = 0; i < LANES; i++)
            given[i] = (uint16_t)(first + i);
        const vec wide = v_read(dtype, given, LANES);
        for (int i = 0; i < LANES; i++)
            expect(same(((vf32)wide)[i], tw_load_real(dtype, given, i)), "reading %04x", given[i]);
        const vec midpoints = (vec)((vu32)wide + half_place);
        const vec probes[] = {wide,
                              midpoints,
                              (vec)((vu32)midpoints - 1),
                              (vec)((vu32)midpoints + 1),
                              (vec)((vf32)wide + 0x1p-25F),
                              random_bits()};
        for (int k = 0; k < TW_LENGTH(probes); k++) {
            v_write(dtype, stored, probes[k], LANES);
            for (int i = 0; i < LANES; i++)
                expect(
                    same(tw_load_real(dtype, stored, i), tw_round_to(dtype, ((vf32)probes[k])[i])),
                    "rounding %a to %s", ((vf32)probes[k])[i], tw_dtype_name(dtype));
        }
    }
}

static void run(void) {
    partial_memory();
    odd_memory();
    for (int round = 0; round < 200; round++) {
        comparisons(V_I16);
        comparisons(V_I32);
        comparisons(V_I64);
        comparisons(V_F32);
        comparisons(V_F64);
        arithmetic();
        narrow_lanes();
        plain_nans(V_F32);
        plain_nans(V_F64);
        roots_and_integers();
    }
    for (int round = 0; round < 10; round++) {
        shuffles(V_I16);
        shuffles(V_I32);
        shuffles(V_I64);
    }
    sixteen_bits(TW_F16);
    sixteen_bits(TW_BF16);
}

const vector_test_record V_SYMBOL(vector_test) = {run};
