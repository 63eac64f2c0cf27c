/* The pass that checks the indices also measures how far they stray from a straight line.
 *
 * A forward pass's index lies near its own window: along each axis, its share of the way through
 * the input is close to the window's share of the way through the output. The difference is its
 * drift. Multiplying by 2^32 / W, modulo 2^32, gives the share along W with no division, and
 * likewise for H.
 *
 * Positions with the same index differ in drift only by their own shares. So if all drifts along an
 * axis are within n windows of each other, at most n + 1 windows along it can name one element,
 * whatever the indices are. The product over the axes bounds the length of every sum. The slowest
 * axis is scaled so as not to wrap, and its drift also says where each position can land. */
#include "ops/pooling/backward.h"

/* A chain of f32 additions this long errs by less than 1e-5 of the sum of its terms' sizes. */
enum { LONGEST_F32_SUM = 160 };

#define NANOSECONDS_PER_INDEX 0.1

typedef struct {
    const pooling_gradient *problem;
    const pooling_survey_kernels *kernels;
    const char *indices;
    pooling_drift *drifts;
    int64_t tasks;
    bool measures;
    pooling_gauge gauge;
} pass;

static int slowest_axis(const pooling_gradient *problem) {
    return POOLING_AXES - problem->rank;
}

static pooling_gauge gauge_of(const pooling_gradient *problem) {
    pooling_gauge gauge = {0};
    uint64_t elements = 1, positions = (uint64_t)problem->channels;
    for (int axis = POOLING_W; axis > slowest_axis(problem); axis--) {
        elements *= (uint64_t)problem->input[axis];
        positions *= (uint64_t)problem->output[axis];
        gauge.scale[axis] = (uint32_t)(((UINT64_C(1) << 32) + elements / 2) / elements);
        gauge.pace[axis] = UINT64_MAX / positions;
    }
    const uint64_t scale = UINT64_C(1) << (29 - tw_floor_log2(problem->plane));
    gauge.scale[slowest_axis(problem)] = (uint32_t)scale;
    gauge.pace[slowest_axis(problem)] =
        ((uint64_t)problem->plane * scale << 32) / (uint64_t)problem->positions;
    return gauge;
}

static void survey_part(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    const pass *self = argument;
    const pooling_gradient *problem = self->problem;
    if (self->measures) {
        const int64_t blocks = problem->images * tw_ceil_div(problem->positions, POOLING_BLOCK);
        self->drifts[task] = self->kernels->drift(problem, &self->gauge, self->indices,
                                                  tw_split(blocks, self->tasks, task, 1));
    } else {
        const tw_range mine =
            tw_split(problem->images * problem->positions, self->tasks, task, TW_LINE);
        self->drifts[task].outside = self->kernels->any_outside(problem, self->indices, mine);
    }
}

static pooling_survey conclude(const pass *self) {
    const pooling_gradient *problem = self->problem;
    pooling_survey survey = {0};
    double terms = 1;
    for (int axis = slowest_axis(problem); axis < POOLING_AXES; axis++) {
        int64_t low = INT32_MAX, high = INT32_MIN;
        for (int64_t task = 0; task < self->tasks; task++) {
            low = tw_min(low, self->drifts[task].low[axis]);
            high = tw_max(high, self->drifts[task].high[axis]);
        }
        low -= POOLING_BLOCK;
        high += POOLING_BLOCK;
        double whole = 0x1p32;
        if (axis == slowest_axis(problem)) {
            const double scale = self->gauge.scale[axis], channels = (double)problem->channels;
            whole = scale * (double)problem->plane;
            survey.lag = (tw_interval){(double)low / scale * channels,
                                       ((double)high / scale + 1) * channels};
        }
        const int64_t windows = problem->output[axis];
        terms *=
            (double)tw_min((int64_t)((double)(high - low) / whole * (double)windows) + 1, windows);
    }
    survey.short_sums = terms <= LONGEST_F32_SUM;
    return survey;
}

tw_status tw_pooling_survey(const tw_run *run, pooling_drift *drifts, pooling_survey *survey) {
    const pooling_gradient *problem = TW_PROBLEM(const pooling_gradient, run->plan);
    const tw_tensor *indices = &run->inputs[POOLING_INDICES];
    const int64_t count = problem->images * problem->positions;
    const bool few = problem->positions <= LONGEST_F32_SUM * problem->channels;
    const bool countable = pooling_is_countable(problem);
    pass self = {problem,
                 TW_KERNELS(tw_pooling_survey_kernels, run->team.arch),
                 indices->data,
                 drifts,
                 .tasks =
                     tw_useful_workers(run->team.workers, NANOSECONDS_PER_INDEX * (double)count),
                 .measures = !few && countable && problem->plane > 0};
    if (self.measures)
        self.gauge = gauge_of(problem);
    tw_parallel(&run->team, self.tasks, survey_part, &self);
    for (int64_t task = 0; task < self.tasks; task++)
        if (drifts[task].outside)
            return tw_pooling_bad_index(indices, problem->plane);
    const double elements = (double)problem->elements;
    *survey =
        self.measures ? conclude(&self) : (pooling_survey){few && countable, {-elements, elements}};
    return TW_OK;
}
