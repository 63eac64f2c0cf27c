/* How every forward strategy runs: it checks the samples, and hands tiles to its kernel. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "ops/pooling/forward.h"

/* A worker with more to do than this takes it in several tasks, to even out delays. */
#define NANOSECONDS_PER_TASK 100e3
enum { MOST_TASKS_PER_WORKER = 8 };

/* Each image is cut into `parts` along `axis`, and the tasks share all the images' parts. */
typedef struct {
    int64_t images, parts, tasks;
    int axis;
} tiling;

typedef struct {
    pooling_job job;
    const tiling *tiling;
    pooling_kernel *kernel;
} pass;

tw_status tw_pooling_fresh_seed(int64_t *seed) {
    if (getentropy(seed, sizeof *seed) != 0)
        return tw_fail(TW_ERROR_VALUE, "give samples or a seed: the system has none to give (%s)",
                       strerror(errno));
    return TW_OK;
}

void tw_pooling_read_strides(tw_plan *plan) {
    pooling_problem *problem = TW_PROBLEM(pooling_problem, plan);
    const tw_tensor *x = &plan->call.inputs[POOLING_X];
    problem->x = tw_pooling_view(x, problem->rank);
    problem->x_reach = tw_layout_extent(x).end / tw_size(x->dtype);
}

void tw_pooling_tile(tw_plan *plan, int64_t images, double nanoseconds) {
    const pooling_axis *axes = TW_PROBLEM(const pooling_problem, plan)->axes;
    tiling *self = TW_TILING(tiling, plan);
    if (tw_tensor_count(&plan->call.outputs[POOLING_OUT]) == 0)
        return;
    plan->workers = tw_useful_workers(plan->workers, nanoseconds);
    const double each = nanoseconds / plan->workers / NANOSECONDS_PER_TASK;
    const int64_t tasks = plan->workers * (plan->workers == 1 || each < 1 ? 1
                                           : each < MOST_TASKS_PER_WORKER ? (int64_t)each
                                                                          : MOST_TASKS_PER_WORKER);
    const bool even = images % tasks == 0 || images >= 8 * (int64_t)plan->workers;
    const int64_t parts = even ? 1 : tw_max(plan->workers, tw_ceil_div(tasks, images));
    /* The slowest axis that is long enough to cut evenly, or else the longest. */
    for (int axis = 1; axis < POOLING_AXES && axes[self->axis].output < 2 * parts; axis++)
        if (axes[axis].output > axes[self->axis].output)
            self->axis = axis;
    self->images = images;
    self->parts = tw_min(parts, axes[self->axis].output);
    self->tasks = tw_min(tasks, images * self->parts);
}

void tw_pooling_describe(const tw_plan *plan, tw_text *text) {
    static const char *const keys[] = {"parts along T", "parts along H", "parts along W"};
    const pooling_axis *axes = TW_PROBLEM(const pooling_problem, plan)->axes;
    const tiling *self = TW_TILING(const tiling, plan);
    if (self->tasks == 0)
        return;
    if (self->parts > 1)
        tw_text_add_split(text, keys[self->axis], axes[self->axis].output, self->parts, 1,
                          "windows");
    tw_text_add_split(text, "tasks", self->images * self->parts, self->tasks, 1,
                      self->parts > 1 ? "parts" : "images");
    tw_text_add_tiles(text, "tiles along W", axes[POOLING_W].output, POOLING_TILE_SIDE, "windows");
}

/* Cuts a box into tiles that the kernel can take. */
static void pool_box(const pass *self, const pooling_tile *whole) {
    const tw_range *box = whole->box;
    pooling_tile tile = *whole;
    for (int64_t t = box[POOLING_T].begin; t < box[POOLING_T].end; t += POOLING_TILE_SIDE)
        for (int64_t h = box[POOLING_H].begin; h < box[POOLING_H].end; h += POOLING_TILE_SIDE)
            for (int64_t w = box[POOLING_W].begin; w < box[POOLING_W].end; w += POOLING_TILE_SIDE) {
                const int64_t corner[] = {t, h, w};
                for (int axis = 0; axis < POOLING_AXES; axis++)
                    tile.box[axis] = (tw_range){
                        corner[axis], tw_min(corner[axis] + POOLING_TILE_SIDE, box[axis].end)};
                self->kernel(&self->job, &tile);
            }
}

static void pool_parts(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    const pass *self = argument;
    const tiling *cut = self->tiling;
    const pooling_axis *axes = self->job.problem->axes;
    const tw_range mine = tw_split(cut->images * cut->parts, cut->tasks, task, 1);
    pooling_tile tile = {mine, {{0, axes[0].output}, {0, axes[1].output}, {0, axes[2].output}}};
    if (cut->parts == 1) {
        pool_box(self, &tile);
        return;
    }
    /* A task's parts of one image lie side by side, and go together. */
    const int64_t side = axes[cut->axis].output;
    for (int64_t image = mine.begin / cut->parts; image * cut->parts < mine.end; image++) {
        const int64_t first = tw_max(mine.begin - image * cut->parts, 0);
        const int64_t last = tw_min(mine.end - image * cut->parts, cut->parts) - 1;
        tile.images = (tw_range){image, image + 1};
        tile.box[cut->axis] = (tw_range){tw_split(side, cut->parts, first, 1).begin,
                                         tw_split(side, cut->parts, last, 1).end};
        pool_box(self, &tile);
    }
}

static tw_status check_samples(const tw_tensor *samples, tw_arch arch) {
    const int64_t count = tw_tensor_count(samples);
    if (TW_KERNELS(tw_pooling_sample_kernels, arch)->in_range(samples->dtype, samples->data, count))
        return TW_OK;
    int64_t place = 0;
    double sample;
    while ((sample = tw_load_real(samples->dtype, samples->data, place)) >= 0 && sample <= 1 &&
           place + 1 < count)
        place++;
    return tw_fail(TW_ERROR_VALUE, "samples must be from 0 to 1, got %.9g at element %" PRId64,
                   sample, place);
}

tw_status tw_pooling_run(const tw_run *run, pooling_kernel *kernel) {
    const tw_tensor *samples = &run->inputs[POOLING_SAMPLES];
    const tw_tensor *indices = &run->outputs[POOLING_INDICES];
    const tw_value *given = &run->plan->call.attributes[POOLING_SEED];
    int64_t seed = given->integer;
    if (tw_present(samples))
        TW_TRY(check_samples(samples, run->team.arch));
    else if (given->kind == TW_NONE)
        TW_TRY(tw_pooling_fresh_seed(&seed));
    pass self = {{TW_PROBLEM(const pooling_problem, run->plan),
                  run->inputs[POOLING_X].data,
                  {run->outputs[POOLING_OUT].data, tw_present(indices) ? indices->data : NULL,
                   indices->dtype},
                  tw_present(samples) ? samples->data : NULL,
                  samples->dtype,
                  (uint64_t)seed},
                 TW_TILING(const tiling, run->plan),
                 kernel};
    tw_parallel(&run->team, self.tiling->tasks, pool_parts, &self);
    return TW_OK;
}
