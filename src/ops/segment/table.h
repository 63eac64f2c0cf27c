/* Tables of partial results: their layout, and the life of one from clearing to the output. */
#ifndef TW_OPS_SEGMENT_TABLE_H
#define TW_OPS_SEGMENT_TABLE_H

#include "ops/segment/ids.h"
#include "ops/segment/kernels.h"

/* What the strategies' tilings share. Rows wider than `block_width` are cut into column blocks,
 * which are independent problems. */
typedef struct {
    segment_format format;
    int64_t block_width, blocks;
    int64_t tile_rows;
    int64_t slot_bytes;   /* a slot's values, indices and count together */
    int64_t buffer_bytes; /* the scratch that tiles take; a table may follow it */
    bool counted;
    bool bypass;
} segment_layout;

/* One run. */
typedef struct {
    const segment_problem *problem;
    const segment_layout *layout;
    const segment_kernels *kernels;
    const tw_run *run;
    segment_ids ids;
    const segment_entry *entries; /* null if a range of rows means the rows themselves */
} segment_job;

/* The part of the output that a table covers. */
typedef struct {
    tw_range segments;
    int64_t block;
} segment_area;

segment_layout tw_segment_layout(const tw_plan *plan);
void tw_segment_describe_layout(const tw_plan *plan, const segment_layout *layout, tw_text *text);

/* Estimated nanoseconds for one worker: to put every row in a table of `table_bytes`, and to clear
 * or merge or write out every segment once. */
double tw_segment_rows_cost(const tw_plan *plan, const segment_layout *layout, int64_t table_bytes);
double tw_segment_pass_cost(const tw_plan *plan, const segment_layout *layout);

/* The scratch that tiles take with these kernels. */
int64_t tw_segment_buffer_bytes(const segment_kernels *kernels);

segment_job tw_segment_job(const tw_run *run, const segment_layout *layout);

/* The memory of a table for `segments` segments of one column block, and a table in such memory. */
int64_t tw_segment_table_bytes(const segment_layout *layout, int64_t segments);
segment_table tw_segment_table(const segment_job *job, char *memory, int64_t segments);

/* The same table, from slot `first` on. */
segment_table tw_segment_table_from(const segment_job *job, segment_table table, int64_t first);

/* Clears a table and reduces some rows into it. Returns the highest id among them, unless they come
 * from entries. */
int64_t tw_segment_table_reduce(const segment_job *job, segment_table table, segment_area area,
                                tw_range rows, char *scratch);

/* Writes a table to the outputs. */
void tw_segment_table_write(const segment_job *job, segment_table table, segment_area area,
                            char *scratch);

#endif
