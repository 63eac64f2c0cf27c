/* The schedule that the strategies share. A strategy cuts the work into pieces, each some rows for
 * a range of segments. A piece that has its segments to itself goes from a table in scratch
 * straight to the output. Pieces that share segments fill tables in the workspace, merged in row
 * order. */
#ifndef TW_OPS_SEGMENT_PIECES_H
#define TW_OPS_SEGMENT_PIECES_H

#include "ops/segment/table.h"

typedef struct {
    tw_range segments, rows;
} segment_piece;

typedef struct {
    const segment_piece *pieces;
    int64_t count;
    int64_t shared; /* the first this many have tables in the workspace; siblings are neighbours */
    char *tables;   /* for each of those and each column block, a table for `table_segments` */
    int64_t table_segments;
} segment_schedule;

/* Fails, with nothing written, on a bad id. So unless all pieces are shared, the caller must have
 * checked the ids. */
tw_status tw_segment_run_pieces(const segment_job *job, const segment_schedule *schedule);

/* The bucket strategy's tiling (buckets.c). The copy strategy uses it too, for sorted ids. */
typedef struct {
    int shift; /* a bucket has 1 << shift segments */
    int64_t buckets;
    int64_t piece_rows; /* a bucket with more rows is shared between pieces */
    int64_t most_shared;
    int64_t starts, pieces, tables; /* workspace offsets */
} segment_bucketing;

segment_bucketing tw_segment_plan_buckets(tw_plan *plan, const segment_layout *layout);
tw_status tw_segment_run_sorted(const segment_job *job, const segment_bucketing *bucketing);

#endif
