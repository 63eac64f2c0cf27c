/* sum and cumsum. A scan starts each line from the carry in ROWS_OTHER. */
#include "ops/rows/walk.h"

enum { SUM = 0 | SETS_TOTAL | PREFETCHES, SCAN = 1 | SETS_TOTAL | PREFETCHES };

TW_INLINE sums formula(place at, sums so_far) {
    const v_lane t = lane_for(at.dtype);
    const vec before = so_far.total;
    so_far.total = v_add(t, before, get(at, ROWS_X));
    if (at.pass == SCAN)
        put(at, ROWS_OUT,
            v_add(t, v_add(t, at.other, at.total), at.tile->exclusive ? before : so_far.total));
    return so_far;
}

/* Scans one vector on from `carry`, and returns its sum in every lane. */
TW_INLINE vec scan_vector(place at, bool reverse, int64_t column, int64_t count, vec carry) {
    const v_lane t = lane_for(at.dtype);
    at = moved_to(at, column, count);
    const vec scanned = v_scan(t, get(at, ROWS_X), reverse);
    put(at, ROWS_OUT,
        v_add(t, carry,
              at.tile->exclusive ? v_shift_lanes(t, scanned, reverse ? -1 : 1) : scanned));
    return v_spread(t, scanned, reverse ? 0 : v_lanes(t) - 1);
}

/* Only the additions to `recent` wait for each other, and that chain is kept short. */
TW_INLINE void scan_along(place at, bool reverse) {
    const v_lane t = lane_for(at.dtype);
    const int64_t lanes = v_lanes(t), length = at.tile->length;
    for (at.row = 0; at.row < at.tile->lines; at.row++) {
        vec carry = read_one(t, at.tile->statistics[ROWS_OTHER], at.row);
        int64_t i = 0;
        while (i + lanes <= length) {
            vec recent = v_zero();
            for (const int64_t end = tw_min(length, i + CHAIN_TERMS * lanes); i + lanes <= end;
                 i += lanes)
                recent = v_add(t, recent,
                               scan_vector(at, reverse, reverse ? length - lanes - i : i, lanes,
                                           v_add(t, carry, recent)));
            carry = v_add(t, carry, recent);
        }
        if (i < length)
            scan_vector(at, reverse, reverse ? 0 : i, length - i, carry);
    }
}

TW_INLINE void pass_as(int pass, tw_dtype dtype, const rows_tile *tile) {
    const place at = {.pass = pass, .dtype = dtype, .across = true, .tile = tile};
    if (!reads(dtype))
        return;
    if (pass == SUM)
        walk_as(SUM, dtype, tile);
    else if (tile->across)
        walk_across(at);
    else if (tile->reverse)
        scan_along(at, true);
    else
        scan_along(at, false);
}

/* Across lines, a reverse scan is a forward one from the last row. */
TW_INLINE void run_pass(int pass, const rows_tile *given) {
    rows_tile tile = *given;
    if (tile.across && tile.reverse) {
        tile.data[ROWS_X] += (tile.length - 1) * tile.pitch[ROWS_X];
        tile.data[ROWS_OUT] += (tile.length - 1) * tile.pitch[ROWS_OUT];
        tile.pitch[ROWS_X] = -tile.pitch[ROWS_X];
        tile.pitch[ROWS_OUT] = -tile.pitch[ROWS_OUT];
    }
    switch (tile.dtype) {
    case TW_F32: pass_as(pass, TW_F32, &tile); break;
    case TW_F16: pass_as(pass, TW_F16, &tile); break;
    case TW_BF16: pass_as(pass, TW_BF16, &tile); break;
    case TW_F64: pass_as(pass, TW_F64, &tile); break;
    case TW_I32: pass_as(pass, TW_I32, &tile); break;
    default: pass_as(pass, TW_I64, &tile);
    }
}

static void reduce(const rows_tile *tile) {
    run_pass(SUM, tile);
}

/* Across lines, the scan's own totals are those of the sum, bit for bit. */
static void scan(const rows_tile *tile) {
    if (tile->continued && !tile->across)
        reduce(tile);
    run_pass(SCAN, tile);
}

TW_INLINE void add_as(v_lane t, char *to, const char *from, int64_t count) {
    for (int64_t i = 0; i < count; i += v_lanes(t))
        write_upto(t, to, i, count,
                   v_add(t, read_upto(t, to, i, count), read_upto(t, from, i, count)));
}

void V_SYMBOL(tw_rows_add)(tw_dtype wide, char *to, const char *from, int64_t count) {
    switch (wide) {
    case TW_F32: add_as(V_F32, to, from, count); break;
    case TW_F64: add_as(V_F64, to, from, count); break;
    default: add_as(V_I64, to, from, count);
    }
}

const rows_formulas V_SYMBOL(tw_rows_sum) = {reduce, V_SYMBOL(tw_rows_add), NULL, NULL};
const rows_formulas V_SYMBOL(tw_rows_scan) = {reduce, V_SYMBOL(tw_rows_add), NULL, scan};
