/* Each worker owns a range of the output, and sweeps through the gradient that can land in it.
 *
 * The survey bounds where a position lands, so only a moving stretch of the output is live. Its
 * sums are zeroed just ahead of the sweep and rounded just behind it, in a ring that stays in the
 * cache. Every element gets its terms in the gradient's order from the one worker that owns it, so
 * the result does not depend on how the output is divided. */
#include <math.h>
#include <string.h>

#include "core/copy.h"
#include "ops/pooling/backward.h"

#define NANOSECONDS_PER_POSITION 0.5
#define NANOSECONDS_PER_BYTE 0.015

/* The live stretch begins and ends on multiples of this many elements: whole cache lines. */
#define GRAIN INT64_C(64)

/* A step covers about this many elements of the output, which fit the first-level cache. */
#define ELEMENTS_PER_STEP 2048.0

typedef struct {
    int64_t tasks, granule; /* how the output is divided */
    int64_t step;           /* positions in a step: within an image, or some whole images */
    int64_t ring_bytes;     /* for each task */
    int64_t drifts, rings;  /* workspace offsets */
    bool bypass;
} tiling;

typedef struct {
    const tw_run *run;
    const pooling_gradient *problem;
    const tiling *tiling;
    const pooling_sweep_kernels *kernels;
    tw_interval lag;
    double slope; /* elements for each position */
    bool wide;
    bool direct;      /* the sums are the output itself */
    int64_t capacity; /* the sums in a ring */
    int64_t band;     /* the most elements that one sweep covers */
} pass;

static double cost(const tw_plan *plan) {
    const pooling_gradient *problem = TW_PROBLEM(const pooling_gradient, plan);
    return (double)problem->images *
           (NANOSECONDS_PER_POSITION * (double)problem->positions +
            NANOSECONDS_PER_BYTE *
                (double)(problem->elements * tw_max(tw_size(problem->dtype), 4)));
}

static int64_t power_of_two_from(int64_t count) {
    return INT64_C(2) << tw_floor_log2(count - 1);
}

/* The most elements that are live at once, whatever the indices. */
static int64_t most_live(const pooling_gradient *problem, int64_t step) {
    return tw_max(step / tw_max(problem->positions, 1), 1) * problem->elements + 2 * GRAIN;
}

static void tile(tw_plan *plan) {
    pooling_gradient *problem = TW_PROBLEM(pooling_gradient, plan);
    tiling *self = TW_TILING(tiling, plan);
    const int64_t total = problem->images * problem->elements;
    const int64_t positions = tw_max(problem->positions, 1),
                  elements = tw_max(problem->elements, 1);
    plan->workers = tw_useful_workers(plan->workers, cost(plan));
    self->tasks = plan->workers;
    const bool even = problem->images % self->tasks == 0 || problem->images >= 8 * self->tasks;
    self->granule = even ? elements : GRAIN;
    const double step =
        fmin(ELEMENTS_PER_STEP * (double)positions / (double)elements, POOLING_STEP);
    self->step = step >= (double)positions
                     ? (int64_t)step / positions * positions
                     : tw_min(tw_round_up((int64_t)fmax(step, 1), 2 * GRAIN), positions);
    /* Rings for scattered indices take at most twice the output, and so a few sweeps each. */
    const int64_t share = total * tw_size(problem->dtype) / self->tasks;
    self->ring_bytes =
        tw_min(power_of_two_from(most_live(problem, self->step)) * 8,
               INT64_C(1) << tw_floor_log2(tw_max(2 * share, plan->target.scratch_bytes)));
    self->drifts = tw_plan_reserve(plan, plan->workers, sizeof(pooling_drift));
    self->rings = tw_plan_reserve(plan, self->tasks, self->ring_bytes + TW_WORKER_GAP);
    self->bypass = tw_plan_bypasses_cache(plan);
    problem->prefetches = tw_pooling_prefetches(plan);
}

static void describe(const tw_plan *plan, tw_text *text) {
    const pooling_gradient *problem = TW_PROBLEM(const pooling_gradient, plan);
    const tiling *self = TW_TILING(const tiling, plan);
    tw_text_add_split(text, "ranges", problem->images * problem->elements, self->tasks,
                      self->granule, "elements");
    tw_text_add_tiles(text, "steps", tw_max(problem->positions, self->step), self->step, "terms");
}

static char *output_at(const pass *self, int64_t element) {
    return (char *)self->run->outputs[POOLING_OUT].data + element * tw_size(self->problem->dtype);
}

/* Finishes the output up to `element`, and moves the ring's start there. */
static void retire(const pass *self, pooling_ring *ring, int64_t element) {
    const tw_dtype dtype = self->problem->dtype;
    while (ring->first < element && ring->count > 0) {
        const int64_t some =
            tw_min(tw_min(element - ring->first, ring->count), ring->capacity - ring->head);
        if (!self->direct) {
            self->kernels->finish(dtype, ring->wide, output_at(self, ring->first),
                                  ring->sums + ring->head * (ring->wide ? 8 : 4), some,
                                  self->tiling->bypass);
            ring->head = (ring->head + some) & (ring->capacity - 1);
        }
        ring->first += some;
        ring->count -= some;
    }
    if (ring->first < element) {
        memset(output_at(self, ring->first), 0, (size_t)((element - ring->first) * tw_size(dtype)));
        ring->first = element;
    }
    if (self->direct)
        ring->sums = output_at(self, ring->first);
}

/* Moves the ring's end up to `element`, with sums of zero. */
static void extend(pooling_ring *ring, int64_t element) {
    const int64_t size = ring->wide ? 8 : 4;
    while (ring->first + ring->count < element) {
        const int64_t tail = (ring->head + ring->count) & (ring->capacity - 1);
        const int64_t some = tw_min(element - ring->first - ring->count, ring->capacity - tail);
        memset(ring->sums + tail * size, 0, (size_t)(some * size));
        ring->count += some;
    }
}

/* The positions, counted over all images, that can land in a band of the output. */
static tw_range sources_of(const pass *self, tw_range band) {
    const pooling_gradient *problem = self->problem;
    const int64_t first = band.begin / problem->elements * problem->positions;
    const int64_t last = tw_ceil_div(band.end, problem->elements) * problem->positions;
    return (tw_range){
        (int64_t)fmax((double)first, ((double)band.begin - self->lag.high) / self->slope - 1),
        (int64_t)fmin((double)last, fmax(((double)band.end - self->lag.low) / self->slope + 2, 0))};
}

static void sweep(const pass *self, tw_range band, char *sums) {
    const pooling_gradient *problem = self->problem;
    const tw_tensor *inputs = self->run->inputs;
    const int64_t positions = problem->positions, step = self->tiling->step;
    const int64_t images_in_step = tw_max(step / positions, 1);
    const tw_range sources = sources_of(self, band);
    pooling_ring ring = {sums, self->wide, band.begin, .capacity = self->capacity};
    int64_t image = sources.begin / positions, position = sources.begin % positions;
    for (int64_t at = sources.begin, count; at < sources.end; at += count) {
        count = tw_min(tw_min(step, images_in_step * positions - position), sources.end - at);
        const int64_t low = tw_max((int64_t)((double)at * self->slope + self->lag.low) - 1,
                                   image * problem->elements);
        const int64_t high =
            tw_min((int64_t)((double)(at + count) * self->slope + self->lag.high) + 2,
                   (image + images_in_step) * problem->elements);
        retire(self, &ring, tw_min(low & -GRAIN, band.end));
        extend(&ring, tw_min((high + GRAIN - 1) & -GRAIN, band.end));
        const pooling_step some = {
            inputs[POOLING_GRAD].data,
            inputs[POOLING_INDICES].data,
            image,
            position,
            count,
            .inside = low >= band.begin && high <= band.end,
            .out = output_at(self, ring.first + (self->direct ? ring.count : 0)),
            .out_bytes = self->direct || !self->tiling->bypass
                             ? (int64_t)((double)count * self->slope) * tw_size(problem->dtype)
                             : 0};
        if (ring.count > 0)
            self->kernels->add(problem, &some, &ring);
        position += count;
        if (position == images_in_step * positions) {
            image += images_in_step;
            position = 0;
        }
    }
    retire(self, &ring, band.end);
}

static void sweep_range(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    const pass *self = argument;
    const pooling_gradient *problem = self->problem;
    const tiling *cut = self->tiling;
    const tw_range mine =
        tw_split(problem->images * problem->elements, cut->tasks, task, cut->granule);
    char *sums = self->run->workspace + cut->rings + task * (cut->ring_bytes + TW_WORKER_GAP);
    for (int64_t begin = mine.begin, end; begin < mine.end; begin = end) {
        end = begin + tw_min(self->band, mine.end - begin);
        if (problem->positions > 0)
            sweep(self, (tw_range){begin, end}, sums);
        else
            memset(output_at(self, begin), 0, (size_t)((end - begin) * tw_size(problem->dtype)));
    }
    if (cut->bypass)
        TW_KERNELS(tw_copy_kernels, self->run->team.arch)->fence();
}

static tw_status run(const tw_run *run) {
    const pooling_gradient *problem = TW_PROBLEM(const pooling_gradient, run->plan);
    const tiling *cut = TW_TILING(const tiling, run->plan);
    pooling_survey survey;
    TW_TRY(tw_pooling_survey(run, (pooling_drift *)(run->workspace + cut->drifts), &survey));
    pass self = {run,
                 problem,
                 cut,
                 TW_KERNELS(tw_pooling_sweep_kernels, run->team.arch),
                 survey.lag,
                 .slope = (double)problem->elements / (double)tw_max(problem->positions, 1),
                 .wide = problem->dtype == TW_F64 || !survey.short_sums};
    const double reach = survey.lag.high - survey.lag.low + (double)cut->step * self.slope + 4;
    const int64_t live =
        power_of_two_from((int64_t)fmin(reach + 2 * GRAIN, (double)most_live(problem, cut->step)));
    const int64_t size = self.wide ? 8 : 4, room = cut->ring_bytes / size;
    /* A ring pays for its copy if that can go past the cache, and the ring itself stays in it. */
    self.direct = size == tw_size(problem->dtype) &&
                  !(cut->bypass && live * size <= run->plan->target.scratch_bytes);
    self.capacity = self.direct ? live : tw_min(live, room);
    self.band = self.capacity < live ? self.capacity : TW_MAX_ELEMENTS;
    tw_parallel(&run->team, cut->tasks, sweep_range, &self);
    return TW_OK;
}

const tw_strategy tw_pooling_sweep = {"sweep", "every call", cost, tile, describe, run};
