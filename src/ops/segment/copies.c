/* Each part of the rows is reduced into a copy of the whole output, and the copies are merged.
 * It wins when the output is small beside the data, or the rows are narrow: everything is read
 * once, in order, and the ids need no pass of their own. */
#include <math.h>

#include "ops/segment/stage.h"

/* Copies larger than this give way to buckets if the ids turn out to be sorted. */
#define SMALL_TABLE_BYTES (32 * TW_KIB)

/* Merging a copy costs this many passes: it comes from another core's cache, and goes back. */
enum { MERGE_PASSES = 14 };

/* Parts beyond the planned workers' are worth having, for balance and for larger machines, while
 * they add less than this share to the work. */
#define SPARE_PART_SHARE 0.02
enum { MOST_SPARE_PARTS = 128 };

static double cost_with(const tw_plan *plan, const segment_problem *problem,
                        const segment_layout *layout, int64_t parts) {
    const double bytes =
        (double)(problem->segments * layout->format.pitch) * (double)layout->blocks;
    const double slowdown = bytes * (double)parts > (double)plan->target.cache_bytes / 2 ? 5
                            : bytes > (double)plan->target.scratch_bytes                 ? 2
                                                                                         : 1;
    const double pass = slowdown * tw_segment_pass_cost(problem, layout);
    const double reduce =
        tw_segment_rows_cost(plan, problem, layout, problem->segments) + pass * (double)parts;
    const double merge = pass * (double)(1 + MERGE_PASSES * (parts - 1));
    const int workers = tw_useful_workers(tw_segment_planned_workers(plan, problem), reduce);
    const int64_t busy = tw_min(workers, parts * layout->blocks);
    return (busy > 1 ? 1.5 * SEGMENT_STEP_NANOSECONDS : 0) + reduce / (double)busy +
           merge / tw_useful_workers(workers, merge);
}

/* The most copies whose memory stays within the operands', and one worker's scratch. */
static int64_t most_parts(const tw_plan *plan, const segment_problem *problem,
                          const segment_layout *layout) {
    if (problem->segments >= INT32_MAX)
        return 0;
    const double copy_bytes =
        (double)segment_table_stride(layout, problem->segments) * (double)layout->blocks;
    const double operand_bytes = (double)(problem->rows + problem->segments) *
                                 (double)(problem->width * tw_size(problem->out_dtype) + 8);
    /* Computed rows take no memory, and must not be given it here. */
    const tw_traffic traffic = tw_call_traffic(&plan->call);
    const double allowed =
        fmin(operand_bytes, (double)(traffic.bytes_read + traffic.bytes_written));
    return (int64_t)fmin((allowed + (double)plan->target.scratch_bytes) / copy_bytes,
                         TW_MAX_WORKERS);
}

static int64_t best_parts(const tw_plan *plan, const segment_problem *problem,
                          const segment_layout *layout) {
    const int64_t wanted = tw_ceil_div(tw_segment_planned_workers(plan, problem), layout->blocks);
    const int64_t most = tw_min(most_parts(plan, problem, layout), wanted);
    int64_t best = most;
    for (int64_t parts = most / 2; parts > 0; parts /= 2)
        if (cost_with(plan, problem, layout, parts) <= cost_with(plan, problem, layout, best))
            best = parts;
    return best;
}

static double cost(const tw_plan *plan, const segment_problem *problem,
                   const segment_layout *layout) {
    const int64_t parts = best_parts(plan, problem, layout);
    return parts > 0 ? cost_with(plan, problem, layout, parts) : INFINITY;
}

static void tile(tw_plan *plan, const segment_problem *problem, segment_stage *stage) {
    const segment_layout *layout = &stage->layout;
    segment_sharing *self = &stage->sharing;
    const double rows = tw_segment_rows_cost(plan, problem, layout, problem->segments);
    const double pass = tw_segment_pass_cost(problem, layout);
    const double part = 8 * pass + 100 * (double)layout->blocks;
    const bool records = layout->format.op == SEGMENT_KEYS && layout->format.crowded;
    self->parts = best_parts(plan, problem, layout);
    /* Each copy of a crowded extreme starts over, and has to set its own records. */
    while (!records && self->parts < MOST_SPARE_PARTS &&
           2 * (double)self->parts * part < SPARE_PART_SHARE * rows)
        self->parts *= 2;
    const int64_t table_bytes = segment_table_stride(layout, problem->segments);
    self->pieces = tw_plan_reserve(plan, self->parts, sizeof(segment_piece));
    self->tables = tw_plan_reserve(plan, self->parts * layout->blocks, table_bytes);
    stage->workers = tw_useful_workers(plan->target.workers, rows + 2 * pass);
    /* One copy that fits a core's cache is written out by the core that filled it. */
    if (self->parts * layout->blocks == 1 && table_bytes <= SMALL_TABLE_BYTES)
        stage->workers = 1;
    self->tries_sorted = problem->segments * layout->format.pitch > SMALL_TABLE_BYTES;
    if (self->tries_sorted)
        tw_segment_tile_sorted(plan, problem, stage);
}

static void describe(const segment_problem *problem, const segment_stage *stage, tw_text *text) {
    const int64_t tile_rows = stage->layout.tile_rows;
    tw_text_add_split(text, "copies", problem->rows, stage->sharing.parts, 1, "rows");
    tw_text_add_tiles(text, "tiles of the first",
                      tw_split(problem->rows, stage->sharing.parts, 0, 1).end, tile_rows, "rows");
}

static bool run(segment_job *job, const segment_stage *stage) {
    const segment_sharing *self = &stage->sharing;
    const segment_problem *problem = job->problem;
    if (self->tries_sorted && tw_segment_ids_sorted(job->team, job->operands->ids, problem->rows))
        return tw_segment_run_sorted(job, &stage->bucketing);
    segment_piece *pieces = (segment_piece *)(job->workspace + self->pieces);
    for (int64_t part = 0; part < self->parts; part++)
        pieces[part] =
            (segment_piece){{0, problem->segments}, tw_split(problem->rows, self->parts, part, 1)};
    return tw_segment_run_pieces(job, &(segment_schedule){pieces, self->parts, self->parts,
                                                          job->workspace + self->tables,
                                                          problem->segments});
}

const segment_method tw_segment_copies = {"copies", cost, tile, describe, run};
