/* Most of these are plain loops, which the compiler vectorises where that can be done. */
#include "ops/segment/ids.h"
#include "simd/simd.h"

TW_INLINE segment_ids as_wide(segment_ids ids, bool wide) {
    return (segment_ids){ids.data, wide};
}

TW_INLINE segment_bounds bounds_body(const char *ids, tw_range rows, v_lane t) {
    const int64_t size = v_size(t), lanes = v_lanes(t);
    vec low = v_zero(), high = ~v_zero();
    int64_t row = rows.begin;
    for (; row + lanes <= rows.end; row += lanes) {
        low = v_min(t, low, v_load(ids + row * size));
        high = v_max(t, high, v_load(ids + row * size));
    }
    segment_bounds bounds = {0, -1};
    const bool wide = t == V_I64;
    for (int64_t i = 0; i < lanes; i++)
        bounds = (segment_bounds){tw_min(bounds.lowest, wide ? low[i] : ((vi32)low)[i]),
                                  tw_max(bounds.highest, wide ? high[i] : ((vi32)high)[i])};
    for (; row < rows.end; row++) {
        const int64_t id = segment_id_at((segment_ids){ids, wide}, row);
        bounds = (segment_bounds){tw_min(bounds.lowest, id), tw_max(bounds.highest, id)};
    }
    return bounds;
}

static segment_bounds bounds_of(segment_ids ids, tw_range rows) {
    return ids.wide ? bounds_body(ids.data, rows, V_I64) : bounds_body(ids.data, rows, V_I32);
}

TW_INLINE bool ascending_body(const char *ids, tw_range rows, v_lane t) {
    const int64_t size = v_size(t), lanes = v_lanes(t);
    int64_t row = tw_max(rows.begin, 1);
    for (; row + lanes <= rows.end; row += lanes)
        if (v_any(t, v_less(t, v_load(ids + row * size), v_load(ids + (row - 1) * size))))
            return false;
    const int64_t bytes = (rows.end - row) * size;
    return bytes <= 0 || !v_any(t, v_less(t, v_load_part(ids + row * size, bytes),
                                          v_load_part(ids + (row - 1) * size, bytes)));
}

static bool ascending(segment_ids ids, tw_range rows) {
    return ids.wide ? ascending_body(ids.data, rows, V_I64) : ascending_body(ids.data, rows, V_I32);
}

static segment_bounds wide_slots(const int64_t *restrict ids, int64_t count, uint64_t first,
                                 uint64_t segments, uint32_t *restrict slots) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t slot = (uint64_t)ids[i] - first;
        low = tw_min(low, ids[i]);
        high = tw_max(high, ids[i]);
        slots[i] = (uint32_t)(slot < segments ? slot : segments);
    }
    return (segment_bounds){low, high};
}

static segment_bounds narrow_slots(const int32_t *restrict ids, int64_t count, uint32_t first,
                                   uint32_t segments, uint32_t *restrict slots) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t slot = (uint32_t)ids[i] - first;
        low = ids[i] < low ? ids[i] : low;
        high = ids[i] > high ? ids[i] : high;
        slots[i] = slot < segments ? slot : segments;
    }
    return (segment_bounds){low, high};
}

/* A range that holds an i32 id starts below 2^31, and negative ids come only to one that starts at
 * 0 and has fewer than 2^31 segments. So 32-bit arithmetic serves. */
static segment_bounds slots_of(segment_ids ids, tw_range rows, tw_range segments, uint32_t *slots) {
    const int64_t count = rows.end - rows.begin, range = segments.end - segments.begin;
    if (ids.wide)
        return wide_slots((const int64_t *)ids.data + rows.begin, count, (uint64_t)segments.begin,
                          (uint64_t)range, slots);
    return narrow_slots((const int32_t *)ids.data + rows.begin, count, (uint32_t)segments.begin,
                        (uint32_t)range, slots);
}

TW_INLINE int64_t pick_body(v_lane t, const char *ids, tw_range *rows, tw_range segments,
                            int64_t most, int64_t *restrict picked, uint32_t *restrict slots,
                            int64_t *highest) {
    const int64_t size = v_size(t), lanes = v_lanes(t), end = rows->end;
    const vec low = v_splat_bits(t, segments.begin), high = v_splat_bits(t, segments.end);
    vec top = ~v_zero();
    int64_t count = 0, first = rows->begin;
    for (; first < end && count + SEGMENT_PICKED_ROWS <= most; first += SEGMENT_PICKED_ROWS) {
        uint64_t inside = 0;
        for (int64_t i = 0; i < SEGMENT_PICKED_ROWS; i += lanes) {
            const char *from = ids + (first + i) * size;
            const int64_t left = tw_clamp(end - first - i, 0, lanes);
            const vec id =
                first + SEGMENT_PICKED_ROWS <= end
                    ? v_load(from)
                    : v_select(t, v_first(t, left), v_load_part(from, left * size), ~v_zero());
            top = v_max(t, top, id);
            inside |= (uint64_t)v_mask_bits(t, v_less_equal(t, low, id) & v_less(t, id, high)) << i;
        }
        for (; inside; inside &= inside - 1, count++) {
            picked[count] = first + __builtin_ctzll(inside);
            slots[count] = (uint32_t)(segment_id_at((segment_ids){ids, t == V_I64}, picked[count]) -
                                      segments.begin);
        }
    }
    rows->begin = tw_min(first, end);
    for (int64_t i = 0; i < lanes; i++)
        *highest = tw_max(*highest, t == V_I64 ? top[i] : ((vi32)top)[i]);
    return count;
}

static int64_t pick(segment_ids ids, tw_range *rows, tw_range segments, int64_t most,
                    int64_t *picked, uint32_t *slots, int64_t *highest) {
    return ids.wide ? pick_body(V_I64, ids.data, rows, segments, most, picked, slots, highest)
                    : pick_body(V_I32, ids.data, rows, segments, most, picked, slots, highest);
}

static segment_bounds unpack(const segment_entry *restrict entries, int64_t count, int64_t first,
                             int64_t *restrict rows, uint32_t *restrict slots) {
    uint32_t low = UINT32_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t slot =
            ((uint32_t)entries[i] - (uint32_t)first) & ((1U << SEGMENT_SLOT_BITS) - 1);
        rows[i] = (int64_t)(entries[i] >> SEGMENT_SLOT_BITS);
        slots[i] = slot;
        low = slot < low ? slot : low;
        high = slot > high ? slot : high;
    }
    return (segment_bounds){low, high};
}

/* `beyond` is the first id of the bucket after the last. */
TW_INLINE uint64_t bucket_of(int64_t id, int64_t segments, int64_t beyond, int shift) {
    return (uint64_t)((uint64_t)id < (uint64_t)segments ? id : beyond) >> shift;
}

TW_INLINE int64_t count_body(segment_ids ids, tw_range rows, int64_t segments, int shift,
                             int64_t *restrict counts) {
    const int64_t beyond = tw_round_up(segments, INT64_C(1) << shift);
    int64_t high = -1;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t id = segment_id_at(ids, row);
        high = tw_max(high, id);
        counts[bucket_of(id, segments, beyond, shift)]++;
    }
    return high;
}

static int64_t count_rows(segment_ids ids, tw_range rows, int64_t segments, int shift,
                          int64_t *counts) {
    return ids.wide ? count_body(as_wide(ids, true), rows, segments, shift, counts)
                    : count_body(as_wide(ids, false), rows, segments, shift, counts);
}

TW_INLINE void distribute_body(segment_ids ids, tw_range rows, int64_t segments, int shift,
                               int64_t *restrict next, segment_entry *restrict entries) {
    const int64_t beyond = tw_round_up(segments, INT64_C(1) << shift);
    const uint64_t slot_mask = (UINT64_C(1) << SEGMENT_SLOT_BITS) - 1;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t id = segment_id_at(ids, row);
        entries[next[bucket_of(id, segments, beyond, shift)]++] =
            (uint64_t)row << SEGMENT_SLOT_BITS | ((uint64_t)id & slot_mask);
    }
}

static void distribute(segment_ids ids, tw_range rows, int64_t segments, int shift, int64_t *next,
                       segment_entry *entries) {
    if (ids.wide)
        distribute_body(as_wide(ids, true), rows, segments, shift, next, entries);
    else
        distribute_body(as_wide(ids, false), rows, segments, shift, next, entries);
}

const segment_id_kernels V_SYMBOL(tw_segment_id_kernels) = {bounds_of, ascending,  slots_of,  pick,
                                                            unpack,    count_rows, distribute};
