/* A tile's columns run across as many inner axes as fit. It wins when the innermost axis is short:
 * vectors stay full, at the price of repeating broadcast operands in scratch. */
#include <math.h>

#include "ops/elementwise/engine.h"

static double cost(const tw_plan *plan) {
    const ew_problem *problem = TW_PROBLEM(const ew_problem, plan);
    return problem->axes.rank > 1 ? tw_ew_cost(plan, TW_MAX_RANK) : INFINITY;
}

static void tile(tw_plan *plan) {
    tw_ew_tile(plan, TW_MAX_RANK);
}

const tw_strategy tw_ew_flat = {"flat", "a short innermost axis", cost,
                                tile,   tw_ew_describe,           tw_ew_run};
