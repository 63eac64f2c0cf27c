/* Each piece owns a range of the segments, and picks its rows out of all the ids with a vector
 * comparison. It wins over buckets when a few such tables cover the output: there is no sort, and
 * nothing that one core writes is read by another. */
#include <math.h>

#include "ops/segment/stage.h"

/* A piece's rows are not known beforehand, so a huge segment cannot be shared out. With this few
 * workers that costs no more than the sort would. */
enum { MOST_WORKERS = 4 };

#define SCAN_NANOSECONDS_PER_ID 0.15
#define PICK_NANOSECONDS_PER_ROW 0.7

/* Tables this small stay in the first-level cache while they are cleared and written out. */
#define SMALL_TABLE_BYTES (32 * TW_KIB)

static double work(const tw_plan *plan, const segment_problem *problem,
                   const segment_layout *layout) {
    return (double)problem->rows * PICK_NANOSECONDS_PER_ROW +
           tw_segment_bucket_work(plan, problem, layout);
}

static double scan_cost(const segment_problem *problem, const segment_layout *layout) {
    return SCAN_NANOSECONDS_PER_ID * (double)problem->rows * (double)layout->blocks;
}

/* As few as fit in scratch, or more while scanning stays cheap, and the same for every worker. */
static int64_t owners_for(const tw_plan *plan, const segment_problem *problem,
                          const segment_layout *layout) {
    const double total = work(plan, problem, layout);
    const int workers = tw_useful_workers(tw_segment_planned_workers(plan, problem), total);
    const int64_t cheap =
        (int64_t)fmin(0.1 * total / (scan_cost(problem, layout) + 50),
                      (double)(problem->segments * layout->format.pitch) / SMALL_TABLE_BYTES);
    const int64_t fewest = tw_ceil_div(problem->segments, tw_segment_scratch_slots(plan, layout));
    return tw_clamp(tw_round_up(tw_max(fewest, cheap), workers), 1, problem->segments);
}

static double cost(const tw_plan *plan, const segment_problem *problem,
                   const segment_layout *layout) {
    if (problem->segments >= INT32_MAX)
        return INFINITY;
    const int64_t owners = owners_for(plan, problem, layout);
    const double serial = work(plan, problem, layout) + (double)owners * scan_cost(problem, layout);
    const int workers = tw_useful_workers(tw_segment_planned_workers(plan, problem), serial);
    /* Among few segments, one is likely to have much of the work. */
    const double even = problem->segments < 64 ? 1.2 : 1;
    return (workers > 1 ? 0.5 * SEGMENT_STEP_NANOSECONDS : 100) +
           even * serial / (double)tw_min(tw_min(workers, MOST_WORKERS), owners * layout->blocks);
}

static void tile(tw_plan *plan, const segment_problem *problem, segment_stage *stage) {
    const segment_layout *layout = &stage->layout;
    segment_sharing *self = &stage->sharing;
    self->parts = owners_for(plan, problem, layout);
    self->pieces = tw_plan_reserve(plan, self->parts, sizeof(segment_piece));
    stage->workers = tw_useful_workers(plan->target.workers, work(plan, problem, layout));
    const int64_t slots = tw_ceil_div(problem->segments, self->parts);
    plan->scratch_bytes =
        tw_max(plan->scratch_bytes, layout->buffer_bytes + tw_segment_table_bytes(layout, slots));
    tw_segment_tile_sorted(plan, problem, stage);
}

static void describe(const segment_problem *problem, const segment_stage *stage, tw_text *text) {
    tw_text_add_split(text, "owners", problem->segments, stage->sharing.parts, 1, "segments");
}

static bool run(segment_job *job, const segment_stage *stage) {
    const segment_sharing *self = &stage->sharing;
    const segment_problem *problem = job->problem;
    if (tw_segment_ids_sorted(job->team, job->operands->ids, problem->rows))
        return tw_segment_run_sorted(job, &stage->bucketing);
    segment_piece *pieces = (segment_piece *)(job->workspace + self->pieces);
    for (int64_t part = 0; part < self->parts; part++)
        pieces[part] =
            (segment_piece){tw_split(problem->segments, self->parts, part, 1), {0, problem->rows}};
    job->picks = true;
    return tw_segment_run_pieces(job, &(segment_schedule){pieces, self->parts});
}

const segment_method tw_segment_owners = {"owners", cost, tile, describe, run};
