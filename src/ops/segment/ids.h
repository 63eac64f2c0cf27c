/* Passes over ids alone. They are contiguous, and `wide` says whether they are i64 or i32. */
#ifndef TW_OPS_SEGMENT_IDS_H
#define TW_OPS_SEGMENT_IDS_H

#include <tilewright/split.h>

#include "core/base.h"
#include "core/parallel.h"
#include "core/target.h"

typedef struct {
    const void *data;
    bool wide;
} segment_ids;

TW_INLINE int64_t segment_id_at(segment_ids ids, int64_t row) {
    return ids.wide ? ((const int64_t *)ids.data)[row] : ((const int32_t *)ids.data)[row];
}

/* A row that was sorted into a bucket: its number, above its place among the bucket's segments. */
typedef uint64_t segment_entry;
enum { SEGMENT_SLOT_BITS = 20 };

typedef struct {
    int64_t lowest, highest;
} segment_bounds;

typedef struct {
    /* The highest id in `rows`, or -1 if that is higher. */
    int64_t (*highest)(segment_ids ids, tw_range rows);

    /* Whether no id in `rows` is lower than the one before it, which row 0 does not have. */
    bool (*ascending)(segment_ids ids, tw_range rows);

    /* Gives each row its id's place in `segments`, or their count for an id outside them. */
    segment_bounds (*slots)(segment_ids ids, tw_range rows, tw_range segments, uint32_t *slots);

    /* Takes entries apart. Returns the bounds of their slots. */
    segment_bounds (*unpack)(const segment_entry *entries, int64_t count, int64_t *rows,
                             uint32_t *slots);

    /* Adds each row to counts[id >> shift], or to counts[buckets] if its id is not from 0 to
     * segments - 1. Returns the highest id. */
    int64_t (*count)(segment_ids ids, tw_range rows, int64_t segments, int shift, int64_t *counts);

    /* Puts each row's entry at next[its bucket], which it advances. Buckets are as for `count`. */
    void (*distribute)(segment_ids ids, tw_range rows, int64_t segments, int shift, int64_t *next,
                       segment_entry *entries);
} segment_id_kernels;

TW_DECLARE_KERNELS(segment_id_kernels, tw_segment_id_kernels);

/* Whether the ids are in order. It stops at the first that is not, so no is a cheap answer. */
bool tw_segment_ids_sorted(const tw_team *team, segment_ids ids, int64_t rows);

#endif
