/* Operations across lanes against scalar code, on integers that every lane type adds exactly. */
#include "simd/across.h"
#include "test.h"

static uint64_t counter;

static double lane(v_lane t, vec a, int i) {
    switch (t) {
    case V_I32: return ((vi32)a)[i];
    case V_I64: return (double)((vi64)a)[i];
    case V_F32: return ((vf32)a)[i];
    default: return ((vf64)a)[i];
    }
}

TW_INLINE vec random_integers(v_lane t) {
    vec a = v_zero();
    for (int i = 0; i < v_lanes(t); i++)
        a = v_select(t, v_mask_of_bits(t, 1U << i),
                     v_splat(t, (double)(tw_mix(counter++) % 2001) - 1000), a);
    return a;
}

TW_INLINE void trees(v_lane t) {
    const vec a = random_integers(t);
    double total = 0, largest = lane(t, a, 0), before = 0;
    for (int i = 0; i < v_lanes(t); i++) {
        total += lane(t, a, i);
        largest = lane(t, a, i) > largest ? lane(t, a, i) : largest;
    }
    for (int i = 0; i < v_lanes(t); i++) {
        expect(lane(t, v_sum_across(t, a), i) == total, "sum, type %d, lane %d", t, i);
        expect(lane(t, v_max_across(t, a), i) == largest, "max, type %d, lane %d", t, i);
        expect(lane(t, v_scan(t, a, true), i) == total - before, "back, type %d, lane %d", t, i);
        before += lane(t, a, i);
        expect(lane(t, v_scan(t, a, false), i) == before, "scan, type %d, lane %d", t, i);
    }
}

TW_INLINE void moves(v_lane t) {
    const vec a = random_integers(t), b = random_integers(t);
    const int lanes = v_lanes(t);
    for (int i = 0; i < lanes; i++) {
        for (int distance = 1 - lanes; distance < lanes; distance++) {
            const int from = i - distance;
            expect(lane(t, v_shift_lanes(t, a, distance), i) ==
                       (from >= 0 && from < lanes ? lane(t, a, from) : 0),
                   "shift by %d, type %d, lane %d", distance, t, i);
        }
        expect(lane(t, v_spread(t, a, i), lanes - 1 - i) == lane(t, a, i), "spread of lane %d", i);
        for (int odd = 0; odd < 2; odd++)
            expect(lane(t, v_unzip(t, a, b, odd), i) ==
                       lane(t, 2 * i < lanes ? a : b, (2 * i + odd) % lanes),
                   "unzip, type %d, lane %d", t, i);
    }
}

TW_INLINE void transposes(v_lane t) {
    vec given[V_BYTES / 4], rows[V_BYTES / 4];
    for (int i = 0; i < v_lanes(t); i++)
        given[i] = rows[i] = random_integers(t);
    v_transpose_blocks(t, rows);
    for (int i = 0; i < v_lanes(t); i++)
        for (int j = 0; j < v_lanes(t); j++)
            expect(lane(t, rows[i], j) == lane(t, given[j], i), "transpose, at %d, %d", i, j);
}

static void run(void) {
    for (int round = 0; round < 20; round++) {
        trees(V_I32);
        trees(V_I64);
        trees(V_F32);
        trees(V_F64);
        moves(V_F32);
        moves(V_I64);
        transposes(V_F32);
        transposes(V_I64);
    }
}

const vector_test_record V_SYMBOL(vector_test) = {run};
