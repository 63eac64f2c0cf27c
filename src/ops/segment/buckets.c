/* Rows are grouped by ranges of ids, each small enough that its table stays in a worker's cache.
 * It wins when the output is large: the output is written once and never read, at the price of a
 * counting sort of the ids and of reading rows out of order. Sorted or prepared ids skip the sort.
 */
#include <inttypes.h>

#include "ops/segment/stage.h"

/* The output is cut into at least this many buckets, to share them out, while tables stay above the
 * smallest size. More would cost the sort its locality, unless rows are so long that it is cheap.
 */
#define FEWEST_BUCKETS 32
#define SMALLEST_TABLE_BYTES (16 * TW_KIB)
#define LONG_ROW_TABLE_BYTES (128 * TW_KIB)

/* A piece of a shared bucket has this many rows for each slot, or merging would outweigh it. */
enum { ROWS_PER_SHARED_SLOT = 8 };

/* No piece has more than this part of a worker's share of the rows. */
enum { PIECES_PER_WORKER = 4 };

#define SORT_NANOSECONDS_PER_ROW 2.5

static int bucket_shift(const tw_plan *plan, const segment_problem *problem,
                        const segment_layout *layout) {
    const int64_t pitch = layout->format.pitch;
    int64_t wanted =
        tw_max(problem->segments * layout->blocks / FEWEST_BUCKETS, SMALLEST_TABLE_BYTES / pitch);
    if (layout->lazy || problem->prepared)
        wanted = tw_min(wanted, LONG_ROW_TABLE_BYTES / pitch);
    return tw_floor_log2(tw_clamp(wanted, 1, tw_segment_scratch_slots(plan, layout)));
}

static int64_t bucket_segments(const segment_problem *problem, int shift) {
    return tw_min(INT64_C(1) << shift, problem->segments);
}

void tw_segment_tile_sorted(tw_plan *plan, const segment_problem *problem, segment_stage *stage) {
    const segment_layout *layout = &stage->layout;
    segment_bucketing *self = &stage->bucketing;
    self->shift = bucket_shift(plan, problem, layout);
    self->buckets = tw_ceil_div(problem->segments, INT64_C(1) << self->shift);
    const int64_t slots = bucket_segments(problem, self->shift);
    const int64_t table_bytes = tw_segment_table_bytes(layout, slots);
    const int64_t workers = tw_useful_workers(tw_segment_planned_workers(plan, problem),
                                              tw_segment_rows_cost(plan, problem, layout, 0));
    const int64_t pieces =
        workers > 1 ? tw_ceil_div(PIECES_PER_WORKER * workers, layout->blocks) : 1;
    self->piece_rows =
        tw_max(tw_ceil_div(problem->rows, pieces), ROWS_PER_SHARED_SLOT * (slots + 1));
    /* A shared bucket has more than piece_rows rows, so its pieces have more than half as many. */
    const int64_t most_shared =
        problem->rows > self->piece_rows ? 2 * problem->rows / self->piece_rows : 0;
    self->starts = tw_plan_reserve(plan, self->buckets + 1, sizeof(int64_t));
    self->pieces = tw_plan_reserve(plan, self->buckets + most_shared, sizeof(segment_piece));
    self->tables =
        tw_plan_reserve(plan, most_shared * layout->blocks, segment_table_stride(layout, slots));
    plan->scratch_bytes = tw_max(plan->scratch_bytes, layout->buffer_bytes + table_bytes);
}

static int64_t *starts_of(const segment_job *job, const segment_bucketing *self) {
    return (int64_t *)(job->workspace + self->starts);
}

/* Bucket b has the rows, or the entries, from starts[b] to starts[b + 1]. */
static bool run_buckets(const segment_job *job, const segment_bucketing *self) {
    const int64_t *starts = starts_of(job, self);
    segment_piece *pieces = (segment_piece *)(job->workspace + self->pieces);
    segment_schedule schedule = {pieces, .tables = job->workspace + self->tables,
                                 .table_segments = bucket_segments(job->problem, self->shift)};
    for (int sharing = 1; sharing >= 0; sharing--) {
        schedule.shared = schedule.count;
        for (int64_t bucket = 0; bucket < self->buckets; bucket++) {
            const int64_t start = starts[bucket], rows = starts[bucket + 1] - start;
            if ((rows > self->piece_rows) != sharing)
                continue;
            const int64_t parts = sharing ? tw_ceil_div(rows, self->piece_rows) : 1;
            const tw_range segments = {bucket << self->shift,
                                       tw_min((bucket + 1) << self->shift, job->problem->segments)};
            for (int64_t part = 0; part < parts; part++) {
                const tw_range mine = tw_split(rows, parts, part, 1);
                pieces[schedule.count++] =
                    (segment_piece){segments, {start + mine.begin, start + mine.end}};
            }
        }
    }
    return tw_segment_run_pieces(job, &schedule);
}

/* The first row from `row` on whose id is at least `id`. It gallops, since that is usually near. */
static int64_t first_row_from(segment_ids ids, int64_t row, int64_t rows, int64_t id) {
    int64_t step = 1;
    while (row + step <= rows && segment_id_at(ids, row + step - 1) < id)
        step *= 2;
    for (int64_t left = tw_min(step, rows - row); left > 0; left /= 2)
        row += segment_id_at(ids, row + left / 2) < id ? left - left / 2 : 0;
    return row;
}

bool tw_segment_run_sorted(const segment_job *job, const segment_bucketing *bucketing) {
    const segment_ids ids = job->operands->ids;
    const int64_t rows = job->problem->rows;
    if (rows > 0 && segment_id_at(ids, rows - 1) >= job->problem->segments)
        return false;
    int64_t *starts = starts_of(job, bucketing);
    for (int64_t bucket = 0, row = 0; bucket <= bucketing->buckets; bucket++)
        starts[bucket] = row = first_row_from(ids, row, rows, bucket << bucketing->shift);
    return run_buckets(job, bucketing);
}

static bool run(segment_job *job, const segment_stage *stage) {
    const segment_bucketing *self = &stage->bucketing;
    const segment_problem *problem = job->problem;
    const segment_operands *operands = job->operands;
    int64_t *starts = starts_of(job, self);
    if (tw_segment_ids_sorted(job->team, operands->ids, problem->rows))
        return tw_segment_run_sorted(job, self);
    if (problem->prepared) {
        job->entries = operands->order.entries;
        for (int64_t bucket = 0; bucket <= self->buckets; bucket++)
            starts[bucket] =
                operands->order.starts[tw_min(bucket << self->shift, problem->segments)];
        return run_buckets(job, self);
    }
    const segment_sort sort = {operands->ids,
                               problem->rows,
                               problem->segments,
                               self->shift,
                               self->sort_parts,
                               (int64_t *)(job->workspace + self->counts),
                               starts,
                               (segment_entry *)(job->workspace + self->entries)};
    job->entries = sort.entries;
    return tw_segment_sort(job->team, &sort) && run_buckets(job, self);
}

static double serial_cost(const tw_plan *plan, const segment_problem *problem,
                          const segment_layout *layout) {
    return (problem->prepared ? 0 : SORT_NANOSECONDS_PER_ROW * (double)problem->rows) +
           tw_segment_bucket_work(plan, problem, layout);
}

static double cost(const tw_plan *plan, const segment_problem *problem,
                   const segment_layout *layout) {
    const double serial = serial_cost(plan, problem, layout);
    const int workers = tw_useful_workers(tw_segment_planned_workers(plan, problem), serial);
    return (workers > 1 ? 1.5 * SEGMENT_STEP_NANOSECONDS : 200) + serial / workers;
}

static void tile(tw_plan *plan, const segment_problem *problem, segment_stage *stage) {
    segment_bucketing *self = &stage->bucketing;
    stage->workers =
        tw_useful_workers(plan->target.workers, serial_cost(plan, problem, &stage->layout));
    tw_segment_tile_sorted(plan, problem, stage);
    if (problem->prepared)
        return;
    self->sort_parts = tw_segment_sort_parts(stage->workers, problem->rows, self->buckets);
    self->counts = tw_plan_reserve(plan, self->sort_parts * segment_sort_counts(self->buckets), 8);
    self->entries = tw_plan_reserve(plan, problem->rows, sizeof(segment_entry));
}

static void describe(const segment_problem *problem, const segment_stage *stage, tw_text *text) {
    const segment_bucketing *self = &stage->bucketing;
    if (!problem->prepared)
        tw_text_add_split(text, "sort parts", problem->rows, self->sort_parts, 1, "rows");
    tw_text_add_tiles(text, "buckets", problem->segments, INT64_C(1) << self->shift, "segments");
    tw_text_add(text, "pieces: up to %" PRId64 " rows of a bucket\n", self->piece_rows);
    tw_text_add(text, "tiles: %" PRId64 " rows, the last of each piece shorter\n",
                stage->layout.tile_rows);
}

const segment_method tw_segment_buckets = {"buckets", cost, tile, describe, run};
