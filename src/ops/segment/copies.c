/* Each part of the rows is reduced into a copy of the whole output, and the copies are merged.
 * It wins when the output is small beside the data, or the rows are narrow: everything is read
 * once, in order, and the ids need no pass of their own. */
#include <math.h>

#include "ops/segment/pieces.h"

/* Copies larger than this give way to buckets if the ids turn out to be sorted. */
#define SMALL_TABLE_BYTES (64 * TW_KIB)

typedef struct {
    segment_layout layout;
    int64_t parts;
    int64_t pieces, tables; /* workspace offsets */
    bool tries_sorted;
    segment_bucketing sorted;
} tiling;

static double cost_with(const tw_plan *plan, const segment_layout *layout, int64_t parts) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const int64_t table_bytes = tw_segment_table_bytes(layout, problem->segments);
    const double all_bytes = (double)table_bytes * (double)layout->blocks * (double)parts;
    const double slowdown = all_bytes > (double)plan->target.cache_bytes / 2           ? 5
                            : all_bytes > (double)(plan->target.scratch_bytes * parts) ? 2
                                                                                       : 1;
    const double pass = slowdown * tw_segment_pass_cost(plan, layout);
    const double reduce = tw_segment_rows_cost(plan, layout, table_bytes) + pass * (double)parts;
    const double merge = pass * (double)(2 * parts - 1);
    const int workers = tw_useful_workers(plan->target.workers, reduce);
    return reduce / (double)tw_min(workers, parts * layout->blocks) +
           merge / tw_useful_workers(workers, merge);
}

/* The most copies whose memory stays within twice the operands', or a worker's scratch each. */
static int64_t most_parts(const tw_plan *plan, const segment_layout *layout) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    if (problem->segments >= INT32_MAX)
        return 0;
    const double copy_bytes =
        (double)tw_segment_table_bytes(layout, problem->segments) * (double)layout->blocks;
    const double operand_bytes = (double)(problem->rows + problem->segments) *
                                 (double)problem->width * (double)layout->format.size;
    return (int64_t)fmin((operand_bytes * 1.5 + (double)plan->target.scratch_bytes) / copy_bytes,
                         TW_MAX_WORKERS);
}

static int64_t best_parts(const tw_plan *plan, const segment_layout *layout) {
    const int64_t most =
        tw_min(most_parts(plan, layout), tw_ceil_div(plan->target.workers, layout->blocks));
    int64_t best = most;
    for (int64_t parts = most / 2; parts > 0; parts /= 2)
        if (cost_with(plan, layout, parts) <= cost_with(plan, layout, best))
            best = parts;
    return best;
}

static double cost(const tw_plan *plan) {
    const segment_layout layout = tw_segment_layout(plan);
    const int64_t parts = best_parts(plan, &layout);
    return parts > 0 ? cost_with(plan, &layout, parts) : INFINITY;
}

static void tile(tw_plan *plan) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    tiling *self = TW_TILING(tiling, plan);
    const segment_layout *layout = &self->layout;
    self->layout = tw_segment_layout(plan);
    self->parts = best_parts(plan, layout);
    const int64_t table_bytes = tw_segment_table_bytes(layout, problem->segments);
    self->pieces = tw_plan_reserve(plan, self->parts, sizeof(segment_piece));
    self->tables = tw_plan_reserve(plan, self->parts * layout->blocks, table_bytes);
    plan->workers =
        tw_useful_workers(plan->workers, tw_segment_rows_cost(plan, layout, table_bytes) +
                                             2 * tw_segment_pass_cost(plan, layout));
    plan->scratch_bytes = layout->buffer_bytes;
    self->tries_sorted = table_bytes > SMALL_TABLE_BYTES;
    if (self->tries_sorted)
        self->sorted = tw_segment_plan_buckets(plan, layout);
}

static void describe(const tw_plan *plan, tw_text *text) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const tiling *self = TW_TILING(const tiling, plan);
    const int64_t tile_rows = self->layout.tile_rows;
    tw_segment_describe_layout(plan, &self->layout, text);
    tw_text_add_split(text, "copies", problem->rows, self->parts, tile_rows, "rows");
    tw_text_add_tiles(text, "tiles", problem->rows, tile_rows, "rows");
}

static tw_status run(const tw_run *run) {
    const tiling *self = TW_TILING(const tiling, run->plan);
    const segment_job job = tw_segment_job(run, &self->layout);
    const segment_problem *problem = job.problem;
    if (self->tries_sorted && tw_segment_ids_sorted(&run->team, job.ids, problem->rows))
        return tw_segment_run_sorted(&job, &self->sorted);
    segment_piece *pieces = (segment_piece *)(run->workspace + self->pieces);
    for (int64_t part = 0; part < self->parts; part++)
        pieces[part] =
            (segment_piece){{0, problem->segments},
                            tw_split(problem->rows, self->parts, part, self->layout.tile_rows)};
    return tw_segment_run_pieces(&job, &(segment_schedule){pieces, self->parts, self->parts,
                                                           run->workspace + self->tables,
                                                           problem->segments});
}

const tw_strategy tw_segment_copies = {
    "copies", "narrow rows, and outputs that are small beside the data", cost, tile, describe, run};
