/* Turns a formula on vectors into a kernel on tiles: types, splats, tails and stores are here.
 *
 * A step takes two vectors of lanes from each operand. For bf16 and 8-bit types those are the even
 * and the odd elements of one stored vector, which part and join without a shuffle. */
#ifndef TW_OPS_ELEMENTWISE_FORMULA_H
#define TW_OPS_ELEMENTWISE_FORMULA_H

#include "ops/elementwise/kernels.h"
#include "simd/convert.h"
#include "simd/pin.h"

/* A file that is compiled for each architecture may hold its operator's descriptor too, under this
 * condition. It holds for the one architecture that is always built, and for the linter. */
#if defined(TW_BUILD_PORTABLE) || defined(__clang_analyzer__)
#define EW_ONCE
#endif

/* Sets out[] from in[], lane by lane. The inputs are followed by the problem's scale. A lane's
 * result must not depend on its neighbours, which change with the tiling. */
typedef void ew_lanes(v_lane t, const vec *in, vec *out);

typedef struct {
    vec half[2];
} ew_pair;

/* 8-bit integers compute in 16-bit lanes. */
TW_INLINE v_lane ew_lane(tw_dtype dtype) {
    return tw_size(dtype) == 1 ? V_I16 : v_lane_of(dtype);
}

TW_INLINE int64_t ew_step_bytes(tw_dtype dtype) {
    return tw_size(dtype) < 4 ? V_BYTES : 2 * V_BYTES;
}

TW_INLINE ew_pair ew_load(tw_dtype dtype, const char *p, int64_t bytes, bool whole) {
    if (tw_size(dtype) >= 4 && whole)
        return (ew_pair){{v_pin(v_load(p)), v_pin(v_load(p + V_BYTES))}};
    if (tw_size(dtype) >= 4) {
        const int64_t first = tw_min(bytes, V_BYTES);
        return (ew_pair){{v_load_bytes(p, first), v_load_bytes(p + first, bytes - first)}};
    }
    if (dtype == TW_F16 && whole)
        return (ew_pair){{v_widen_f16(v_load_low(p, V_BYTES / 2)),
                          v_widen_f16(v_load_low(p + V_BYTES / 2, V_BYTES / 2))}};
    const vec a = whole ? v_pin(v_load(p)) : v_load_bytes(p, bytes);
    switch (dtype) {
    case TW_F16: return (ew_pair){{v_widen_f16(a), v_widen_f16(v_high_half(a))}};
    case TW_BF16: return (ew_pair){{(vec)((vu32)a << 16), (vec)((vu32)a & 0xffff0000)}};
    case TW_I8: return (ew_pair){{(vec)((vi16)((vu16)a << 8) >> 8), (vec)((vi16)a >> 8)}};
    default: return (ew_pair){{(vec)((vu16)a & 0xff), (vec)((vu16)a >> 8)}};
    }
}

/* A plain NaN needs no care in this rounding, since its low half is zero. */
TW_INLINE vec ew_join_bf16(ew_pair pair, bool rounds) {
    vu32 even = (vu32)pair.half[0], odd = (vu32)pair.half[1];
    if (rounds) {
        even += 0x7fff + (even >> 16 & 1);
        odd += 0x7fff + (odd >> 16 & 1);
    }
    return (vec)(even >> 16 | (odd & 0xffff0000));
}

TW_INLINE void ew_put(char *p, vec a, int bytes, bool streams) {
    if (streams)
        v_stream_low(p, a, bytes);
    else
        v_store_low(p, a, bytes);
}

TW_INLINE void ew_store(tw_dtype dtype, char *p, ew_pair pair, int64_t bytes, bool whole,
                        bool streams, bool rounds) {
    const vec first = pair.half[0], second = pair.half[1];
    if (whole && (tw_size(dtype) >= 4 || dtype == TW_F16)) {
        const int half = (int)ew_step_bytes(dtype) / 2;
        ew_put(p, v_encode(dtype, first), half, streams);
        ew_put(p + half, v_encode(dtype, second), half, streams);
    } else if (tw_size(dtype) >= 4) {
        v_store_bytes(p, first, tw_min(bytes, V_BYTES));
        if (bytes > V_BYTES)
            v_store_bytes(p + V_BYTES, second, bytes - V_BYTES);
    } else {
        const vec a = dtype == TW_F16    ? v_join(v_narrow_f16(first), v_narrow_f16(second))
                      : dtype == TW_BF16 ? ew_join_bf16(pair, rounds)
                                         : (vec)(((vu16)first & 0xff) | (vu16)second << 8);
        if (whole)
            ew_put(p, a, V_BYTES, streams);
        else
            v_store_bytes(p, a, bytes);
    }
}

TW_INLINE vec ew_splat(tw_dtype dtype, const char *p) {
    if (tw_size(dtype) == 1)
        return v_splat_bits(V_I16, dtype == TW_I8 ? *(const int8_t *)p : *(const uint8_t *)p);
    return tw_size(dtype) == 8 ? v_splat_bits(V_I64, *(const int64_t *)p)
                               : v_splat_bits(V_I32, *(const int32_t *)p);
}

/* What stays in registers along a row. */
typedef struct {
    vec constants[EW_MAX_INPUTS + 1];
    ew_pair total;
    char *data[EW_MAX_OPERANDS];
    unsigned splats;
    bool streams, totals;
} ew_row;

TW_INLINE void ew_add_to_total(tw_dtype dtype, ew_row *row, ew_pair pair, int64_t bytes,
                               bool whole) {
    const v_lane t = ew_lane(dtype);
    const int64_t count = bytes / tw_size(dtype), lanes = v_lanes(t);
#pragma GCC unroll 2
    for (int h = 0; h < 2; h++) {
        const int64_t used =
            dtype == TW_BF16 ? (count + 1 - h) / 2 : tw_clamp(count - h * lanes, 0, lanes);
        const vec terms =
            whole ? pair.half[h] : v_select(t, v_first(t, used), pair.half[h], v_zero());
        row->total.half[h] = v_add(t, row->total.half[h], terms);
    }
}

TW_INLINE void ew_step(const ew_formula *formula, ew_lanes *lanes, tw_dtype dtype, ew_row *row,
                       int64_t at, int64_t bytes, bool whole) {
    const v_lane t = ew_lane(dtype);
    vec in[2][EW_MAX_INPUTS + 1], out[2][EW_MAX_OUTPUTS];
#pragma GCC unroll 6
    for (int k = 0; k <= formula->inputs; k++) {
        ew_pair pair = {{row->constants[k], row->constants[k]}};
        if (k < formula->inputs && !(row->splats >> k & 1))
            pair = ew_load(dtype, row->data[k] + at, bytes, whole);
        in[0][k] = pair.half[0];
        in[1][k] = pair.half[1];
    }
    lanes(t, in[0], out[0]);
    lanes(t, in[1], out[1]);
#pragma GCC unroll 2
    for (int k = 0; k < formula->outputs; k++) {
        ew_pair pair = {{out[0][k], out[1][k]}};
        const bool rounds = !formula->selects || row->splats;
        /* Which of two NaNs survives an operation depends on the order that the compiler gave its
         * operands, which differs between whole and partial steps. */
        if (tw_is_float(dtype) && rounds && !row->totals && !formula->plain_nans)
            pair = (ew_pair){{v_plain_nan(t, pair.half[0]), v_plain_nan(t, pair.half[1])}};
        if (row->totals)
            ew_add_to_total(dtype, row, pair, bytes, whole);
        else
            ew_store(dtype, row->data[formula->inputs + k] + at, pair, bytes, whole, row->streams,
                     rounds);
    }
}

/* The bytes to write before whole steps start. The last line of a streamed row is stored in the
 * ordinary way, and is fetched now so that it will not hold up the stores behind it. */
TW_INLINE int64_t ew_head_bytes(const char *row, int64_t bytes, bool streams) {
    if (streams && (uintptr_t)(row + bytes) % TW_LINE)
        __builtin_prefetch(row + bytes - 1, 1);
    return bytes >= EW_LONG_ROW_BYTES ? v_bytes_to_boundary(row) : 0;
}

TW_INLINE double ew_sum_of_lanes(v_lane t, vec a) {
    const vf64 wide =
        (vf64)(t == V_F64 ? a : v_add(V_F64, v_widen(t, a), v_widen(t, v_high_half(a))));
    double sum = 0;
    for (int i = 0; i < v_lanes(V_F64); i++)
        sum += wide[i];
    return sum;
}

TW_INLINE double ew_apply_as(const ew_block *block, const ew_formula *formula, ew_lanes *lanes,
                             tw_dtype dtype) {
    if (!(formula->types >> dtype & 1))
        return 0;
    const v_lane t = ew_lane(dtype);
    const int64_t bytes = block->columns * tw_size(dtype), step = ew_step_bytes(dtype);
    ew_row row = {.splats = block->splats,
                  .streams = formula->outputs == 1 && block->streams,
                  .totals = formula->totals && block->totals};
    row.constants[formula->inputs] = v_splat(t, block->scale);
    for (int64_t i = 0; i < block->rows; i++) {
#pragma GCC unroll 7
        for (int k = 0; k < EW_MAX_OPERANDS; k++) {
            if (k >= formula->inputs + formula->outputs)
                continue;
            row.data[k] = block->operands[k].data + i * block->operands[k].pitch;
            if (k < formula->inputs && row.splats >> k & 1)
                row.constants[k] = ew_splat(dtype, row.data[k]);
        }
        int64_t part =
            row.totals ? 0 : ew_head_bytes(row.data[formula->inputs], bytes, row.streams);
        for (int64_t at = 0; at < bytes; part = bytes - at) {
            if (part)
                ew_step(formula, lanes, dtype, &row, at, part, false);
            for (at += part; at + step <= bytes; at += step)
                ew_step(formula, lanes, dtype, &row, at, step, true);
        }
    }
    return row.totals ? ew_sum_of_lanes(t, v_add(t, row.total.half[0], row.total.half[1])) : 0;
}

/* The body of a kernel. `formula` is the record that the kernel belongs to. */
TW_INLINE double ew_apply(const ew_block *block, const ew_formula *formula, ew_lanes *lanes) {
    switch (block->dtype) {
    case TW_F32: return ew_apply_as(block, formula, lanes, TW_F32);
    case TW_F16: return ew_apply_as(block, formula, lanes, TW_F16);
    case TW_BF16: return ew_apply_as(block, formula, lanes, TW_BF16);
    case TW_F64: return ew_apply_as(block, formula, lanes, TW_F64);
    case TW_I8: return ew_apply_as(block, formula, lanes, TW_I8);
    case TW_U8: return ew_apply_as(block, formula, lanes, TW_U8);
    case TW_I32: return ew_apply_as(block, formula, lanes, TW_I32);
    default: return ew_apply_as(block, formula, lanes, TW_I64);
    }
}

#endif
