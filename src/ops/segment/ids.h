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

/* A row that was sorted into a bucket: its number, above the low bits of its id. */
typedef uint64_t segment_entry;
enum { SEGMENT_SLOT_BITS = 20 };

/* How many ids are compared at a time, when rows are picked out. */
enum { SEGMENT_PICKED_ROWS = 64 };

typedef struct {
    int64_t lowest, highest;
} segment_bounds;

typedef struct {
    /* The bounds of the ids in `rows`, widened to take in 0 from below and -1 from above. */
    segment_bounds (*bounds)(segment_ids ids, tw_range rows);

    /* Whether no id in `rows` is lower than the one before it, which row 0 does not have. */
    bool (*ascending)(segment_ids ids, tw_range rows);

    /* Gives each row its id's place in `segments`, or their count for an id outside them. */
    segment_bounds (*slots)(segment_ids ids, tw_range rows, tw_range segments, uint32_t *slots);

    /* Lists the rows whose ids are in `segments`, with their slots. It moves rows->begin on, until
     * the end or until there might be more than `most`, and raises *highest to each id it passes.
     * `most` is at least SEGMENT_PICKED_ROWS. Returns how many it listed. */
    int64_t (*pick)(segment_ids ids, tw_range *rows, tw_range segments, int64_t most,
                    int64_t *picked, uint32_t *slots, int64_t *highest);

    /* Takes apart the entries of a bucket that starts at `first`. Returns their slots' bounds. */
    segment_bounds (*unpack)(const segment_entry *entries, int64_t count, int64_t first,
                             int64_t *rows, uint32_t *slots);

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

/* The bounds of all the ids, as the kernel gives them. */
segment_bounds tw_segment_id_bounds(const tw_team *team, segment_ids ids, int64_t rows);

/* A sort of rows into buckets of 1 << shift segments, with dropped rows after the last. */
typedef struct {
    segment_ids ids;
    int64_t rows, segments;
    int shift;
    int64_t parts;
    int64_t *counts; /* room for segment_sort_counts() for each part */
    int64_t *starts; /* gets each bucket's first entry, and the end of the last */
    segment_entry *entries;
} segment_sort;

TW_INLINE int64_t segment_sort_counts(int64_t buckets) {
    return buckets + 1 + TW_WORKER_GAP / 8;
}

int64_t tw_segment_sort_parts(int workers, int64_t rows, int64_t buckets);

/* False if an id is too high. */
bool tw_segment_sort(const tw_team *team, const segment_sort *sort);

#endif
