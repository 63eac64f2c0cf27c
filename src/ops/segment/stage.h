/* A planned reduction, and the methods that carry one out.
 *
 * A method cuts the work into pieces, each some rows for a range of segments. A piece that has its
 * segments to itself goes from a table in scratch straight to the output. Pieces that share
 * segments fill tables in the workspace, which are merged pairwise in row order. */
#ifndef TW_OPS_SEGMENT_STAGE_H
#define TW_OPS_SEGMENT_STAGE_H

#include "ops/segment/table.h"

typedef struct {
    tw_range segments, rows;
} segment_piece;

typedef struct {
    int shift; /* a bucket has 1 << shift segments */
    int64_t buckets;
    int64_t piece_rows;             /* a bucket with more rows is shared between pieces */
    int64_t starts, pieces, tables; /* workspace offsets */
    int64_t sort_parts;
    int64_t counts, entries; /* workspace offsets, for the sort */
} segment_bucketing;

/* Equal parts of the rows, for copies, or of the segments, for owners. */
typedef struct {
    int64_t parts;
    int64_t pieces, tables; /* workspace offsets */
    bool tries_sorted;      /* sorted ids then go by buckets */
} segment_sharing;

typedef struct segment_method segment_method;

typedef struct {
    const segment_method *method;
    segment_layout layout;
    int workers;
    segment_sharing sharing;
    segment_bucketing bucketing;
} segment_stage;

struct segment_method {
    const char *name;
    double (*cost)(const tw_plan *plan, const segment_problem *problem,
                   const segment_layout *layout);
    /* Sets the stage's workers and its own part, and reserves workspace and scratch. */
    void (*tile)(tw_plan *plan, const segment_problem *problem, segment_stage *stage);
    void (*describe)(const segment_problem *problem, const segment_stage *stage, tw_text *text);
    /* Returns false, with nothing written, if an id is too high. */
    bool (*run)(segment_job *job, const segment_stage *stage);
};

extern const segment_method tw_segment_copies, tw_segment_owners, tw_segment_buckets;

/* buckets.c, for ids that are sorted already. */
void tw_segment_tile_sorted(tw_plan *plan, const segment_problem *problem, segment_stage *stage);
bool tw_segment_run_sorted(const segment_job *job, const segment_bucketing *bucketing);

/* pieces.c. The ids must have been checked, unless all pieces are shared or each sees them all. */
typedef struct {
    const segment_piece *pieces;
    int64_t count;
    int64_t shared; /* the first this many have tables in the workspace; siblings are neighbours */
    char *tables;   /* for each of those and each column block, a table for `table_segments` */
    int64_t table_segments;
} segment_schedule;

/* The bytes from one table in the workspace to the next. */
TW_INLINE int64_t segment_table_stride(const segment_layout *layout, int64_t segments) {
    return tw_segment_table_bytes(layout, segments) + TW_WORKER_GAP;
}

bool tw_segment_run_pieces(const segment_job *job, const segment_schedule *schedule);

/* What a parallel step costs beyond its work. It is less between cores that share a cache, and
 * more between those that do not. */
#define SEGMENT_STEP_NANOSECONDS 1000.0

/* cost.c. The workers that the pieces are cut for. Where their boundaries show in the result, that
 * follows from the machine and not from the target. */
int tw_segment_planned_workers(const tw_plan *plan, const segment_problem *problem);

/* Estimated nanoseconds for one worker: to put every row in tables of `slots` slots, and to clear
 * or merge or write out every segment once. */
double tw_segment_rows_cost(const tw_plan *plan, const segment_problem *problem,
                            const segment_layout *layout, int64_t slots);
double tw_segment_pass_cost(const segment_problem *problem, const segment_layout *layout);

/* The whole of that for tables in scratch, with rows that are read out of order. */
double tw_segment_bucket_work(const tw_plan *plan, const segment_problem *problem,
                              const segment_layout *layout);

/* The most segments that a table in scratch covers. */
int64_t tw_segment_scratch_slots(const tw_plan *plan, const segment_layout *layout);

#endif
