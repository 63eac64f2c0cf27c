#include "ops/segment/move.h"

#include "simd/convert.h"

static void fill(char *to, uint64_t pattern, int64_t bytes, bool bypass) {
    const vec value = v_splat_bits(V_I64, (int64_t)pattern);
    int64_t at = tw_min(bytes, v_bytes_to_boundary(to));
    if (at > 0)
        v_store_part(to, value, at);
    for (; bypass && at + V_BYTES <= bytes; at += V_BYTES)
        v_stream(to + at, value);
#pragma GCC unroll 4
    for (; at <= bytes - V_BYTES; at += V_BYTES)
        v_store(to + at, value);
    if (at < bytes)
        v_store_part(to + at, value, bytes - at);
}

TW_INLINE void locate_by(const char **restrict places, const char *base, int64_t stride,
                         segment_ids by, const int64_t *restrict rows, int64_t first,
                         int64_t count) {
    for (int64_t i = 0; rows && i < count; i++)
        places[i] = base + stride * tw_max(segment_id_at(by, rows[i]), 0);
    for (int64_t i = 0; !rows && i < count; i++)
        places[i] = base + stride * tw_max(segment_id_at(by, first + i), 0);
}

static void locate(const char **restrict places, const char *base, int64_t stride, segment_ids by,
                   const int64_t *restrict rows, int64_t first, int64_t count) {
    if (by.data && by.wide)
        locate_by(places, base, stride, (segment_ids){by.data, true}, rows, first, count);
    else if (by.data)
        locate_by(places, base, stride, (segment_ids){by.data, false}, rows, first, count);
    else if (rows)
        for (int64_t i = 0; i < count; i++)
            places[i] = base + stride * rows[i];
    else
        for (int64_t i = 0; i < count; i++)
            places[i] = base + stride * (first + i);
}

TW_INLINE void gather_fixed(char *to, const char *const *places, int64_t count, int64_t bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * bytes, places[i], (size_t)bytes);
}

static void gather(char *to, const char *const *places, int64_t count, int64_t bytes) {
    switch (bytes) {
    case 2: gather_fixed(to, places, count, 2); return;
    case 4: gather_fixed(to, places, count, 4); return;
    case 8: gather_fixed(to, places, count, 8); return;
    case 16: gather_fixed(to, places, count, 16); return;
    case 32: gather_fixed(to, places, count, 32); return;
    default: break;
    }
    const int64_t whole = (bytes - 1) / V_BYTES * V_BYTES;
    /* A row's tail is stored as a whole vector, and overwritten, while enough rows follow it. */
    const int64_t followed = count - (whole ? 1 : V_BYTES / bytes);
    int64_t i = 0;
    for (; whole == 0 && i < followed; i++, to += bytes)
        v_store(to, v_load_part(places[i], bytes));
    for (; i < count; i++, to += bytes) {
        const char *from = places[i];
        for (int64_t at = 0; at < whole; at += V_BYTES)
            v_store(to + at, v_load(from + at));
        const vec tail = v_load_part(from + whole, bytes - whole);
        if (i < followed)
            v_store(to + whole, tail);
        else
            v_store_part(to + whole, tail, bytes - whole);
    }
}

TW_INLINE void convert_some(char *to, tw_dtype to_type, const char *from, tw_dtype from_type,
                            int64_t begin, int64_t end) {
    const int64_t lanes = v_lanes(v_lane_of(to_type));
    const int64_t to_size = tw_size(to_type), from_size = tw_size(from_type);
    int64_t i = begin;
    for (; i + lanes <= end; i += lanes)
        v_write(to_type, to + i * to_size, v_read(from_type, from + i * from_size, lanes), lanes);
    if (i < end)
        v_write(to_type, to + i * to_size, v_read(from_type, from + i * from_size, end - i),
                end - i);
}

/* Between types that compute in the same lanes. */
TW_INLINE void convert_body(char *to, tw_dtype to_type, const char *from, tw_dtype from_type,
                            int64_t count, bool bypass) {
    const int64_t lanes = v_lanes(v_lane_of(to_type)), step = V_BYTES / tw_size(to_type);
    const int64_t to_size = tw_size(to_type), from_size = tw_size(from_type);
    int64_t i = 0;
    if (bypass) {
        i = tw_min(count, v_bytes_to_boundary(to) / to_size);
        convert_some(to, to_type, from, from_type, 0, i);
        for (; i + step <= count; i += step) {
            vec a = v_encode(to_type, v_read(from_type, from + i * from_size, lanes));
            if (step > lanes)
                a = v_join(
                    a, v_encode(to_type, v_read(from_type, from + (i + lanes) * from_size, lanes)));
            v_stream(to + i * to_size, a);
        }
    }
    convert_some(to, to_type, from, from_type, i, count);
}

static void copy(char *to, const char *from, int64_t bytes, bool bypass) {
    int64_t at =
        bypass || bytes > 8 * (int64_t)V_BYTES ? tw_min(bytes, v_bytes_to_boundary(to)) : 0;
    if (at > 0)
        v_store_part(to, v_load_part(from, at), at);
    for (; bypass && at + V_BYTES <= bytes; at += V_BYTES)
        v_stream(to + at, v_load(from + at));
    for (; at + V_BYTES <= bytes; at += V_BYTES)
        v_store(to + at, v_load(from + at));
    if (at < bytes)
        v_store_part(to + at, v_load_part(from + at, bytes - at), bytes - at);
}

/* Only mixed types of operands come here, and rarely mixed so. */
static void convert_each(char *to, tw_dtype to_type, const char *from, tw_dtype from_type,
                         int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!tw_is_float(to_type))
            tw_store_integer(to_type, to, i, tw_load_integer(from_type, from, i));
        else
            tw_store_real(to_type, to, i,
                          tw_is_float(from_type) ? tw_load_real(from_type, from, i)
                                                 : (double)tw_load_integer(from_type, from, i));
}

static void convert(char *to, tw_dtype to_type, const char *from, tw_dtype from_type, int64_t count,
                    bool bypass) {
    if (to_type == from_type)
        copy(to, from, count * tw_size(to_type), bypass);
    else if (to_type == TW_F32 && from_type == TW_F16)
        convert_body(to, TW_F32, from, TW_F16, count, bypass);
    else if (to_type == TW_F32 && from_type == TW_BF16)
        convert_body(to, TW_F32, from, TW_BF16, count, bypass);
    else if (to_type == TW_F16 && from_type == TW_F32)
        convert_body(to, TW_F16, from, TW_F32, count, bypass);
    else if (to_type == TW_BF16 && from_type == TW_F32)
        convert_body(to, TW_BF16, from, TW_F32, count, bypass);
    else
        convert_each(to, to_type, from, from_type, count);
}

const segment_move_kernels V_SYMBOL(tw_segment_move_kernels) = {
    .vector_bytes = V_BYTES,
    .tile_rows = 1024,
    .tile_bytes = 8 * TW_KIB,
    .fill = fill,
    .locate = locate,
    .gather = gather,
    .convert = convert,
};
