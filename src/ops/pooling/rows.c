/* A vector holds neighbouring windows of one row, and permutes pick their columns out of whole
 * loads. It wins wherever W is the fastest axis. Other layouts are copied into that order, which
 * pays unless there are enough channels to fill a vector. */
#include <math.h>

#include "ops/pooling/forward.h"

/* Beyond this stride along W, a table holds too few elements to be worth loading. */
enum { WIDEST_STRIDE = 4 };

/* Measured with AVX-512: a plane's windows, a group's set-up and stores, a row under it, a column.
 */
#define NANOSECONDS_PER_PLANE 40.0
#define NANOSECONDS_PER_GROUP 2.0
#define NANOSECONDS_PER_TABLE 0.6
#define NANOSECONDS_PER_COLUMN 0.4
#define NANOSECONDS_PER_STAGED_ELEMENT 0.3

/* The kernel's offsets within a plane are 32-bit, and not negative. */
static bool reads_in_place(const pooling_problem *problem) {
    const pooling_view *x = &problem->x;
    int64_t reach = 0;
    for (int axis = 0; axis < POOLING_AXES; axis++) {
        if (x->strides[axis] < 0)
            return false;
        reach += (x->sides[axis] - 1) * x->strides[axis];
    }
    return reach <= INT32_MAX && x->strides[POOLING_W] >= 1 &&
           x->strides[POOLING_W] <= WIDEST_STRIDE;
}

/* A row of windows brings in the input's rows that the ones before it have not. */
static int64_t rows_ahead(const pooling_problem *problem) {
    double bytes = (double)(problem->x.sides[POOLING_W] * problem->x.strides[POOLING_W] *
                            tw_size(problem->dtype));
    for (int axis = POOLING_T; axis < POOLING_W; axis++)
        bytes *= fmax(fmin((double)problem->axes[axis].window, problem->axes[axis].step), 1);
    return (int64_t)fmin(ceil(POOLING_BYTES_AHEAD / bytes), POOLING_MOST_AHEAD);
}

static double cost(const tw_plan *plan) {
    const pooling_problem *problem = TW_PROBLEM(const pooling_problem, plan);
    const pooling_axis *axes = problem->axes, *w = &axes[POOLING_W];
    if (pooling_plane_size(&problem->x) > POOLING_LARGEST_PLANE)
        return INFINITY;
    const double lanes =
        (double)TW_KERNELS(tw_pooling_rows_kernels, plan->target.arch)->vector_bytes /
        (problem->dtype == TW_F64 ? 8 : 4);
    const double stride = reads_in_place(problem) ? (double)problem->x.strides[POOLING_W] : 1;
    const double room = fmax(2 * lanes / stride - (double)w->window, lanes / stride);
    const double groups = ceil((double)w->output / fmin(lanes, 1 + floor(room / fmax(w->step, 1))));
    const double tables = (double)axes[POOLING_T].window * (double)axes[POOLING_H].window;
    const double group = NANOSECONDS_PER_GROUP + tables * NANOSECONDS_PER_TABLE +
                         (double)w->window * NANOSECONDS_PER_COLUMN;
    const double rows = (double)(axes[POOLING_T].output * axes[POOLING_H].output);
    double staged = reads_in_place(problem) ? 0 : (double)pooling_plane_size(&problem->x);
    for (int i = POOLING_OUT; i <= POOLING_INDICES; i++)
        if (tw_present(&plan->call.outputs[i]) && !tw_layout_is_contiguous(&plan->call.outputs[i]))
            staged += rows * (double)w->output;
    return (double)(problem->x.batch * problem->x.channels) *
           (NANOSECONDS_PER_PLANE + rows * groups * group +
            NANOSECONDS_PER_STAGED_ELEMENT * staged);
}

static void tile(tw_plan *plan) {
    pooling_problem *problem = TW_PROBLEM(pooling_problem, plan);
    tw_pooling_tile(plan, problem->x.batch * problem->x.channels, cost(plan));
    if (!reads_in_place(problem)) {
        tw_plan_stage_input(plan, POOLING_X);
        tw_pooling_read_strides(plan);
    }
    tw_plan_stage_output(plan, POOLING_OUT);
    tw_plan_stage_output(plan, POOLING_INDICES);
    problem->ahead = tw_pooling_prefetches(plan) ? rows_ahead(problem) : 0;
}

static tw_status run(const tw_run *run) {
    return tw_pooling_run(run, TW_KERNELS(tw_pooling_rows_kernels, run->team.arch)->pool);
}

const tw_strategy tw_pooling_rows = {
    "rows", "W as the fastest axis, or few channels", cost, tile, tw_pooling_describe, run};
