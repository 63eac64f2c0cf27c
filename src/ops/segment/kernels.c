#include "ops/segment/kernels.h"

#include "simd/simd.h"

/* Narrow rows are taken from this many places of a tile in turn. Neighbours often share a slot, and
 * an update that waits for the store before it takes ten times as long. */
enum { STREAMS = 8 };

/* How far ahead of a wide row to prefetch. */
#define PREFETCH_BYTES (2 * TW_KIB)

typedef struct {
    vec magnitude, flip, bias, nan, quiet_nan;
} vector_code;

TW_INLINE vector_code spread(v_lane t, const segment_code *code) {
    return (vector_code){v_splat_bits(t, code->magnitude), v_splat_bits(t, code->flip),
                         v_splat_bits(t, code->bias), v_splat_bits(t, code->nan),
                         v_splat_bits(t, code->quiet_nan)};
}

TW_INLINE vec to_keys(v_lane t, const vector_code *code, vec bits) {
    const vec ordered = bits ^ (v_sign_fill(t, bits) & code->magnitude) ^ code->flip;
    return v_min(t, v_sub(t, ordered, code->bias), code->nan);
}

TW_INLINE vec from_keys(v_lane t, const vector_code *code, vec keys) {
    const vec ordered = v_add(t, keys, code->bias) ^ code->flip;
    return v_select(t, v_equal(t, keys, code->nan), code->quiet_nan,
                    ordered ^ (v_sign_fill(t, ordered) & code->magnitude));
}

static void fill(void *to, uint64_t pattern, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += V_BYTES)
        v_store((char *)to + at, v_splat_bits(V_I64, (int64_t)pattern));
}

TW_INLINE void gather_fixed(char *to, const char *const *sources, int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * bytes, sources[i], (size_t)bytes);
}

static void gather(char *to, const char *const *sources, int64_t count, int64_t bytes) {
    switch (bytes) {
    case 2: gather_fixed(to, sources, count, 2); return;
    case 4: gather_fixed(to, sources, count, 4); return;
    case 8: gather_fixed(to, sources, count, 8); return;
    case 16: gather_fixed(to, sources, count, 16); return;
    default: break;
    }
    const int64_t whole = (bytes - 1) / V_BYTES * V_BYTES;
    for (int64_t i = 0; i < count; i++, to += bytes) {
        for (int64_t at = 0; at < whole; at += V_BYTES)
            v_store(to + at, v_load(sources[i] + at));
        v_store(to + whole, v_load_part(sources[i] + whole, bytes - whole));
    }
}

TW_INLINE void encode_body(v_lane t, const segment_format *format, char *to, const char *from,
                           int64_t bytes) {
    const vector_code code = spread(t, &format->code);
    int64_t at = 0;
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(to + at, to_keys(t, &code, v_load(from + at)));
    v_store(to + at, to_keys(t, &code, v_load_part(from + at, bytes - at)));
}

static void encode(const segment_format *format, char *to, const char *from, int64_t count) {
    switch (format->size) {
    case 2: encode_body(V_I16, format, to, from, count * 2); break;
    case 4: encode_body(V_I32, format, to, from, count * 4); break;
    default: encode_body(V_I64, format, to, from, count * 8);
    }
}

TW_INLINE void decode_body(v_lane t, const segment_format *format, char *to, const char *from,
                           int64_t bytes, bool bypass) {
    const vector_code code = spread(t, &format->code);
    int64_t at = bypass ? tw_min(bytes, v_bytes_to_boundary(to)) : 0;
    if (at > 0)
        v_store_part(to, from_keys(t, &code, v_load_part(from, at)), at);
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        if (bypass)
            v_stream(to + at, from_keys(t, &code, v_load(from + at)));
        else
            v_store(to + at, from_keys(t, &code, v_load(from + at)));
    if (at < bytes)
        v_store_part(to + at, from_keys(t, &code, v_load_part(from + at, bytes - at)), bytes - at);
}

static void decode(const segment_format *format, char *to, const char *from, int64_t count,
                   bool bypass) {
    switch (format->size) {
    case 2: decode_body(V_I16, format, to, from, count * 2, bypass); break;
    case 4: decode_body(V_I32, format, to, from, count * 4, bypass); break;
    default: decode_body(V_I64, format, to, from, count * 8, bypass);
    }
}

TW_INLINE int64_t load_key(v_lane t, const char *p) {
    return t == V_I16   ? *(const int16_t *)p
           : t == V_I32 ? *(const int32_t *)p
                        : *(const int64_t *)p;
}

TW_INLINE void store_key(v_lane t, char *p, int64_t key) {
    if (t == V_I16)
        *(int16_t *)p = (int16_t)key;
    else if (t == V_I32)
        *(int32_t *)p = (int32_t)key;
    else
        *(int64_t *)p = key;
}

/* A pitch of one element means scalar code. */
TW_INLINE void update(v_lane t, int pitch, char *best, const char *key) {
    if (pitch == v_size(t))
        store_key(t, best, tw_max(load_key(t, best), load_key(t, key)));
    else
        v_store_low(best, v_max(t, v_load_low(best, pitch), v_load_low(key, pitch)), pitch);
}

/* Reduces dense rows to the first, in place, by halves. */
TW_INLINE void fold(v_lane t, char *rows, int64_t count, int64_t row_bytes) {
    while (count > 1) {
        const int64_t bytes = count / 2 * row_bytes;
        count -= count / 2;
        const char *upper = rows + count * row_bytes;
        int64_t at = 0;
        for (; at + V_BYTES <= bytes; at += V_BYTES)
            v_store(rows + at, v_max(t, v_load(rows + at), v_load(upper + at)));
        const vec lower = v_load(rows + at);
        v_store(rows + at, v_select(t, v_first(t, (bytes - at) / v_size(t)),
                                    v_max(t, lower, v_load(upper + at)), lower));
    }
}

TW_INLINE void narrow_values(v_lane t, int pitch, segment_table table, const segment_tile *tile) {
    const int64_t row_bytes = pitch == v_size(t) ? pitch : tile->width * v_size(t);
    const uint32_t *slots = tile->slots;
    const char *keys = tile->keys, *upcoming = tile->upcoming;
    int64_t count = tile->count;
    if (tile->one_slot) {
        fold(t, tile->keys, count, row_bytes);
        count = 1;
    }
    const int64_t length = count / STREAMS;
    for (int64_t i = 0; i < length; i++, upcoming += STREAMS * row_bytes) {
#pragma GCC unroll 8
        for (int64_t stream = 0; stream < STREAMS; stream++) {
            const int64_t row = stream * length + i;
            if (stream * pitch % TW_LINE == 0)
                __builtin_prefetch(upcoming + stream * pitch);
            update(t, pitch, table.values + (int64_t)slots[row] * pitch, keys + row * row_bytes);
        }
    }
    for (int64_t row = length * STREAMS; row < count; row++)
        update(t, pitch, table.values + (int64_t)slots[row] * pitch, keys + row * row_bytes);
    for (int64_t row = 0; table.counts && row < count; row++)
        table.counts[slots[row]] = 1;
}

/* Raises `bytes` of values to `keys`, and gives the lanes that rose, or all if `first`, to `row`.
 */
TW_INLINE void update_indexed(v_lane t, int bytes, char *best, int64_t *indices, vec keys,
                              int64_t row, bool first, bool crowded, uint32_t used) {
    const vec before = v_load_low(best, bytes);
    const uint32_t risen = (v_mask_bits(t, v_less(t, before, keys)) | -(uint32_t)first) & used;
    if (crowded && !risen)
        return;
    v_store_low(best, v_max(t, before, keys), bytes);
    const int lanes = bytes / v_size(t), step = (int)tw_min(lanes, v_lanes(V_I64));
#pragma GCC unroll 4
    for (int lane = 0; lane < lanes; lane += step)
        v_store_low(indices + lane,
                    v_select(V_I64, v_mask_of_bits(V_I64, risen >> lane), v_splat_bits(V_I64, row),
                             v_load_low(indices + lane, step * 8)),
                    step * 8);
}

/* In row order, so that the first of equal keys keeps its index. */
TW_INLINE void narrow_indexed(v_lane t, int pitch, bool crowded, segment_table table,
                              const segment_tile *tile) {
    const int64_t row_bytes = tile->width * v_size(t), count = tile->count;
    const uint32_t used = (uint32_t)((UINT64_C(1) << tile->width) - 1), *slots = tile->slots;
    const int64_t *rows = tile->rows;
    const char *key = tile->keys;
    for (int64_t i = 0; i < count; i++, key += row_bytes) {
        const int64_t slot = slots[i];
        char *best = table.values + slot * pitch;
        int64_t *indices = table.indices + slot * (pitch / v_size(t));
        if (pitch > v_size(t)) {
            update_indexed(t, pitch, best, indices, v_load_low(key, pitch), rows[i],
                           !table.counts[slot], crowded, used);
        } else {
            const int64_t rises = (load_key(t, key) > load_key(t, best)) | (*indices < 0);
            *indices ^= (*indices ^ rows[i]) & -rises;
            update(t, pitch, best, key);
        }
        table.counts[slot] = 1;
    }
}

TW_INLINE void narrow(v_lane t, int pitch, const segment_format *format, segment_table table,
                      const segment_tile *tile) {
    if (table.indices)
        narrow_indexed(t, pitch, format->crowded, table, tile);
    else
        narrow_values(t, pitch, table, tile);
}

TW_INLINE void wide(v_lane t, bool indexed, const segment_format *format, segment_table table,
                    const segment_tile *tile) {
    const vector_code code = spread(t, &format->code);
    const int64_t bytes = tile->width * v_size(t), whole = (bytes - 1) / V_BYTES * V_BYTES;
    const int64_t ahead = tw_clamp(PREFETCH_BYTES / bytes, 1, SEGMENT_LOOKAHEAD);
    const int64_t pitch = format->pitch, count = tile->count;
    const bool crowded = format->crowded;
    for (int64_t i = 0; i < count; i++) {
        const int64_t slot = tile->slots[i];
        const char *source = tile->sources[i], *later = tile->sources[i + ahead];
        char *best = table.values + slot * pitch;
        const bool first = indexed && !table.counts[slot];
        for (int64_t at = 0; at <= whole; at += V_BYTES) {
            __builtin_prefetch(later + at);
            const vec keys = to_keys(
                t, &code, at < whole ? v_load(source + at) : v_load_part(source + at, bytes - at));
            if (indexed)
                update_indexed(t, V_BYTES, best + at,
                               table.indices + (slot * pitch + at) / v_size(t), keys, tile->rows[i],
                               first, crowded, UINT32_MAX);
            else
                v_store(best + at, v_max(t, v_load(best + at), keys));
        }
        __builtin_prefetch(later + bytes - 1);
        if (table.counts)
            table.counts[slot] = 1;
    }
}

TW_INLINE void accumulate_body(v_lane t, const segment_format *format, segment_table table,
                               const segment_tile *tile) {
    if (!format->narrow && table.indices)
        wide(t, true, format, table, tile);
    else if (!format->narrow)
        wide(t, false, format, table, tile);
    else if (format->pitch == v_size(t))
        narrow(t, v_size(t), format, table, tile);
    else if (format->pitch == 8)
        narrow(t, 8, format, table, tile);
    else if (format->pitch == 16)
        narrow(t, 16, format, table, tile);
    else if (format->pitch == 32 && V_BYTES > 32)
        narrow(t, V_BYTES / 2, format, table, tile);
    else
        narrow(t, V_BYTES, format, table, tile);
}

static void accumulate(const segment_format *format, segment_table table,
                       const segment_tile *tile) {
    switch (format->size) {
    case 2: accumulate_body(V_I16, format, table, tile); break;
    case 4: accumulate_body(V_I32, format, table, tile); break;
    default: accumulate_body(V_I64, format, table, tile);
    }
}

TW_INLINE void merge_body(v_lane t, segment_table table, segment_table later, int64_t bytes) {
    for (int64_t i = 0; table.indices && i < bytes / v_size(t); i++) {
        const int64_t at = i * v_size(t);
        const int64_t rises = (load_key(t, later.values + at) > load_key(t, table.values + at)) |
                              (table.indices[i] < 0);
        table.indices[i] ^= (table.indices[i] ^ later.indices[i]) & -rises;
    }
    int64_t at = 0;
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(table.values + at, v_max(t, v_load(table.values + at), v_load(later.values + at)));
    for (; at < bytes; at += v_size(t))
        update(t, v_size(t), table.values + at, later.values + at);
}

static void merge(const segment_format *format, segment_table table, segment_table later,
                  int64_t slots) {
    switch (format->size) {
    case 2: merge_body(V_I16, table, later, slots * format->pitch); break;
    case 4: merge_body(V_I32, table, later, slots * format->pitch); break;
    default: merge_body(V_I64, table, later, slots * format->pitch);
    }
    for (int64_t slot = 0; table.counts && slot < slots; slot++)
        table.counts[slot] |= later.counts[slot];
}

const segment_kernels V_SYMBOL(tw_segment_kernels) = {
    .vector_bytes = V_BYTES,
    .tile_rows = 1024,
    .tile_bytes = 8 * TW_KIB,
    .fill = fill,
    .gather = gather,
    .encode = encode,
    .decode = decode,
    .accumulate = accumulate,
    .merge = merge,
};
