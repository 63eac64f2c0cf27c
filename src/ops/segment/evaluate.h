/* Making a tile of a source's rows. */
#ifndef TW_OPS_SEGMENT_EVALUATE_H
#define TW_OPS_SEGMENT_EVALUATE_H

#include "ops/segment/problem.h"

/* The most that a tile of a formula's results holds. */
typedef struct {
    int64_t rows, bytes;
} segment_tile_limits;

segment_tile_limits tw_segment_formula_limits(const tw_target *target);

/* Some columns of some rows. */
typedef struct {
    const int64_t *rows; /* their numbers, or null if they follow on from `first` */
    int64_t first, count;
    int64_t known; /* how many numbers there are; those past `count` are the next tile's */
    int64_t column, width;
} segment_window;

/* The rows in a tile of `width` columns, for a formula of this type. */
int64_t tw_segment_formula_rows(segment_tile_limits limits, tw_dtype dtype, int64_t width);

/* The scratch that tw_segment_evaluate() needs. */
int64_t tw_segment_formula_scratch(segment_tile_limits limits);

/* Writes the window's results densely, in the source's type if `rounded` and otherwise in the one
 * that it computes in. */
void tw_segment_evaluate(tw_arch arch, const segment_source *source, const segment_window *window,
                         bool rounded, char *results, char *scratch);

#endif
