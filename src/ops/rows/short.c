/* Many short rows are transposed in registers, so that each lane has a row to itself. It wins when
 * a row is a few vectors at most: no lane is idle, and nothing is summed across lanes. A short axis
 * with a few elements inside it is taken the same way, the two together as one row. */
#include "ops/rows/tiling.h"

enum { LONGEST = 512, MOST_INNER = 64, MOST_VECTORS = 64 };

static rows_shape shape_of(const tw_plan *plan) {
    const rows_problem *problem = rows_problem_of(plan);
    const tw_axes *outer = &problem->outer;
    rows_shape shape = {.across = true,
                        .turned = true,
                        .slabs = tw_rows_lines_are_closer(problem) && outer->rank > 0,
                        .length = problem->axis.length};
    const int64_t inner = shape.slabs ? problem->lines.length : 1;
    const int64_t rows = shape.slabs ? outer->axis[outer->rank - 1].length : problem->lines.length;
    const int64_t width = shape.length * inner, lanes = rows_lanes(plan);
    if (width > LONGEST || inner > MOST_INNER || rows == 1)
        return shape;
    const int64_t most = tw_min(tw_rows_cached(plan) / width, MOST_VECTORS * lanes / inner);
    const int64_t fitting = tw_min(tw_max(most, lanes), tw_rows_room(plan, shape) / width);
    shape.lines = fitting ? tw_rows_even(rows, fitting, lanes) : 0;
    return shape;
}

static double cost(const tw_plan *plan) {
    return tw_rows_cost(plan, shape_of(plan));
}

static void tile(tw_plan *plan) {
    tw_rows_tile(plan, shape_of(plan));
}

const tw_strategy tw_rows_short = {"short", "very short rows", cost,
                                   tile,    tw_rows_describe,  tw_rows_run};
