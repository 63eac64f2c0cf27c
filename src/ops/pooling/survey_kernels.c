/* The backward pass's first look at the indices. survey.c says what the drift proves. */
#include "ops/pooling/backward.h"
#include "simd/across.h"
#include "simd/convert.h"
#include "simd/pin.h"

typedef struct {
    vec low[POOLING_AXES], high[POOLING_AXES];
    vec bits, largest; /* of the indices as stored, and of their low 32 bits */
} extremes;

TW_INLINE bool any_outside_body(tw_dtype dtype, int64_t plane, const char *indices,
                                tw_range positions) {
    const v_lane n = v_lane_of(dtype);
    vec low = v_zero(), high = v_zero();
    int64_t at = positions.begin;
    for (; at + v_lanes(n) <= positions.end; at += v_lanes(n)) {
        const vec some = v_load(indices + at * v_size(n));
        low |= some;
        high = v_max(n, high, some);
    }
    const vec rest = v_load_part(indices + at * v_size(n), (positions.end - at) * v_size(n));
    const vec last = v_splat_bits(n, tw_min(plane - 1, n == V_I32 ? INT32_MAX : INT64_MAX));
    return v_any(n, v_less(n, low | rest, v_zero()) | v_less(n, last, v_max(n, high, rest)));
}

static bool any_outside(const pooling_gradient *problem, const char *indices, tw_range positions) {
    if (positions.begin == positions.end)
        return false;
    return problem->index_dtype == TW_I32
               ? any_outside_body(TW_I32, problem->plane, indices, positions)
               : any_outside_body(TW_I64, problem->plane, indices, positions);
}

/* Takes in whole vectors of an image's positions. */
TW_INLINE void follow(tw_dtype dtype, int rank, const pooling_gauge *gauge, const char *image,
                      int64_t begin, int64_t end, extremes *seen) {
    const v_lane n = V_I32;
    vec expected[POOLING_AXES];
    for (int axis = POOLING_AXES - rank; axis < POOLING_AXES; axis++) {
        const uint64_t pace = gauge->pace[axis];
        expected[axis] = (vec)((vu32)v_iota(n) * (uint32_t)(pace >> 32) +
                               (uint32_t)(pace * (uint64_t)begin >> 32));
    }
    for (int64_t at = begin; at + v_lanes(n) <= end; at += v_lanes(n)) {
        const char *from = image + at * tw_size(dtype);
        const vec first = v_pin(v_load(from)),
                  second = dtype == TW_I32 ? first : v_pin(v_load(from + V_BYTES));
        const vec indices = dtype == TW_I32 ? first : v_unzip(n, first, second, false);
        seen->bits |= first | second;
        seen->largest = v_max(n, seen->largest, indices);
        for (int axis = POOLING_AXES - rank; axis < POOLING_AXES; axis++) {
            const vec drift = v_sub(n, (vec)((vu32)indices * gauge->scale[axis]), expected[axis]);
            seen->low[axis] = v_min(n, seen->low[axis], drift);
            seen->high[axis] = v_max(n, seen->high[axis], drift);
            expected[axis] = (vec)((vu32)expected[axis] +
                                   (uint32_t)(gauge->pace[axis] * (uint64_t)v_lanes(n) >> 32));
        }
    }
}

TW_INLINE pooling_drift drift_body(tw_dtype dtype, int rank, const pooling_gradient *problem,
                                   const pooling_gauge *gauge, const char *indices,
                                   tw_range blocks) {
    const v_lane n = V_I32;
    const int64_t positions = problem->positions, each = tw_ceil_div(positions, POOLING_BLOCK);
    const vec top = v_splat_bits(n, INT32_MAX);
    extremes seen = {{top, top, top}, {~top, ~top, ~top}};
    int64_t image = blocks.begin / each, begin = blocks.begin % each * POOLING_BLOCK;
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        const char *from = indices + image * positions * tw_size(dtype);
        const int64_t end = tw_min(begin + POOLING_BLOCK, positions);
        follow(dtype, rank, gauge, from, begin, end, &seen);
        if (end % v_lanes(n)) /* seeing some positions twice does no harm */
            follow(dtype, rank, gauge, from, end - v_lanes(n), end, &seen);
        image += end == positions;
        begin = end == positions ? 0 : end;
    }
    const vec too_high = seen.bits & v_splat_bits(v_lane_of(dtype), INT32_MIN);
    pooling_drift drift = {
        .outside = v_any(n, ~v_equal(n, too_high, v_zero()) |
                                ~v_less(n, seen.largest, v_splat_bits(n, problem->plane)))};
    for (int axis = POOLING_AXES - rank; axis < POOLING_AXES; axis++) {

        drift.low[axis] = ~((vi32)v_max_across(n, ~seen.low[axis]))[0];
        drift.high[axis] = ((vi32)v_max_across(n, seen.high[axis]))[0];
    }
    return drift;
}

static pooling_drift drift(const pooling_gradient *problem, const pooling_gauge *gauge,
                           const char *indices, tw_range blocks) {
    if (problem->index_dtype == TW_I32)
        return problem->rank == 2 ? drift_body(TW_I32, 2, problem, gauge, indices, blocks)
                                  : drift_body(TW_I32, 3, problem, gauge, indices, blocks);
    return problem->rank == 2 ? drift_body(TW_I64, 2, problem, gauge, indices, blocks)
                              : drift_body(TW_I64, 3, problem, gauge, indices, blocks);
}

const pooling_survey_kernels V_SYMBOL(tw_pooling_survey_kernels) = {any_outside, drift};
