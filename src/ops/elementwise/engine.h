/* The element-wise engine.
 *
 * A problem is a few merged axes, and a tile is a box in them. A kernel sees the box as a matrix:
 * its columns are the last axes, flattened, and its rows are one other axis. An operand that is
 * dense along the columns, or constant along them, is used where it lies. Any other is staged: the
 * tile's part of it is gathered, converted and repeated into scratch. Operands are numbered with
 * the inputs first, and sets of them are bit masks. */
#ifndef TW_OPS_ELEMENTWISE_ENGINE_H
#define TW_OPS_ELEMENTWISE_ENGINE_H

#include "core/axes.h"
#include "ops/elementwise/family.h"

typedef struct {
    const ew_formula *formula;
    tw_axes axes;  /* at least one, in memory order */
    int64_t count; /* of positions */
    tw_dtype promoted, dtypes[EW_MAX_OPERANDS];
    unsigned sums; /* the outputs that several positions add to */
    bool totals;   /* the one output is a single sum, which the kernel can form */
    double scale;
} ew_problem;

/* How an output's sums are shared out. A cell is the tiles that add to the same elements. */
typedef struct {
    int64_t cells, tiles_per_cell, elements_per_cell;
    int64_t parts; /* of each cell, summed apart and then merged in order */
} ew_summation;

typedef struct {
    int first_column, row_axis; /* row_axis is -1 if a tile has one row */
    int64_t extents[TW_MAX_RANK], counts[TW_MAX_RANK], tiles, tasks;

    tw_dtype dtype, seen[EW_MAX_OPERANDS]; /* the kernel's type, and each operand's as it sees it */
    unsigned splats, staged;
    bool streams;

    int64_t buffers[EW_MAX_OPERANDS], spare, accumulators; /* scratch offsets */
    ew_summation summations[EW_MAX_OUTPUTS];
    int64_t partials; /* a workspace offset */
} ew_tiling;

TW_INLINE bool ew_has(unsigned set, int operand) {
    return set >> operand & 1;
}

/* tiling.c. A strategy is a limit on how many axes the columns may have. */
extern const tw_strategy tw_ew_rows, tw_ew_flat;
double tw_ew_cost(const tw_plan *plan, int column_axes);
void tw_ew_tile(tw_plan *plan, int column_axes);
void tw_ew_describe(const tw_plan *plan, tw_text *text);

/* run.c */
tw_status tw_ew_run(const tw_run *run);

/* One run, as its tasks share it. */
typedef struct {
    const tw_run *run;
    const ew_problem *problem;
    const ew_tiling *tiling;
    char *data[EW_MAX_OPERANDS];
} ew_job;

/* A task's place among the tiles. */
typedef struct {
    const ew_job *job;
    char *scratch;
    int order[TW_MAX_RANK]; /* of the axes, the slowest first */
    int64_t index[TW_MAX_RANK], extents[TW_MAX_RANK];
    char *origins[EW_MAX_OPERANDS];
    const char *held[EW_MAX_INPUTS]; /* the origin of what each input's buffer holds */
    ew_block block;
} ew_cursor;

/* Starts at tile number `tile`. The axes that operand `summed` is summed over move fastest; with
 * -1, the order is that of memory. */
void tw_ew_seek(ew_cursor *self, const ew_job *job, void *scratch, int summed, int64_t tile);
void tw_ew_advance(ew_cursor *self);

/* Runs the kernel on the tile, and writes the outputs that are not sums. */
double tw_ew_compute(ew_cursor *self);

/* staging.c. Brings the tile's part of an input to the kernel. */
ew_matrix tw_ew_load(const ew_cursor *cursor, int operand);

/* Writes the tile's part of an output from dense values, which are not in the spare buffer. */
void tw_ew_store(const ew_cursor *cursor, int operand, char *values, tw_dtype dtype);

/* The repeats that take an operand's distinct elements to the tile's shape along the axes from
 * `first_axis` on, the innermost first. Returns their number. */
int tw_ew_repeats(const ew_cursor *cursor, int operand, int first_axis, ew_runs *repeats);

/* How many distinct elements an operand has in a box, or in all if `extents` is null. */
int64_t tw_ew_distinct(const tw_axes *axes, const int64_t *extents, int operand);

/* sums.c */
void tw_ew_plan_sums(tw_plan *plan);
void tw_ew_run_sums(const ew_job *job, int operand);

#endif
