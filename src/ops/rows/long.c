/* A tile is a piece of one row. It wins when rows outgrow the cache or are fewer than the workers:
 * each piece is reduced while it is in the cache, and workers share a row. */
#include "ops/rows/tiling.h"

/* A row is cut into about this many pieces, within these lengths. */
enum { PIECES = 8, SHORTEST = 512, LONGEST = 8192 };

static rows_shape shape_of(const tw_plan *plan) {
    const int64_t length = rows_problem_of(plan)->axis.length;
    rows_shape shape = {.lines = length > SHORTEST};
    const int64_t longest =
        tw_min(tw_min(LONGEST, tw_rows_cached(plan)), tw_rows_room(plan, shape));
    shape.length =
        tw_rows_even(length, tw_min(tw_max(length / PIECES, SHORTEST), longest), TW_LINE);
    return shape;
}

static double cost(const tw_plan *plan) {
    return tw_rows_cost(plan, shape_of(plan));
}

static void tile(tw_plan *plan) {
    tw_rows_tile(plan, shape_of(plan));
}

const tw_strategy tw_rows_long = {
    "long",     "rows that are very long, or too few to share out", cost, tile, tw_rows_describe,
    tw_rows_run};
