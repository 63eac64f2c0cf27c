/* One window at a time, with any strides and 64-bit counts. It wins when a few small windows would
 * otherwise need a copy of a large input, and takes the planes that 32-bit lanes cannot count. */
#include <math.h>

#include "ops/pooling/forward.h"

#define NANOSECONDS_PER_PLANE 50.0
#define NANOSECONDS_PER_WINDOW 8.0
#define NANOSECONDS_PER_ELEMENT 4.0

static double cost(const tw_plan *plan) {
    const pooling_problem *problem = TW_PROBLEM(const pooling_problem, plan);
    double windows = 1, elements = 1;
    for (int axis = 0; axis < POOLING_AXES; axis++) {
        windows *= (double)problem->axes[axis].output;
        elements *= (double)problem->axes[axis].window;
    }
    return (double)(problem->x.batch * problem->x.channels) *
           (NANOSECONDS_PER_PLANE +
            windows * (NANOSECONDS_PER_WINDOW + NANOSECONDS_PER_ELEMENT * elements));
}

static void tile(tw_plan *plan) {
    const pooling_view *x = &TW_PROBLEM(const pooling_problem, plan)->x;
    tw_pooling_tile(plan, x->batch * x->channels, cost(plan));
    tw_plan_stage_output(plan, POOLING_OUT);
    tw_plan_stage_output(plan, POOLING_INDICES);
}

/* `x` is the plane's offset in x, and `out` the window's in the outputs. */
static void pool_window(const pooling_job *job, int64_t x, const int64_t *corner, int64_t out) {
    const pooling_problem *problem = job->problem;
    const pooling_axis *axes = problem->axes;
    const int64_t *strides = problem->x.strides;
    double best = -INFINITY;
    int64_t index = -1;
    for (int64_t t = corner[0]; t < corner[0] + axes[0].window; t++)
        for (int64_t h = corner[1]; h < corner[1] + axes[1].window; h++)
            for (int64_t w = corner[2]; w < corner[2] + axes[2].window; w++) {
                const double value = tw_load_real(
                    problem->dtype, job->x, x + t * strides[0] + h * strides[1] + w * strides[2]);
                if (index < 0 || value > best || isnan(value)) {
                    best = value;
                    index = (t * axes[1].input + h) * axes[2].input + w;
                }
            }
    tw_store_real(problem->dtype, job->results.out, out, best);
    if (job->results.indices)
        tw_store_integer(problem->index_dtype, job->results.indices, out, index);
}

static void find_starts(const pooling_job *job, int64_t plane, int axis, tw_range windows,
                        int64_t *starts) {
    const pooling_problem *problem = job->problem;
    const int64_t place = pooling_sample_place(problem->rank, plane, axis);
    const double sample = axis < POOLING_AXES - problem->rank ? 0
                          : job->samples ? tw_load_real(job->sample_dtype, job->samples, place)
                                         : pooling_seeded_sample(job->seed, place);
    for (int64_t i = windows.begin; i < windows.end; i++)
        starts[i - windows.begin] =
            tw_pooling_start(&problem->axes[axis], problem->math, sample, i);
}

static void pool(const pooling_job *job, const pooling_tile *tile) {
    const pooling_axis *axes = job->problem->axes;
    const pooling_view *x = &job->problem->x;
    const tw_range *box = tile->box;
    for (int64_t plane = tile->images.begin; plane < tile->images.end; plane++) {
        const int64_t from =
            plane / x->channels * x->batch_stride + plane % x->channels * x->channel_stride;
        int64_t starts[POOLING_AXES][POOLING_TILE_SIDE];
        for (int axis = 0; axis < POOLING_AXES; axis++)
            find_starts(job, plane, axis, box[axis], starts[axis]);
        for (int64_t t = box[0].begin; t < box[0].end; t++)
            for (int64_t h = box[1].begin; h < box[1].end; h++)
                for (int64_t w = box[2].begin; w < box[2].end; w++)
                    pool_window(
                        job, from,
                        (int64_t[]){starts[0][t - box[0].begin], starts[1][h - box[1].begin],
                                    starts[2][w - box[2].begin]},
                        ((plane * axes[0].output + t) * axes[1].output + h) * axes[2].output + w);
    }
}

static tw_status run(const tw_run *run) {
    return tw_pooling_run(run, pool);
}

const tw_strategy tw_pooling_elements = {
    "elements", "few windows in an odd layout, and huge planes", cost, tile, tw_pooling_describe,
    run};
