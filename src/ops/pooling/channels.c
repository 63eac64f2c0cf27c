/* A vector holds one window of many channels. It wins when the channels are last and fill a good
 * part of a vector: nothing is transposed, and what lies between the windows is never read. */
#include <math.h>

#include "ops/pooling/forward.h"

/* Measured with AVX-512: a vector's set-up and stores, a row of its windows, and an element. */
#define NANOSECONDS_PER_VECTOR 5.0
#define NANOSECONDS_PER_ROW 0.6
#define NANOSECONDS_PER_TAP 0.6

static bool applies(const tw_plan *plan) {
    const pooling_problem *problem = TW_PROBLEM(const pooling_problem, plan);
    const tw_tensor *outputs = plan->call.outputs;
    return problem->x.channel_stride == 1 &&
           pooling_plane_size(&problem->x) <= POOLING_LARGEST_PLANE &&
           tw_pooling_is_dense_channels_last(&outputs[POOLING_OUT], problem->rank) &&
           (problem->index_dtype == TW_ABSENT ||
            tw_pooling_is_dense_channels_last(&outputs[POOLING_INDICES], problem->rank));
}

static double cost(const tw_plan *plan) {
    const pooling_problem *problem = TW_PROBLEM(const pooling_problem, plan);
    const pooling_axis *axes = problem->axes;
    if (!applies(plan))
        return INFINITY;
    const int64_t lanes = TW_KERNELS(tw_pooling_channels_kernels, plan->target.arch)->vector_bytes /
                          (problem->dtype == TW_F64 ? 8 : 4);
    double vectors = (double)(problem->x.batch * tw_ceil_div(problem->x.channels, lanes));
    double covered[POOLING_AXES];
    for (int axis = 0; axis < POOLING_AXES; axis++) {
        vectors *= (double)axes[axis].output;
        covered[axis] = (double)axes[axis].window + (axes[axis].output > 2);
    }
    return vectors * (NANOSECONDS_PER_VECTOR +
                      covered[POOLING_T] * covered[POOLING_H] *
                          (NANOSECONDS_PER_ROW + NANOSECONDS_PER_TAP * covered[POOLING_W]));
}

static void tile(tw_plan *plan) {
    pooling_problem *problem = TW_PROBLEM(pooling_problem, plan);
    const pooling_axis *axes = problem->axes;
    tw_pooling_tile(plan, problem->x.batch, cost(plan));
    /* A window brings in the elements that the ones before it have not. */
    double bytes = (double)(problem->x.channels * tw_size(problem->dtype));
    for (int axis = 0; axis < POOLING_AXES; axis++)
        bytes *= fmax(fmin((double)axes[axis].window + 1, axes[axis].step), 1);
    if (tw_pooling_prefetches(plan))
        problem->ahead = (int64_t)fmin(ceil(POOLING_BYTES_AHEAD / bytes), POOLING_MOST_AHEAD);
}

static tw_status run(const tw_run *run) {
    return tw_pooling_run(run, TW_KERNELS(tw_pooling_channels_kernels, run->team.arch)->pool);
}

const tw_strategy tw_pooling_channels = {
    "channels", "channels-last tensors with many channels", cost, tile, tw_pooling_describe, run};
