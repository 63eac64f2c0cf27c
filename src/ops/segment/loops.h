/* The loops that put rows into a table, written once for every reduction. `kind` is a constant. */
#ifndef TW_OPS_SEGMENT_LOOPS_H
#define TW_OPS_SEGMENT_LOOPS_H

#include "ops/segment/kernels.h"
#include "simd/convert.h"
#include "simd/even.h"
#include "simd/pin.h"

/* Narrow rows are taken from this many places of a tile in turn. Neighbours often share a slot, and
 * an update that waits for the store before it takes ten times as long. */
enum { STREAMS = 4 };

/* Wide rows that share a slot are combined this many at a time, before they meet the table. */
enum { BATCH = 4 };

/* How far ahead of a wide row to prefetch. */
#define PREFETCH_BYTES (4 * TW_KIB)

typedef struct {
    segment_op op;
    v_lane t;
    tw_dtype dtype; /* of wide rows, unless they become keys */
    bool stepped;   /* they have every second element in memory */
} segment_kind;

typedef struct {
    vec magnitude, flip, bias, nan;
} vector_code;

TW_INLINE vector_code spread_code(v_lane t, const segment_code *code) {
    return (vector_code){v_splat_bits(t, code->magnitude), v_splat_bits(t, code->flip),
                         v_splat_bits(t, code->bias), v_splat_bits(t, code->nan)};
}

TW_INLINE vec to_keys(v_lane t, const vector_code *code, vec bits) {
    bits = v_pin(bits);
    return v_sub(t, bits ^ (v_sign_fill(t, bits) & code->magnitude) ^ code->flip, code->bias);
}

TW_INLINE bool carries(segment_kind kind) {
    return kind.op == SEGMENT_ADD && v_is_float(kind.t);
}

TW_INLINE vec combine(segment_kind kind, vec a, vec b) {
    return kind.op == SEGMENT_KEYS  ? v_max(kind.t, a, b)
           : kind.op == SEGMENT_ADD ? v_add(kind.t, a, b)
                                    : v_mul(kind.t, a, b);
}

TW_INLINE int64_t load_integer(v_lane t, const char *p) {
    return t == V_I16   ? *(const int16_t *)p
           : t == V_I32 ? *(const int32_t *)p
                        : *(const int64_t *)p;
}

TW_INLINE void store_integer(v_lane t, char *p, int64_t value) {
    memcpy(p, &value, (size_t)v_size(t));
}

TW_INLINE void update_one(segment_kind kind, char *slot, const char *row, bool crowded) {
    const bool add = kind.op == SEGMENT_ADD;
    if (kind.t == V_F32) {
        const float a = *(float *)slot, b = *(const float *)row;
        *(float *)slot = add ? a + b : a * b;
    } else if (kind.t == V_F64) {
        const double a = *(double *)slot, b = *(const double *)row;
        *(double *)slot = add ? a + b : a * b;
    } else {
        const int64_t a = load_integer(kind.t, slot), b = load_integer(kind.t, row);
        const uint64_t wrapped = add ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b;
        if (!crowded || __builtin_expect(b > a, 0))
            store_integer(kind.t, slot, kind.op == SEGMENT_KEYS ? tw_max(a, b) : (int64_t)wrapped);
    }
}

/* Combines the lanes in `used`. The others may be a neighbour's, and stay as they are. */
TW_INLINE void update(segment_kind kind, int span, char *slot, const char *row, vmask used,
                      bool crowded) {
    if (span == v_size(kind.t)) {
        if (span >= 4 && !crowded && !v_is_float(kind.t) && kind.op != SEGMENT_MULTIPLY)
            v_store_low(slot, combine(kind, v_load_low(slot, span), v_load_low(row, span)), span);
        else
            update_one(kind, slot, row, crowded);
        return;
    }
    const vec before = v_load_low(slot, span), given = v_load_low(row, span);
    if (!crowded || __builtin_expect(v_any(kind.t, v_less(kind.t, before, given) & used), 0))
        v_store_low(slot, v_select(kind.t, used, combine(kind, before, given), before), span);
}

/* `to` may be `values`. */
TW_INLINE void combine_arrays(segment_kind kind, char *to, const char *values, const char *later,
                              int64_t bytes) {
    int64_t at = 0;
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(to + at, combine(kind, v_load(values + at), v_load(later + at)));
    if (at < bytes)
        v_store_part(to + at,
                     combine(kind, v_load_part(values + at, bytes - at),
                             v_load_part(later + at, bytes - at)),
                     bytes - at);
}

/* Reduces a tile's packed rows to the first in its buffer, by halves. */
TW_INLINE void fold(segment_kind kind, const segment_tile *tile, int64_t row_bytes) {
    const char *rows = tile->packed;
    for (int64_t count = tile->count; count > 1; count -= count / 2, rows = tile->buffer) {
        const int64_t bytes = count / 2 * row_bytes;
        if (count % 2 && rows != tile->buffer)
            v_store(tile->buffer + bytes, v_load(rows + bytes));
        combine_arrays(kind, tile->buffer, rows, rows + count * row_bytes - bytes, bytes);
    }
}

/* Knuth's two-sum, of a slot's values and its carry. The first carry has nothing to add to. */
TW_INLINE void carry_body(v_lane t, char *values, char *carry, int64_t bytes, bool first) {
    for (int64_t at = 0; at < bytes; at += V_BYTES) {
        const int64_t part = tw_min(bytes - at, V_BYTES);
        const vec a = first ? v_zero() : v_load_part(carry + at, part);
        const vec b = v_load_part(values + at, part), sum = v_add(t, a, b), got = v_sub(t, sum, a);
        const vec error = v_add(t, v_sub(t, a, v_sub(t, sum, got)), v_sub(t, b, got));
        v_store_part(carry + at, sum, part);
        v_store_part(values + at, v_select(t, v_is_nan(t, error), v_zero(), error), part);
    }
}

static __attribute__((noinline, unused)) void carry(v_lane t, char *values, char *extras,
                                                    int64_t bytes, bool first) {
    if (t == V_F32)
        carry_body(V_F32, values, extras, bytes, first);
    else
        carry_body(V_F64, values, extras, bytes, first);
}

/* Counts `rows` more for a slot of a float sum. Returns whether its values moved to the carry. */
TW_INLINE bool count_rows(segment_kind kind, const segment_table *table, int64_t slot,
                          int64_t pitch, int64_t bytes, uint32_t rows) {
    const uint32_t after = table->counts[slot] += rows, chain = 1U << SEGMENT_CHAIN_BITS;
    if (__builtin_expect((after & (chain - 1)) >= rows, 1))
        return false;
    carry(kind.t, table->values + slot * pitch, table->extras + slot * pitch, bytes,
          after - rows < chain);
    return true;
}

TW_INLINE bool narrow_rows(segment_kind kind, int span, bool crowded, const segment_format *format,
                           const segment_table *given, const segment_tile *tile) {
    const segment_table table = *given;
    const bool single = span == v_size(kind.t);
    const int64_t bytes = single ? span : tile->width * v_size(kind.t);
    const int64_t pitch = single ? span : format->pitch;
    const vmask used = v_first(kind.t, tile->width);
    const uint32_t *slots = tile->slots;
    const char *rows = tile->packed, *upcoming = tile->upcoming;
    int64_t count = tile->count;
    uint32_t weight = 1;
    bool carried = false;
    if (tile->slot_range == 0 && count > 1) {
        fold(kind, tile, bytes);
        rows = tile->buffer;
        weight = (uint32_t)count;
        count = 1;
    }
    const int64_t length = count / STREAMS;
    for (int64_t i = 0; i < length; i++, upcoming += STREAMS * bytes) {
#pragma GCC unroll 4
        for (int64_t stream = 0; stream < STREAMS; stream++) {
            const int64_t row = stream * length + i, slot = slots[row];
            if (stream * span % TW_LINE == 0)
                __builtin_prefetch(upcoming + stream * span);
            update(kind, span, table.values + slot * pitch, rows + row * bytes, used, crowded);
            if (carries(kind))
                carried |= count_rows(kind, &table, slot, pitch, bytes, 1);
        }
    }
    for (int64_t row = length * STREAMS; row < count; row++) {
        update(kind, span, table.values + slots[row] * pitch, rows + row * bytes, used, crowded);
        if (carries(kind))
            carried |= count_rows(kind, &table, slots[row], pitch, bytes, weight);
    }
    for (int64_t row = 0; !carries(kind) && table.counts && row < count; row++)
        table.counts[slots[row]] = 1;
    return carried;
}

/* The spans that narrow rows have, from one element up to half a vector, or 16 bytes. */
TW_INLINE bool narrow(segment_kind kind, bool crowded, const segment_format *format,
                      const segment_table *table, const segment_tile *tile) {
    if (format->span == v_size(kind.t))
        return narrow_rows(kind, v_size(kind.t), crowded, format, table, tile);
    if (format->span == 8 && v_size(kind.t) < 8)
        return narrow_rows(kind, 8, crowded, format, table, tile);
    if (format->span == 16 && V_BYTES > 32)
        return narrow_rows(kind, 16, crowded, format, table, tile);
    return narrow_rows(kind, V_BYTES > 32 ? 32 : 16, crowded, format, table, tile);
}

TW_INLINE int64_t element_size(segment_kind kind) {
    return kind.op == SEGMENT_KEYS ? v_size(kind.t) : tw_size(kind.dtype);
}

/* Every second element. The gap after a row's last may not be there to read, and that vector is the
 * one whose count is no constant. */
TW_INLINE vec read_stepped(const char *from, int64_t count, int64_t size) {
    const int64_t bytes = (2 * count - !__builtin_constant_p(count)) * size;
    const vec low = v_load_some(from, tw_min(bytes, V_BYTES));
    const vec high = v_load_some(from + tw_min(bytes, V_BYTES), tw_max(bytes - V_BYTES, 0));
    return v_even_lanes(v_integer_lane(size), low, high);
}

/* `count` elements of a wide row, as the table holds them. */
TW_INLINE vec read_wide(segment_kind kind, const vector_code *code, const char *row, int64_t column,
                        int64_t count) {
    const int64_t size = element_size(kind);
    if (kind.stepped) {
        const vec stored = read_stepped(row + 2 * column * size, count, size);
        return kind.op == SEGMENT_KEYS ? to_keys(kind.t, code, stored)
                                       : v_decode(kind.dtype, stored);
    }
    return kind.op == SEGMENT_KEYS
               ? to_keys(kind.t, code, v_load_some(row + column * size, count * size))
               : v_read(kind.dtype, row + column * size, count);
}

/* What stays the same for all of a tile's wide rows. */
typedef struct {
    vector_code code;
    vec identity;
    vmask tail_lanes;
    int64_t whole, tail; /* the columns in whole vectors, and the rest */
    int64_t last_byte, ahead;
} wide_shape;

/* How many rows ahead to prefetch. */
TW_INLINE int64_t rows_ahead(const segment_format *format, const segment_tile *tile) {
    return tw_clamp(PREFETCH_BYTES / (tile->width * tw_size(format->dtype)), 1,
                    SEGMENT_LOOKAHEAD - BATCH);
}

TW_INLINE vec read_batch(segment_kind kind, int batch, const wide_shape *shape,
                         const char *const *rows, const char *const *later, int64_t column,
                         int64_t count) {
    vec given[BATCH];
#pragma GCC unroll 4
    for (int i = 0; i < batch; i++) {
        const char *wanted = later[i] + (column << kind.stepped) * element_size(kind);
        __builtin_prefetch(wanted);
        if (kind.stepped)
            __builtin_prefetch(wanted + V_BYTES);
        given[i] = read_wide(kind, &shape->code, rows[i], column, count);
    }
    return batch == 1 ? given[0]
                      : combine(kind, combine(kind, given[0], given[1]),
                                combine(kind, given[2], given[3]));
}

/* Combines one row, or a batch, into a slot. A `fresh` slot has no values yet. */
TW_INLINE void wide_rows(segment_kind kind, int batch, bool fresh, const wide_shape *shape,
                         const char *const *places, char *slot) {
    const int64_t lanes = v_lanes(kind.t), ahead = tw_max(shape->ahead, batch);
    const char *rows[BATCH], *later[BATCH];
#pragma GCC unroll 4
    for (int i = 0; i < batch; i++) {
        rows[i] = places[i];
        later[i] = places[i + ahead];
        __builtin_prefetch(later[i] + shape->last_byte);
    }
    for (int64_t column = 0; column < shape->whole; column += lanes, slot += V_BYTES)
        v_store(slot, combine(kind, fresh ? shape->identity : v_load(slot),
                              read_batch(kind, batch, shape, rows, later, column, lanes)));
    const vec before = fresh ? shape->identity : v_pin(v_load(slot));
    const vec tail = read_batch(kind, batch, shape, rows, later, shape->whole, shape->tail);
    v_store(slot, v_select(kind.t, shape->tail_lanes, combine(kind, before, tail), before));
}

TW_INLINE bool wide_step(segment_kind kind, int batch, const wide_shape *shape,
                         const segment_table *table, const char *const *places, int64_t slot,
                         int64_t pitch) {
    if (batch == 1 && table->lazy && !table->counts[slot])
        wide_rows(kind, 1, true, shape, places, table->values + slot * pitch);
    else
        wide_rows(kind, batch, false, shape, places, table->values + slot * pitch);
    if (carries(kind))
        return count_rows(kind, table, slot, pitch, (shape->whole + shape->tail) * v_size(kind.t),
                          (uint32_t)batch);
    if (table->counts)
        table->counts[slot] = 1;
    return false;
}

/* With a constant count of `vectors` in a slot, the table is not lazy, and the loop over a row
 * unrolls: such rows would otherwise spend most of their time on branches. */
TW_INLINE bool wide_tile(segment_kind kind, int vectors, const segment_format *format,
                         const segment_table *given, const segment_tile *tile) {
    const segment_table table = {given->values, given->extras,
                                 !vectors || carries(kind) ? given->counts : NULL,
                                 !vectors && given->lazy};
    const int64_t count = tile->count, pitch = format->pitch, lanes = v_lanes(kind.t);
    const int64_t whole = vectors ? (vectors - 1) * lanes : (tile->width - 1) / lanes * lanes;
    const int64_t tail = tile->width - whole;
    const wide_shape shape = {spread_code(kind.t, &format->code),
                              v_splat_bits(V_I64, (int64_t)format->identity),
                              v_first(kind.t, tail),
                              whole,
                              tail,
                              (tile->width << kind.stepped) * element_size(kind) - 1,
                              rows_ahead(format, tile)};
    const uint32_t *slots = tile->slots;
    const char *const *places = tile->places;
    const bool runs = tile->runs;
    bool carried = false;
    for (int64_t i = 0; runs && i < count;) {
        const uint32_t slot = slots[i];
        const bool batched = i + BATCH <= count && slots[i + BATCH - 1] == slot &&
                             (!table.lazy || table.counts[slot]);
        carried |= batched ? wide_step(kind, BATCH, &shape, &table, places + i, slot, pitch)
                           : wide_step(kind, 1, &shape, &table, places + i, slot, pitch);
        i += batched ? BATCH : 1;
    }
    for (int64_t i = 0; !runs && i < count; i++)
        carried |= wide_step(kind, 1, &shape, &table, places + i, slots[i], pitch);
    for (int64_t i = 0; !table.counts && given->counts && i < count; i++)
        given->counts[slots[i]] = 1;
    return carried;
}

/* The portable kernels trade the unrolled forms for a shorter build. */
TW_INLINE bool wide(segment_kind kind, const segment_format *format, const segment_table *table,
                    const segment_tile *tile) {
    if (format->stepped)
        return wide_tile((segment_kind){kind.op, kind.t, kind.dtype, true}, 0, format, table, tile);
    switch (table->lazy || !V_HAS_FMA ? 0 : tw_ceil_div(tile->width, v_lanes(kind.t))) {
    case 1: return wide_tile(kind, 1, format, table, tile);
    case 2: return wide_tile(kind, 2, format, table, tile);
    case 3: return wide_tile(kind, 3, format, table, tile);
    case 4: return wide_tile(kind, 4, format, table, tile);
    default: return wide_tile(kind, 0, format, table, tile);
    }
}

#endif
