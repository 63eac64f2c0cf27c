/* A tile's columns are the innermost axis alone. It wins when that axis is long: an operand that is
 * broadcast along it stays in a register, and nothing passes through scratch. */
#include "ops/elementwise/engine.h"

static double cost(const tw_plan *plan) {
    return tw_ew_cost(plan, 1);
}

static void tile(tw_plan *plan) {
    tw_ew_tile(plan, 1);
}

const tw_strategy tw_ew_rows = {"rows", "a long innermost axis", cost,
                                tile,   tw_ew_describe,          tw_ew_run};
