/* softmax, log_softmax and their gradients. A line's statistics are its maximum m and the sum of
 * e^(x - m), which is at least 1 and so never leaves the range. */
#include "ops/rows/walk.h"
#include "simd/math.h"

enum {
    MAXIMUM = 0 | SETS_OTHER | SETS_MAX,
    EXPONENTIALS = 1 | SETS_TOTAL | PREFETCHES,
    FROM_KEPT = 2,
    FROM_INPUT = 3 | PREFETCHES,
    LOGARITHMS = 4,
    GRAD_DOT = 5 | SETS_TOTAL,
    GRAD = 6 | PREFETCHES,
    LOG_GRAD_SUM = 7 | SETS_TOTAL,
    LOG_GRAD = 8 | PREFETCHES
};

TW_INLINE vec exponential(place at) {
    const v_lane t = lane_for(at.dtype);
    return v_exp_nonpositive(t, v_sub(t, get(at, ROWS_X), at.other));
}

TW_INLINE sums formula(place at, sums so_far) {
    const v_lane t = lane_for(at.dtype);
    switch (at.pass) {
    case MAXIMUM: /* This passes over a NaN, which then spoils the sum. */
        so_far.other = v_max(t, get(at, ROWS_X), so_far.other);
        break;
    case EXPONENTIALS: {
        const vec power = exponential(at);
        if (at.tile->data[ROWS_KEPT])
            put(at, ROWS_KEPT, power);
        so_far.total = v_add(t, so_far.total, power);
        break;
    }
    case FROM_KEPT: put(at, ROWS_OUT, v_mul(t, get(at, ROWS_KEPT), at.total)); break;
    case FROM_INPUT: put(at, ROWS_OUT, v_mul(t, exponential(at), at.total)); break;
    case LOGARITHMS:
        put(at, ROWS_OUT, v_sub(t, v_sub(t, get(at, ROWS_X), at.other), at.total));
        break;
    case GRAD_DOT:
        so_far.total = v_fma(t, get(at, ROWS_GRAD), get(at, ROWS_X), so_far.total);
        break;
    case GRAD:
        put(at, ROWS_OUT, v_mul(t, get(at, ROWS_X), v_sub(t, get(at, ROWS_GRAD), at.total)));
        break;
    case LOG_GRAD_SUM: so_far.total = v_add(t, so_far.total, get(at, ROWS_GRAD)); break;
    default:
        put(at, ROWS_OUT,
            v_fma(t, v_exp(t, get(at, ROWS_X)), at.total ^ v_splat(t, -0.0), get(at, ROWS_GRAD)));
    }
    return so_far;
}

static void reduce(const rows_tile *tile) {
    walk(MAXIMUM, tile);
    walk(EXPONENTIALS, tile);
}

TW_INLINE void merge_as(v_lane t, char *mine, const char *later, int64_t lines) {
    const int64_t maxima = lines * v_size(t);
    for (int64_t i = 0; i < lines; i += v_lanes(t)) {
        const vec a = read_upto(t, mine + maxima, i, lines);
        const vec b = read_upto(t, later + maxima, i, lines), most = v_max(t, a, b);
        const vec first =
            v_mul(t, read_upto(t, mine, i, lines), v_exp_nonpositive(t, v_sub(t, a, most)));
        write_upto(t, mine, i, lines,
                   v_fma(t, read_upto(t, later, i, lines), v_exp_nonpositive(t, v_sub(t, b, most)),
                         first));
        write_upto(t, mine + maxima, i, lines, most);
    }
}

static void merge(tw_dtype wide, char *statistics, const char *later, int64_t lines) {
    if (wide == TW_F32)
        merge_as(V_F32, statistics, later, lines);
    else
        merge_as(V_F64, statistics, later, lines);
}

TW_INLINE void finish_as(v_lane t, bool logarithm, char *totals, int64_t lines) {
    for (int64_t i = 0; i < lines; i += v_lanes(t)) {
        const vec total = read_upto(t, totals, i, lines);
        write_upto(t, totals, i, lines,
                   logarithm ? v_log(t, total) : v_div(t, v_splat(t, 1), total));
    }
}

TW_INLINE bool finish(bool logarithm, const rows_tile *tile) {
    if (tile->dtype == TW_F64)
        finish_as(V_F64, logarithm, tile->statistics[ROWS_TOTAL], tile->lines);
    else
        finish_as(V_F32, logarithm, tile->statistics[ROWS_TOTAL], tile->lines);
    return true;
}

static bool invert(const rows_tile *tile, int64_t length, double eps) {
    (void)length, (void)eps;
    return finish(false, tile);
}

static bool take_logarithm(const rows_tile *tile, int64_t length, double eps) {
    (void)length, (void)eps;
    return finish(true, tile);
}

static void map(const rows_tile *tile) {
    if (tile->data[ROWS_KEPT])
        walk(FROM_KEPT, tile);
    else
        walk(FROM_INPUT, tile);
}

static void map_log(const rows_tile *tile) {
    walk(LOGARITHMS, tile);
}

static void reduce_grad(const rows_tile *tile) {
    walk(GRAD_DOT, tile);
}

static void map_grad(const rows_tile *tile) {
    walk(GRAD, tile);
}

static void reduce_log_grad(const rows_tile *tile) {
    walk(LOG_GRAD_SUM, tile);
}

static void map_log_grad(const rows_tile *tile) {
    walk(LOG_GRAD, tile);
}

const rows_formulas V_SYMBOL(tw_rows_softmax) = {reduce, merge, invert, map};
const rows_formulas V_SYMBOL(tw_rows_log_softmax) = {reduce, merge, take_logarithm, map_log};
const rows_formulas V_SYMBOL(tw_rows_softmax_backward) = {reduce_grad, V_SYMBOL(tw_rows_add), NULL,
                                                          map_grad};
const rows_formulas V_SYMBOL(tw_rows_log_softmax_backward) = {
    reduce_log_grad, V_SYMBOL(tw_rows_add), NULL, map_log_grad};
