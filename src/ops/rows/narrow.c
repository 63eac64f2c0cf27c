/* A few interleaved lines are transposed in registers, and vectors go along them. It wins when the
 * axis is long and less than a vector lies inside it, as in the column sums of a tall matrix. */
#include "ops/rows/tiling.h"

enum { MOST_LINES = 32 };

static rows_shape shape_of(const tw_plan *plan) {
    const rows_problem *problem = rows_problem_of(plan);
    const int64_t lines = problem->lines.length, length = problem->axis.length;
    rows_shape shape = {.turned = true};
    if (lines == 1 || lines > MOST_LINES)
        return shape;
    /* Whole lines are turned once and pieces twice, which is worth a larger tile. */
    const int64_t cached = tw_min(tw_rows_cached(plan), 4096), room = tw_rows_room(plan, shape);
    const bool whole = lines * length <= tw_min(room, 4 * cached);
    shape.lines = lines;
    shape.length = whole ? length : tw_rows_even(length, tw_min(room, cached) / lines, 16);
    return shape;
}

static double cost(const tw_plan *plan) {
    return tw_rows_cost(plan, shape_of(plan));
}

static void tile(tw_plan *plan) {
    tw_rows_tile(plan, shape_of(plan));
}

const tw_strategy tw_rows_narrow = {
    "narrow", "a long axis with few elements inside it", cost, tile, tw_rows_describe, tw_rows_run};
