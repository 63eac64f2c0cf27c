/* The check on the samples, which comes before anything is written. */
#include "ops/pooling/forward.h"
#include "simd/convert.h"

TW_INLINE bool in_range_body(tw_dtype dtype, const char *samples, int64_t count) {
    const v_lane t = v_lane_of(dtype);
    vmask inside = v_first(t, v_lanes(t));
    for (int64_t i = 0; i < count; i += v_lanes(t)) {
        const vec u = v_read(dtype, samples + i * tw_size(dtype), tw_min(v_lanes(t), count - i));
        inside &= v_less_equal(t, v_zero(), u) & v_less_equal(t, u, v_splat(t, 1));
    }
    return !v_any(t, ~inside);
}

static bool in_range(tw_dtype dtype, const char *samples, int64_t count) {
    switch (dtype) {
    case TW_F32: return in_range_body(TW_F32, samples, count);
    case TW_F16: return in_range_body(TW_F16, samples, count);
    case TW_BF16: return in_range_body(TW_BF16, samples, count);
    default: return in_range_body(TW_F64, samples, count);
    }
}

const pooling_sample_kernels V_SYMBOL(tw_pooling_sample_kernels) = {in_range};
