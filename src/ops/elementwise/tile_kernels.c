/* Reshaping a tile in scratch. Where several short rows fit a vector, one permute moves them all.
 * Stores are whole vectors, each overwriting the excess of the one before. */
#include "ops/elementwise/kernels.h"
#include "simd/elements.h"

TW_INLINE vec load_before(const char *p, const char *end) {
    return __builtin_expect(end - p >= V_BYTES, 1) ? v_load(p) : v_load_bytes(p, end - p);
}

/* Loads what there is before `end`, and stores it permuted. */
TW_INLINE void move_permuted(char *to, const char *from, const char *end, vu16 index,
                             int64_t size) {
    const vec a = v_load_elements(size, from, (end - from) >> tw_floor_log2(size));
    v_store_elements(size, to, v_permute_elements(size, a, index), V_BYTES);
}

TW_INLINE vec splat_element(const char *p, int64_t size) {
    switch (size) {
    case 1: return (vec)((vu8){0} + *(const uint8_t *)p);
    case 2: return v_splat_bits(V_I16, *(const int16_t *)p);
    case 4: return v_splat_bits(V_I32, *(const int32_t *)p);
    default: return v_splat_bits(V_I64, *(const int64_t *)p);
    }
}

/* Several blocks to a vector. */
TW_INLINE void repeat_small(char *to, const char *from, ew_runs runs, int64_t size) {
    const int64_t block = runs.run * runs.times, group = v_elements(size) / block;
    const vu16 lane = v_element_numbers(size);
    const vu16 index = v_quotients(lane, block) * (uint16_t)runs.run + v_remainders(lane, runs.run);
    for (const char *end = from + runs.count * runs.run * size; from < end;
         from += group * runs.run * size, to += group * block * size)
        move_permuted(to, from, end, index, size);
}

/* Several runs to a vector. */
TW_INLINE void repeat_short(char *to, const char *from, ew_runs runs, int64_t size) {
    const int64_t run = runs.run * size, block = run * runs.times;
    const int64_t step = v_elements(size) / runs.run * run;
    const vu16 index = v_remainders(v_element_numbers(size), runs.run);
    for (int64_t left = runs.count; left > 0; left--, from += run, to += block) {
        const vec copies =
            v_permute_elements(size, v_load_elements(size, from, left * runs.run), index);
        for (int64_t at = 0; at < block; at += step)
            v_store_elements(size, to + at, copies, V_BYTES);
    }
}

TW_INLINE void repeat_single(char *to, const char *from, ew_runs runs, int64_t size) {
    const int64_t block = runs.times * size;
    for (int64_t i = 0; i < runs.count; i++, to += block) {
        const vec copies = splat_element(from + i * size, size);
        for (int64_t at = 0; at < block; at += V_BYTES)
            v_store(to + at, copies);
    }
}

static void repeat_long(char *to, const char *from, ew_runs runs, int64_t size) {
    const int64_t run = runs.run * size;
    for (const char *end = from + runs.count * run; from < end; from += run)
        for (int64_t time = 0; time < runs.times; time++, to += run)
            for (int64_t at = 0; at < run; at += V_BYTES)
                v_store(to + at, load_before(from + at, end));
}

TW_INLINE void repeat_sized(char *to, const char *from, ew_runs runs, int64_t size) {
    if (2 * runs.run * runs.times <= v_elements(size))
        repeat_small(to, from, runs, size);
    else if (runs.run == 1)
        repeat_single(to, from, runs, size);
    else if (runs.run <= v_elements(size))
        repeat_short(to, from, runs, size);
    else
        repeat_long(to, from, runs, size);
}

static void repeat(char *to, const char *from, ew_runs runs, int64_t size) {
    switch (size) {
    case 1: repeat_sized(to, from, runs, 1); break;
    case 2: repeat_sized(to, from, runs, 2); break;
    case 4: repeat_sized(to, from, runs, 4); break;
    default: repeat_sized(to, from, runs, 8);
    }
}

/* Short rows with short gaps between them: several rows come from each load. */
TW_INLINE bool pack_close_rows(char *to, tw_block from, int64_t rows, int64_t columns,
                               int64_t size) {
    const int64_t span = (columns - 1) * from.column_stride + 1, lanes = v_elements(size);
    if (from.column_stride < 1 || from.row_stride < span || span + from.row_stride > lanes)
        return false;
    const int64_t group = (lanes - span) / from.row_stride + 1;
    const vu16 lane = v_element_numbers(size);
    const vu16 index = v_quotients(lane, columns) * (uint16_t)from.row_stride +
                       v_remainders(lane, columns) * (uint16_t)from.column_stride;
    const char *source = from.data, *end = source + ((rows - 1) * from.row_stride + span) * size;
    for (int64_t row = 0; row < rows; row += group)
        move_permuted(to + row * columns * size, source + row * from.row_stride * size, end, index,
                      size);
    return true;
}

/* Dense rows in rising order, so that only the last ones need care at their ends. */
static bool pack_dense_rows(char *to, tw_block from, int64_t rows, int64_t columns, int64_t size) {
    if (from.column_stride != 1 || from.row_stride < 0)
        return false;
    const int64_t bytes = columns * size, pitch = from.row_stride * size;
    const char *source = from.data, *end = source + (rows - 1) * pitch + bytes;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t at = 0; at < bytes; at += V_BYTES)
            v_store(to + row * bytes + at, load_before(source + row * pitch + at, end));
    return true;
}

static bool pack(char *to, tw_block from, int64_t rows, int64_t columns, int64_t size) {
    const bool close = size == 1   ? pack_close_rows(to, from, rows, columns, 1)
                       : size == 2 ? pack_close_rows(to, from, rows, columns, 2)
                       : size == 4 ? pack_close_rows(to, from, rows, columns, 4)
                                   : pack_close_rows(to, from, rows, columns, 8);
    return close || pack_dense_rows(to, from, rows, columns, size);
}

/* Adds the later half of each block's runs to the earlier half. */
TW_INLINE void fold_in_half(v_lane t, char *to, const char *from, ew_runs runs) {
    const int64_t added = runs.times / 2 * runs.run * v_size(t);
    const int64_t kept = runs.times * runs.run * v_size(t) - added;
    for (int64_t block = 0; block < runs.count; block++, from += kept + added, to += kept) {
        int64_t at = 0;
        for (; at + V_BYTES <= added; at += V_BYTES)
            v_store(to + at, v_add(t, v_load(from + at), v_load(from + kept + at)));
        v_store(to + at, v_add(t, v_load(from + at), v_load_part(from + kept + at, added - at)));
        for (at += V_BYTES; at < kept; at += V_BYTES)
            v_store(to + at, v_load(from + at));
    }
}

/* Blocks that fit a vector. */
TW_INLINE void fold_small(v_lane t, char *to, const char *from, ew_runs runs) {
    const int64_t block = runs.run * runs.times, group = v_lanes(t) / block;
    const vu16 lane = (vu16)v_iota(t);
    const vu16 first = v_quotients(lane, runs.run) * (uint16_t)block + v_remainders(lane, runs.run);
    const vu16 step = (vu16)v_splat_bits(t, runs.run);
    for (int64_t i = 0; i < runs.count; i += group) {
        const vec terms = v_load(from + i * block * v_size(t));
        vu16 index = first;
        vec sums = v_permute(t, terms, (vec)index);
        for (int64_t time = 1; time < runs.times; time++)
            sums = v_add(t, sums, v_permute(t, terms, (vec)(index += step)));
        v_store(to + i * runs.run * v_size(t), sums);
    }
}

TW_INLINE char *fold_as(v_lane t, char *values, char *spare, ew_runs runs) {
    while (runs.times > 1) {
        if (runs.times * runs.run <= v_lanes(t) && runs.times <= 7) {
            fold_small(t, spare, values, runs);
            return spare;
        }
        fold_in_half(t, spare, values, runs);
        runs.times -= runs.times / 2;
        char *const halves = spare;
        spare = values;
        values = halves;
    }
    return values;
}

static char *fold(char *values, char *spare, ew_runs runs, tw_dtype dtype) {
    return dtype == TW_F32 ? fold_as(V_F32, values, spare, runs)
                           : fold_as(V_F64, values, spare, runs);
}

/* For f64, Knuth's two-sum gives each addition's rounding error exactly. */
static void accumulate(double *restrict sums, double *restrict lost, const void *values,
                       int64_t count, tw_dtype dtype) {
    for (int64_t i = 0; dtype == TW_F32 && i < count; i++)
        sums[i] += ((const float *)values)[i];
    for (int64_t i = 0; dtype == TW_F64 && i < count; i++) {
        const double term = ((const double *)values)[i], sum = sums[i] + term;
        const double taken = sum - sums[i];
        lost[i] += (sums[i] - (sum - taken)) + (term - taken);
        sums[i] = sum;
    }
}

/* What a sum that is not finite has lost is NaN, and is left out. */
static void settle(double *sums, const double *lost, int64_t count, double scale) {
    for (int64_t i = 0; i < count; i += v_lanes(V_F64)) {
        const int64_t bytes = tw_min((count - i) * 8, V_BYTES);
        const vec error = v_load_part(lost + i, bytes);
        const vec sum = v_add(V_F64, v_load_part(sums + i, bytes),
                              v_select(V_F64, v_is_nan(V_F64, error), v_zero(), error));
        v_store_part(sums + i, v_mul(V_F64, sum, v_splat(V_F64, scale)), bytes);
    }
}

const ew_tile_kernels V_SYMBOL(tw_ew_tile_kernels) = {V_BYTES, repeat,     pack,
                                                      fold,    accumulate, settle};
