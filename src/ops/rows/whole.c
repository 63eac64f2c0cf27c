/* A tile is a few whole rows, with vectors along them. It wins when a row fits the cache: memory is
 * read once, softmax takes each exponential once, and the rows share their divisions and roots. */
#include "ops/rows/tiling.h"

/* The weight's gradient adds this many rows in one chain. */
enum { MOST_LINES = 128 };

static rows_shape shape_of(const tw_plan *plan) {
    const rows_problem *problem = rows_problem_of(plan);
    rows_shape shape = {.length = problem->axis.length};
    const int64_t room = tw_rows_room(plan, shape);
    const int64_t lines = tw_min(room, tw_rows_cached(plan)) / shape.length;
    if (shape.length <= tw_min(room, rows_kernels_of(plan)->longest_along))
        shape.lines = tw_rows_even(problem->lines.length, tw_clamp(lines, 1, MOST_LINES), 1);
    return shape;
}

static double cost(const tw_plan *plan) {
    return tw_rows_cost(plan, shape_of(plan));
}

static void tile(tw_plan *plan) {
    tw_rows_tile(plan, shape_of(plan));
}

const tw_strategy tw_rows_whole = {"whole", "rows that fit the cache", cost,
                                   tile,    tw_rows_describe,          tw_rows_run};
