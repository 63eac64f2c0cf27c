/* Outputs that several positions add to. A tile's terms are added pairwise in the computing type,
 * and the tiles of a cell in double. Few cells are cut into parts, to have work for every worker.
 * All those boundaries follow from the problem, so the workers' number changes no bit. */
#include <string.h>

#include "core/copy.h"
#include "ops/elementwise/engine.h"

/* Cells are cut until there are this many parts in all, within this much workspace. */
enum { ENOUGH_PARTS = 256 };
#define PARTIAL_BYTES (256 * TW_KIB)

/* A part has at least this many terms for each sum, so that merging costs little. */
enum { LEAST_TERMS = 16 };

typedef struct {
    const ew_job *job;
    int operand;
    const ew_summation *shares;
    const ew_tile_kernels *kernels;
    double *partials;
    int64_t tasks;
} pass;

void tw_ew_plan_sums(tw_plan *plan) {
    const ew_problem *problem = TW_PROBLEM(const ew_problem, plan);
    ew_tiling *tiling = TW_TILING(ew_tiling, plan);
    const tw_axes *axes = &problem->axes;
    int64_t most_elements = 0, most_partials = 0;
    for (int k = problem->formula->inputs; k < axes->operands; k++) {
        if (!ew_has(problem->sums, k))
            continue;
        ew_summation *self = &tiling->summations[k - problem->formula->inputs];
        self->cells = tw_ew_distinct(axes, tiling->counts, k);
        self->tiles_per_cell = tiling->tiles / self->cells;
        self->elements_per_cell = tw_ew_distinct(axes, tiling->extents, k);
        const int64_t elements = self->cells * self->elements_per_cell;
        const int64_t affordable = tw_min(PARTIAL_BYTES / (int64_t)sizeof(double) / elements,
                                          problem->count / elements / LEAST_TERMS);
        self->parts =
            tw_clamp(tw_min(ENOUGH_PARTS / self->cells, affordable), 1, self->tiles_per_cell);
        most_elements = tw_max(most_elements, self->elements_per_cell);
        most_partials = tw_max(most_partials, self->parts > 1 ? self->parts * elements : 0);
    }
    tiling->partials = tw_plan_reserve(plan, most_partials, sizeof(double));
    tiling->accumulators = plan->scratch_bytes;
    plan->scratch_bytes += 2 * most_elements * (int64_t)sizeof(double);
}

/* The sums of the cursor's cell, in scratch. */
typedef struct {
    double *sums, *lost;
    int64_t count;
} accumulator;

static accumulator start_sums(const pass *self, const ew_cursor *cursor) {
    double *sums = (double *)(cursor->scratch + self->job->tiling->accumulators);
    const int64_t count = tw_ew_distinct(&self->job->problem->axes, cursor->extents, self->operand);
    memset(sums, 0, 2 * (size_t)count * sizeof *sums);
    return (accumulator){sums, sums + count, count};
}

static void add_tile(const pass *self, ew_cursor *cursor, accumulator to) {
    const ew_tiling *tiling = self->job->tiling;
    const double total = tw_ew_compute(cursor);
    if (self->job->problem->totals) {
        self->kernels->accumulate(to.sums, to.lost, &total, 1, TW_F64);
        return;
    }
    char *const own = cursor->scratch + tiling->buffers[self->operand];
    char *const spare = cursor->scratch + tiling->spare, *values = own;
    ew_runs folds[TW_MAX_RANK];
    for (int i = tw_ew_repeats(cursor, self->operand, 0, folds); i-- > 0;)
        values = self->kernels->fold(values, values == own ? spare : own, folds[i], tiling->dtype);
    self->kernels->accumulate(to.sums, to.lost, values, to.count, tiling->dtype);
}

static void write_sums(const pass *self, const ew_cursor *cursor, accumulator from) {
    self->kernels->settle(from.sums, from.lost, from.count, self->job->problem->scale);
    tw_ew_store(cursor, self->operand, (char *)from.sums, TW_F64);
}

static void end_task(const pass *self) {
    if (self->job->tiling->streams)
        TW_KERNELS(tw_copy_kernels, self->job->run->team.arch)->fence();
}

static void sum_parts(void *argument, int64_t task, void *scratch) {
    const pass *self = argument;
    const ew_summation *shares = self->shares;
    const tw_range mine = tw_split(shares->cells * shares->parts, self->tasks, task, 1);
    ew_cursor cursor;
    for (int64_t part = mine.begin; part < mine.end; part++, tw_ew_advance(&cursor)) {
        const tw_range tiles =
            tw_split(shares->tiles_per_cell, shares->parts, part % shares->parts, 1);
        if (part == mine.begin)
            tw_ew_seek(&cursor, self->job, scratch, self->operand,
                       part / shares->parts * shares->tiles_per_cell + tiles.begin);
        const accumulator sums = start_sums(self, &cursor);
        add_tile(self, &cursor, sums);
        for (int64_t tile = tiles.begin + 1; tile < tiles.end; tile++) {
            tw_ew_advance(&cursor);
            add_tile(self, &cursor, sums);
        }
        if (shares->parts == 1) {
            write_sums(self, &cursor, sums);
        } else {
            self->kernels->settle(sums.sums, sums.lost, sums.count, 1);
            memcpy(self->partials + part * shares->elements_per_cell, sums.sums,
                   (size_t)sums.count * sizeof(double));
        }
    }
    end_task(self);
}

static void merge_parts(void *argument, int64_t cell, void *scratch) {
    const pass *self = argument;
    const ew_summation *shares = self->shares;
    ew_cursor cursor;
    tw_ew_seek(&cursor, self->job, scratch, self->operand, cell * shares->tiles_per_cell);
    const accumulator sums = start_sums(self, &cursor);
    for (int64_t part = cell * shares->parts; part < (cell + 1) * shares->parts; part++)
        self->kernels->accumulate(sums.sums, sums.lost,
                                  self->partials + part * shares->elements_per_cell, sums.count,
                                  TW_F64);
    write_sums(self, &cursor, sums);
    end_task(self);
}

void tw_ew_run_sums(const ew_job *job, int operand) {
    const tw_run *run = job->run;
    const ew_summation *shares = &job->tiling->summations[operand - job->problem->formula->inputs];
    pass self = {job,
                 operand,
                 shares,
                 TW_KERNELS(tw_ew_tile_kernels, run->team.arch),
                 (double *)(run->workspace + job->tiling->partials),
                 tw_min(job->tiling->tasks, shares->cells * shares->parts)};
    tw_parallel(&run->team, self.tasks, sum_parts, &self);
    if (shares->parts > 1)
        tw_parallel(&run->team, shares->cells, merge_parts, &self);
}
