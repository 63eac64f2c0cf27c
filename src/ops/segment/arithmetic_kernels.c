/* Sums, means and products. */
#include "ops/segment/loops.h"

TW_INLINE segment_kind kind_of(segment_op op, tw_dtype dtype) {
    return (segment_kind){op, v_lane_of(dtype), dtype};
}

/* Narrow rows come converted, so 16-bit types share f32's loops. */
TW_INLINE bool accumulate_with(segment_op op, const segment_format *format,
                               const segment_table *table, const segment_tile *tile) {
    if (format->span)
        switch (format->dtype) {
        case TW_F64: return narrow(kind_of(op, TW_F64), false, format, table, tile);
        case TW_I32: return narrow(kind_of(op, TW_I32), false, format, table, tile);
        case TW_I64: return narrow(kind_of(op, TW_I64), false, format, table, tile);
        default: return narrow(kind_of(op, TW_F32), false, format, table, tile);
        }
    switch (format->dtype) {
    case TW_F32: return wide(kind_of(op, TW_F32), format, table, tile);
    case TW_F16: return wide(kind_of(op, TW_F16), format, table, tile);
    case TW_BF16: return wide(kind_of(op, TW_BF16), format, table, tile);
    case TW_F64: return wide(kind_of(op, TW_F64), format, table, tile);
    case TW_I32: return wide(kind_of(op, TW_I32), format, table, tile);
    default: return wide(kind_of(op, TW_I64), format, table, tile);
    }
}

static bool accumulate(const segment_format *format, const segment_table *table,
                       const segment_tile *tile) {
    return format->op == SEGMENT_ADD ? accumulate_with(SEGMENT_ADD, format, table, tile)
                                     : accumulate_with(SEGMENT_MULTIPLY, format, table, tile);
}

TW_INLINE void combine_with(segment_op op, tw_dtype dtype, char *values, const char *later,
                            int64_t bytes) {
    switch (dtype) {
    case TW_F64: combine_arrays(kind_of(op, TW_F64), values, values, later, bytes); break;
    case TW_I32: combine_arrays(kind_of(op, TW_I32), values, values, later, bytes); break;
    case TW_I64: combine_arrays(kind_of(op, TW_I64), values, values, later, bytes); break;
    default: combine_arrays(kind_of(op, TW_F32), values, values, later, bytes);
    }
}

static void combine_into(const segment_format *format, char *values, const char *later,
                         int64_t bytes) {
    if (format->op == SEGMENT_ADD)
        combine_with(SEGMENT_ADD, format->dtype, values, later, bytes);
    else
        combine_with(SEGMENT_MULTIPLY, format->dtype, values, later, bytes);
}

static void merge(const segment_format *format, const segment_table *table,
                  const segment_table *later, int64_t slots) {
    combine_into(format, table->values, later->values, slots * format->pitch);
}

static void settle(const segment_format *format, const segment_table *table, int64_t slots,
                   int64_t width) {
    const vec chain = v_splat_bits(V_I32, -(1 << SEGMENT_CHAIN_BITS));
    for (int64_t first = 0; first < slots; first += v_lanes(V_I32)) {
        const vec counts =
            v_read(TW_I32, table->counts + first, tw_min(v_lanes(V_I32), slots - first));
        for (uint32_t carrying = v_mask_bits(V_I32, ~v_equal(V_I32, counts & chain, v_zero()));
             carrying; carrying &= carrying - 1) {
            const int64_t at = (first + __builtin_ctz(carrying)) * format->pitch;
            combine_into(format, table->values + at, table->extras + at, width * format->size);
        }
    }
}

TW_INLINE void average_body(tw_dtype dtype, segment_table table, int64_t pitch, int64_t slots,
                            int64_t width) {
    const v_lane t = v_lane_of(dtype);
    for (int64_t slot = 0; pitch == v_size(t) && slot < slots; slot++) {
        const uint32_t count = table.counts[slot] + !table.counts[slot];
        if (t == V_F32)
            ((float *)table.values)[slot] /= (float)count;
        else
            ((double *)table.values)[slot] /= count;
    }
    for (int64_t slot = 0; pitch > v_size(t) && slot < slots; slot++) {
        if (table.counts[slot] <= 1)
            continue;
        const vec count = v_splat(t, table.counts[slot]);
        for (int64_t column = 0; column < width; column += v_lanes(t)) {
            char *at = table.values + slot * pitch + column * v_size(t);
            const int64_t lanes = tw_min(v_lanes(t), width - column);
            v_write(dtype, at, v_div(t, v_read(dtype, at, lanes), count), lanes);
        }
    }
}

static void average(const segment_format *format, const segment_table *table, int64_t slots,
                    int64_t width) {
    if (format->size == 4)
        average_body(TW_F32, *table, format->pitch, slots, width);
    else
        average_body(TW_F64, *table, format->pitch, slots, width);
}

const segment_arithmetic_kernels V_SYMBOL(tw_segment_arithmetic_kernels) = {
    {accumulate, merge}, settle, average};
