/* One worker's way through the tiles: it finds each, and brings it to and from the kernels. */
#ifndef TW_OPS_ROWS_CURSOR_H
#define TW_OPS_ROWS_CURSOR_H

#include "ops/rows/tiling.h"

/* What the workers of a run share. */
typedef struct {
    const rows_problem *problem;
    const rows_tiling *tiling;
    const rows_kernels *kernels;
    const rows_formulas *formulas;
    const tw_copy_kernels *copy;
    const tw_team *team;
    char *data[ROWS_ROLES];
    char *workspace;
    tw_dtype wide;
    int64_t lanes;
} rows_job;

typedef struct {
    const rows_job *job;
    char *scratch, *stacks;
    int64_t lines;                    /* of the group, along the tiling's `lines` */
    int64_t origins[TW_MAX_OPERANDS]; /* of the group, in elements */
    int64_t fold; /* from there to the start of the axis, in a sum with folded axes */
    char *places[ROWS_OPERANDS]; /* of the tile, in the operands themselves */
    int64_t first, converted;    /* the tile's first step; that of the weight in scratch */
    rows_tile tile;
} rows_cursor;

void tw_rows_start(rows_cursor *self, const rows_job *job, int64_t task, void *scratch);
void tw_rows_open_group(rows_cursor *self, int64_t group);

/* Sets self->tile, but for its statistics, and packs the inputs. A reverse scan's pieces are
 * numbered from the end. */
void tw_rows_open_piece(rows_cursor *self, int64_t piece, bool to_map);

/* Unpacks the outputs of the tile. */
void tw_rows_close_piece(const rows_cursor *self);

/* Writes the totals of the group's lines as a sum's output. */
void tw_rows_write_totals(const rows_cursor *self, char *totals);

#endif
