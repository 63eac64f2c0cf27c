/* Max and min: keys, and the loops that keep indices beside them. */
#include "ops/segment/loops.h"

TW_INLINE segment_kind keys_of(v_lane t) {
    return (segment_kind){SEGMENT_KEYS, t};
}

TW_INLINE void encode_body(v_lane t, const segment_format *format, char *to, const char *from,
                           int64_t bytes) {
    const vector_code code = spread_code(t, &format->code);
    int64_t at = 0;
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(to + at, v_min(t, to_keys(t, &code, v_load(from + at)), code.nan));
    v_store(to + at, v_min(t, to_keys(t, &code, v_load_part(from + at, bytes - at)), code.nan));
}

static void encode(const segment_format *format, char *to, const char *from, int64_t count) {
    switch (format->size) {
    case 2: encode_body(V_I16, format, to, from, count * 2); break;
    case 4: encode_body(V_I32, format, to, from, count * 4); break;
    default: encode_body(V_I64, format, to, from, count * 8);
    }
}

TW_INLINE vec from_keys(v_lane t, const vector_code *code, vec quiet_nan, vec keys) {
    const vec ordered = v_add(t, keys, code->bias) ^ code->flip;
    return v_select(t, v_less(t, keys, code->nan),
                    ordered ^ (v_sign_fill(t, ordered) & code->magnitude), quiet_nan);
}

TW_INLINE void decode_body(v_lane t, const segment_format *format, char *to, const char *from,
                           int64_t bytes, bool bypass) {
    const vector_code code = spread_code(t, &format->code);
    const vec nan = v_splat_bits(t, format->code.quiet_nan);
    int64_t at =
        bypass || bytes > 8 * (int64_t)V_BYTES ? tw_min(bytes, v_bytes_to_boundary(to)) : 0;
    if (at > 0)
        v_store_part(to, from_keys(t, &code, nan, v_load_part(from, at)), at);
    for (; bypass && at + V_BYTES <= bytes; at += V_BYTES)
        v_stream(to + at, from_keys(t, &code, nan, v_load(from + at)));
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(to + at, from_keys(t, &code, nan, v_load(from + at)));
    if (at < bytes)
        v_store_part(to + at, from_keys(t, &code, nan, v_load_part(from + at, bytes - at)),
                     bytes - at);
}

static void decode(const segment_format *format, char *to, const char *from, int64_t count,
                   bool bypass) {
    switch (format->size) {
    case 2: decode_body(V_I16, format, to, from, count * 2, bypass); break;
    case 4: decode_body(V_I32, format, to, from, count * 4, bypass); break;
    default: decode_body(V_I64, format, to, from, count * 8, bypass);
    }
}

/* Gives `row` the used lanes where its keys are higher, or all of them if it is the slot's first.
 */
TW_INLINE void update_indexed(v_lane t, int span, char *best, int64_t *indices, vec keys,
                              int64_t row, bool first, bool crowded, uint32_t used) {
    const vec before = v_load_low(best, span);
    const uint32_t won = (v_mask_bits(t, v_less(t, before, keys)) | -(uint32_t)first) & used;
    if (crowded && !won)
        return;
    v_store_low(best, v_select(t, v_mask_of_bits(t, won), keys, before), span);
    const int lanes = span / v_size(t), step = (int)tw_min(lanes, v_lanes(V_I64));
#pragma GCC unroll 4
    for (int lane = 0; lane < lanes; lane += step)
        v_store_low(indices + lane,
                    v_select(V_I64, v_mask_of_bits(V_I64, won >> lane), v_splat_bits(V_I64, row),
                             v_load_low(indices + lane, step * 8)),
                    step * 8);
}

TW_INLINE void update_one_indexed(v_lane t, char *best, int64_t *index, const char *key,
                                  int64_t row) {
    const int64_t wins = (load_integer(t, key) > load_integer(t, best)) | (*index < 0);
    *index ^= (*index ^ row) & -wins;
    update_one(keys_of(t), best, key, false);
}

TW_INLINE uint32_t first_lanes(int64_t count) {
    return (uint32_t)((UINT64_C(1) << count) - 1);
}

/* These two go in row order, so that the first of equal keys keeps its index. */
TW_INLINE void narrow_indexed(v_lane t, int span, const segment_format *format, segment_table table,
                              segment_tile tile) {
    const int64_t pitch = format->pitch / v_size(t);
    const bool crowded = format->crowded;
    for (int64_t i = 0; i < tile.count; i++) {
        const int64_t slot = tile.slots[i];
        const char *keys = tile.packed + i * tile.width * v_size(t);
        char *best = table.values + slot * pitch * v_size(t);
        int64_t *indices = (int64_t *)table.extras + slot * pitch;
        if (span == v_size(t))
            update_one_indexed(t, best, indices, keys, tile.rows[i]);
        else
            update_indexed(t, span, best, indices, v_load_low(keys, span), tile.rows[i],
                           !table.counts[slot], crowded, first_lanes(tile.width));
        table.counts[slot] = 1;
    }
}

TW_INLINE void wide_indexed(v_lane t, const segment_format *format, segment_table table,
                            segment_tile tile) {
    const vector_code code = spread_code(t, &format->code);
    const int64_t pitch = format->pitch / v_size(t), lanes = v_lanes(t);
    const int64_t ahead = rows_ahead(format, &tile);
    const bool crowded = format->crowded;
    for (int64_t i = 0; i < tile.count; i++) {
        const int64_t slot = tile.slots[i];
        const bool first = !table.counts[slot];
        for (int64_t column = 0; column < tile.width; column += lanes) {
            const int64_t count = tw_min(lanes, tile.width - column), at = slot * pitch + column;
            __builtin_prefetch(tile.places[i + ahead] + column * v_size(t));
            const vec keys = count == lanes
                                 ? read_wide(keys_of(t), &code, tile.places[i], column, lanes)
                                 : read_wide(keys_of(t), &code, tile.places[i], column, count);
            update_indexed(t, V_BYTES, table.values + at * v_size(t), (int64_t *)table.extras + at,
                           v_min(t, keys, code.nan), tile.rows[i], first, crowded,
                           first_lanes(count));
        }
        table.counts[slot] = 1;
    }
}

TW_INLINE void accumulate_body(v_lane t, const segment_format *format, const segment_table *table,
                               const segment_tile *tile) {
    if (!table->extras && !format->span)
        wide(keys_of(t), format, table, tile);
    else if (!table->extras && format->crowded)
        narrow(keys_of(t), true, format, table, tile);
    else if (!table->extras)
        narrow(keys_of(t), false, format, table, tile);
    else if (!format->span)
        wide_indexed(t, format, *table, *tile);
    else if (format->span == v_size(t))
        narrow_indexed(t, v_size(t), format, *table, *tile);
    else if (format->span <= 16)
        narrow_indexed(t, 16, format, *table, *tile);
    else
        narrow_indexed(t, V_BYTES > 32 ? 32 : 16, format, *table, *tile);
}

static bool accumulate(const segment_format *format, const segment_table *table,
                       const segment_tile *tile) {
    switch (format->size) {
    case 2: accumulate_body(V_I16, format, table, tile); break;
    case 4: accumulate_body(V_I32, format, table, tile); break;
    default: accumulate_body(V_I64, format, table, tile);
    }
    return false;
}

TW_INLINE void merge_body(v_lane t, segment_table table, segment_table later, int64_t bytes) {
    if (!table.extras)
        combine_arrays(keys_of(t), table.values, table.values, later.values, bytes);
    for (int64_t i = 0; table.extras && i < bytes / v_size(t); i++)
        update_one_indexed(t, table.values + i * v_size(t), (int64_t *)table.extras + i,
                           later.values + i * v_size(t), ((const int64_t *)later.extras)[i]);
}

static void merge(const segment_format *format, const segment_table *table,
                  const segment_table *later, int64_t slots) {
    switch (format->size) {
    case 2: merge_body(V_I16, *table, *later, slots * format->pitch); break;
    case 4: merge_body(V_I32, *table, *later, slots * format->pitch); break;
    default: merge_body(V_I64, *table, *later, slots * format->pitch);
    }
}

const segment_extreme_kernels V_SYMBOL(tw_segment_extreme_kernels) = {
    {accumulate, merge}, encode, decode};
