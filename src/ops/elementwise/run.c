/* Walking the tiles, and running the kernel on each. */
#include "core/copy.h"
#include "ops/elementwise/engine.h"

/* Sets what follows from the cursor's index. */
static void place(ew_cursor *self) {
    const ew_problem *problem = self->job->problem;
    const ew_tiling *tiling = self->job->tiling;
    const tw_axes *axes = &problem->axes;
    int64_t columns = 1;
    for (int k = 0; k < axes->operands; k++)
        self->origins[k] = self->job->data[k];
    for (int i = 0; i < axes->rank; i++) {
        const int64_t start = self->index[i] * tiling->extents[i];
        self->extents[i] = tw_min(tiling->extents[i], axes->axis[i].length - start);
        columns *= i >= tiling->first_column ? self->extents[i] : 1;
        for (int k = 0; start && k < axes->operands; k++)
            self->origins[k] += start * axes->axis[i].strides[k] * tw_size(problem->dtypes[k]);
    }
    const int64_t rows = tiling->row_axis < 0 ? 1 : self->extents[tiling->row_axis];
    if (rows != self->block.rows || columns != self->block.columns)
        for (int k = 0; k < EW_MAX_INPUTS; k++)
            self->held[k] = NULL;
    self->block.rows = rows;
    self->block.columns = columns;
}

void tw_ew_seek(ew_cursor *self, const ew_job *job, void *scratch, int summed, int64_t tile) {
    const ew_tiling *tiling = job->tiling;
    const tw_axes *axes = &job->problem->axes;
    self->job = job;
    self->scratch = scratch;
    int placed = 0;
    for (int fast = 0; placed < axes->rank; fast++)
        for (int i = 0; i < axes->rank; i++)
            if ((summed >= 0 && axes->axis[i].strides[summed] == 0) == fast)
                self->order[placed++] = i;
    while (placed-- > 0) {
        const int i = self->order[placed];
        self->index[i] = tile ? tile % tiling->counts[i] : 0;
        tile = tile ? tile / tiling->counts[i] : 0;
    }
    self->block.rows = self->block.columns = 0;
    self->block.dtype = tiling->dtype;
    self->block.splats = tiling->splats;
    self->block.totals = job->problem->totals;
    self->block.scale = job->problem->scale;
    place(self);
}

void tw_ew_advance(ew_cursor *self) {
    for (int turn = self->job->problem->axes.rank; turn-- > 0;) {
        const int i = self->order[turn];
        if (++self->index[i] < self->job->tiling->counts[i])
            break;
        self->index[i] = 0;
    }
    place(self);
}

double tw_ew_compute(ew_cursor *self) {
    const ew_problem *problem = self->job->problem;
    const ew_tiling *tiling = self->job->tiling;
    const int inputs = problem->formula->inputs, operands = problem->axes.operands;
    ew_block *block = &self->block;
    for (int k = 0; k < operands; k++) {
        const tw_dtype dtype = tiling->seen[k];
        if (!ew_has(tiling->staged, k)) {
            const int axis = tiling->row_axis;
            const int64_t stride = axis < 0 ? 0 : problem->axes.axis[axis].strides[k];
            block->operands[k] = (ew_matrix){self->origins[k], stride * tw_size(dtype), dtype};
        } else if (k >= inputs) {
            block->operands[k] = (ew_matrix){self->scratch + tiling->buffers[k],
                                             block->columns * tw_size(dtype), dtype};
        } else if (self->held[k] != self->origins[k]) {
            block->operands[k] = tw_ew_load(self, k);
            self->held[k] = self->origins[k];
        }
    }
    block->streams = tiling->streams && !ew_has(tiling->staged, inputs) &&
                     block->columns * tw_size(tiling->seen[inputs]) >= EW_LONG_ROW_BYTES;
    const double total = problem->formula->kernel(block);
    for (int k = inputs; k < operands; k++)
        if (ew_has(tiling->staged & ~problem->sums, k))
            tw_ew_store(self, k, block->operands[k].data, tiling->seen[k]);
    return total;
}

static void map_tiles(void *argument, int64_t task, void *scratch) {
    const ew_job *job = argument;
    const tw_range mine = tw_split(job->tiling->tiles, job->tiling->tasks, task, 1);
    ew_cursor cursor;
    tw_ew_seek(&cursor, job, scratch, -1, mine.begin);
    tw_ew_compute(&cursor);
    for (int64_t tile = mine.begin + 1; tile < mine.end; tile++) {
        tw_ew_advance(&cursor);
        tw_ew_compute(&cursor);
    }
    if (job->tiling->streams)
        TW_KERNELS(tw_copy_kernels, job->run->team.arch)->fence();
}

/* With no positions, an output that has elements is a sum of nothing. */
static void fill_empty_sums(const tw_run *run, const ew_problem *problem) {
    for (int k = 0; k < problem->formula->outputs; k++) {
        const tw_tensor *out = &run->outputs[k];
        if (tw_tensor_count(out) == 0)
            continue;
        double element = 0;
        tw_store_real(out->dtype, &element, 0, 0 * problem->scale);
        tw_tensor filler = *out;
        filler.data = &element;
        for (int axis = 0; axis < filler.rank; axis++)
            filler.strides[axis] = 0;
        tw_copy(&run->team, out, &filler);
    }
}

tw_status tw_ew_run(const tw_run *run) {
    static const float one_f32 = 1;
    static const double one_f64 = 1;
    const ew_problem *problem = TW_PROBLEM(const ew_problem, run->plan);
    const int inputs = problem->formula->inputs;
    ew_job job = {run, problem, TW_TILING(const ew_tiling, run->plan)};
    for (int k = 0; k < problem->axes.operands; k++) {
        const tw_tensor *tensor = k < inputs ? &run->inputs[k] : &run->outputs[k - inputs];
        job.data[k] = tw_present(tensor)             ? tensor->data
                      : problem->dtypes[k] == TW_F64 ? (char *)&one_f64
                                                     : (char *)&one_f32;
    }
    if (problem->count == 0)
        fill_empty_sums(run, problem);
    else if (!problem->sums)
        tw_parallel(&run->team, job.tiling->tasks, map_tiles, &job);
    else
        for (int k = inputs; k < problem->axes.operands; k++)
            if (ew_has(problem->sums, k))
                tw_ew_run_sums(&job, k);
    return TW_OK;
}
