/* How a problem is cut into tiles. A strategy chooses their shape, and the rest follows from it.
 *
 * The lines of one tile are a *group*, and their tiles in order are its *pieces*. The statistics of
 * pieces meet in a pairwise tree. Workers take whole groups, or *parts* of one that are subtrees,
 * so the number of workers changes no bit. */
#ifndef TW_OPS_ROWS_TILING_H
#define TW_OPS_ROWS_TILING_H

#include "ops/rows/family.h"

/* The shortest runs of output that are worth storing past the cache. */
#define ROWS_STREAM_BYTES (TW_KIB / 2)

typedef struct {
    bool across; /* the kernels' orientation */
    bool turned; /* whether memory has the other one, so that tiles are transposed */
    bool slabs;  /* a tile has all of `lines`, for each of several places on the next axis out */
    int64_t lines, length; /* a tile's most, with `lines` along that next axis; 0 if none suits */
} rows_shape;

/* Leaves of a pairwise tree, shared out in parts of a power of two. */
typedef struct {
    int64_t leaves, part_leaves, parts;
    int64_t node_bytes;
    int64_t stack, partials; /* workspace offsets: within a task's share, and of the parts' nodes */
} rows_reduction;

typedef struct {
    rows_shape shape;
    tw_dtype dtype; /* the kernels' */
    tw_axes outer;
    tw_axis lines, inner; /* `inner` has length 1 except in slabs */
    int64_t blocks, cuts; /* tiles over `lines`, and over the axis */
    int64_t groups, pieces;

    bool packs[ROWS_OPERANDS]; /* whether an operand's tiles go through scratch */
    bool keeps, converts_weight;

    int64_t buffers[ROWS_OPERANDS + 1], spares[2], weight_buffer, extra; /* scratch offsets */
    /* Bytes to the tile that is worth prefetching, while one is reduced and while it is mapped. */
    int64_t upcoming[2][ROWS_OPERANDS];

    rows_reduction statistics; /* of the pieces of a group */
    rows_reduction weights;    /* of the weight's gradient, over runs of `leaf_groups` groups */
    int64_t leaf_groups;
    int64_t stacks, stack_bytes;    /* a share of the workspace for each task */
    int64_t settled, settled_bytes; /* each group's statistics, where the map is a step apart */
} rows_tiling;

TW_INLINE const rows_problem *rows_problem_of(const tw_plan *plan) {
    return TW_PROBLEM(const rows_problem, plan);
}

TW_INLINE const rows_kernels *rows_kernels_of(const tw_plan *plan) {
    return TW_KERNELS(tw_rows_kernels, plan->target.arch);
}

/* The lanes of a vector that the problem computes in. */
TW_INLINE int64_t rows_lanes(const tw_plan *plan) {
    return rows_kernels_of(plan)->vector_bytes / tw_size(rows_wide(rows_problem_of(plan)->dtype));
}

/* Whether neighbouring lines are closer in memory than the elements of one. */
bool tw_rows_lines_are_closer(const rows_problem *problem);

/* The most elements that scratch allows a tile of this orientation. */
int64_t tw_rows_room(const tw_plan *plan, rows_shape shape);

/* The elements of a tile that stays in the first-level cache from one pass to the next. */
int64_t tw_rows_cached(const tw_plan *plan);

/* The least multiple of `granule` that cuts `total` into as few tiles as `most` does, or `total`.
 */
int64_t tw_rows_even(int64_t total, int64_t most, int64_t granule);

/* The parts of a strategy. */
double tw_rows_cost(const tw_plan *plan, rows_shape shape);
void tw_rows_tile(tw_plan *plan, rows_shape shape);
void tw_rows_describe(const tw_plan *plan, tw_text *text);
tw_status tw_rows_run(const tw_run *run);

extern const tw_strategy tw_rows_whole, tw_rows_long, tw_rows_short, tw_rows_columns,
    tw_rows_narrow;

#endif
