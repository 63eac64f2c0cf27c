/* Rows are grouped by ranges of ids, each small enough that its table stays in a worker's cache.
 * It wins when the output is large: the output is written once and never read, at the price of a
 * counting sort of the ids and of reading rows out of order. Sorted ids skip the sort. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "ops/segment/pieces.h"

/* The output is cut into at least this many buckets, to share them out, while tables stay above the
 * smallest size. More would cost the sort its locality. */
enum { FEWEST_BUCKETS = 32 };
#define SMALLEST_TABLE_BYTES (16 * TW_KIB)

/* A piece of a shared bucket has this many rows for each slot, or merging would outweigh it. */
enum { ROWS_PER_SHARED_SLOT = 8 };

#define SORT_NANOSECONDS_PER_ROW 1.5

typedef struct {
    segment_layout layout;
    segment_bucketing bucketing;
    int64_t sort_parts;
    int64_t counts, entries; /* workspace offsets */
} tiling;

static int bucket_shift(const tw_plan *plan, const segment_layout *layout) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const int64_t room = plan->target.scratch_bytes - layout->buffer_bytes - 4 * TW_LINE;
    const int64_t fitting = tw_min(room / layout->slot_bytes - 1, 1 << SEGMENT_SLOT_BITS);
    const int64_t wanted = tw_max(problem->segments * layout->blocks / FEWEST_BUCKETS,
                                  SMALLEST_TABLE_BYTES / layout->slot_bytes);
    return tw_floor_log2(tw_clamp(wanted, 1, fitting));
}

static int64_t bucket_segments(const segment_problem *problem, int shift) {
    return tw_min(INT64_C(1) << shift, problem->segments);
}

segment_bucketing tw_segment_plan_buckets(tw_plan *plan, const segment_layout *layout) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    segment_bucketing self = {.shift = bucket_shift(plan, layout)};
    const int64_t slots = bucket_segments(problem, self.shift);
    const int64_t table_bytes = tw_segment_table_bytes(layout, slots);
    const int64_t pieces =
        plan->workers > 1 ? tw_ceil_div(4 * (int64_t)plan->workers, layout->blocks) : 1;
    self.buckets = tw_ceil_div(problem->segments, INT64_C(1) << self.shift);
    self.piece_rows =
        tw_max(tw_ceil_div(problem->rows, pieces), ROWS_PER_SHARED_SLOT * (slots + 1));
    /* A shared bucket has more than piece_rows rows, so its pieces have more than half as many. */
    self.most_shared = problem->rows > self.piece_rows ? 2 * problem->rows / self.piece_rows : 0;
    self.starts = tw_plan_reserve(plan, self.buckets + 1, sizeof(int64_t));
    self.pieces = tw_plan_reserve(plan, self.buckets + self.most_shared, sizeof(segment_piece));
    self.tables = tw_plan_reserve(plan, self.most_shared * layout->blocks, table_bytes);
    plan->scratch_bytes = layout->buffer_bytes + table_bytes;
    return self;
}

/* Bucket b has the rows, or the entries, from starts[b] to starts[b + 1]. */
static tw_status run_buckets(const segment_job *job, const segment_bucketing *self) {
    char *workspace = job->run->workspace;
    const int64_t *starts = (const int64_t *)(workspace + self->starts);
    segment_piece *pieces = (segment_piece *)(workspace + self->pieces);
    segment_schedule schedule = {pieces, .tables = workspace + self->tables,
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

/* The first of `rows` whose id is at least `id`. */
static int64_t first_row_from(segment_ids ids, tw_range rows, int64_t id) {
    int64_t row = rows.begin;
    for (int64_t left = rows.end - rows.begin; left > 0; left /= 2)
        row += segment_id_at(ids, row + left / 2) < id ? left - left / 2 : 0;
    return row;
}

tw_status tw_segment_run_sorted(const segment_job *job, const segment_bucketing *bucketing) {
    const int64_t rows = job->problem->rows, segments = job->problem->segments;
    if (rows > 0 && segment_id_at(job->ids, rows - 1) >= segments)
        return tw_segment_bad_id(&job->run->inputs[SEGMENT_IDS], segments);
    int64_t *starts = (int64_t *)(job->run->workspace + bucketing->starts);
    for (int64_t bucket = 0; bucket <= bucketing->buckets; bucket++)
        starts[bucket] = first_row_from(job->ids, (tw_range){0, rows}, bucket << bucketing->shift);
    return run_buckets(job, bucketing);
}

/* A stable counting sort, so that the entries do not depend on how many parts it has. */
typedef struct {
    const segment_job *job;
    const tiling *tiling;
    const segment_id_kernels *kernels;
    atomic_bool bad_id;
} sort;

/* Each part's counts fill whole lines. The count after the last bucket's is of dropped rows. */
static int64_t counts_per_part(const tiling *self) {
    return tw_round_up(self->bucketing.buckets + 1, TW_LINE / 8);
}

static int64_t *counts_of(const sort *self, int64_t part) {
    return (int64_t *)(self->job->run->workspace + self->tiling->counts) +
           part * counts_per_part(self->tiling);
}

static void count_part(void *argument, int64_t part, void *scratch) {
    (void)scratch;
    sort *self = argument;
    const segment_problem *problem = self->job->problem;
    int64_t *counts = counts_of(self, part);
    memset(counts, 0, (size_t)counts_per_part(self->tiling) * sizeof *counts);
    if (self->kernels->count(
            self->job->ids, tw_split(problem->rows, self->tiling->sort_parts, part, 1),
            problem->segments, self->tiling->bucketing.shift, counts) >= problem->segments)
        self->bad_id = true;
}

static void distribute_part(void *argument, int64_t part, void *scratch) {
    (void)scratch;
    const sort *self = argument;
    const segment_problem *problem = self->job->problem;
    self->kernels->distribute(self->job->ids,
                              tw_split(problem->rows, self->tiling->sort_parts, part, 1),
                              problem->segments, self->tiling->bucketing.shift,
                              counts_of(self, part), (segment_entry *)self->job->entries);
}

static tw_status run(const tw_run *run) {
    const tiling *self = TW_TILING(const tiling, run->plan);
    segment_job job = tw_segment_job(run, &self->layout);
    if (tw_segment_ids_sorted(&run->team, job.ids, job.problem->rows))
        return tw_segment_run_sorted(&job, &self->bucketing);

    job.entries = (const segment_entry *)(run->workspace + self->entries);
    sort sorting = {&job, self, TW_KERNELS(tw_segment_id_kernels, run->team.arch), false};
    tw_parallel(&run->team, self->sort_parts, count_part, &sorting);
    if (sorting.bad_id)
        return tw_segment_bad_id(&run->inputs[SEGMENT_IDS], job.problem->segments);
    int64_t *starts = (int64_t *)(run->workspace + self->bucketing.starts), next = 0;
    for (int64_t bucket = 0; bucket <= self->bucketing.buckets; bucket++) {
        starts[bucket] = next;
        for (int64_t part = 0; part < self->sort_parts; part++) {
            int64_t *count = counts_of(&sorting, part) + bucket;
            next += *count;
            *count = next - *count;
        }
    }
    tw_parallel(&run->team, self->sort_parts, distribute_part, &sorting);
    return run_buckets(&job, &self->bucketing);
}

static double serial_cost(const tw_plan *plan, const segment_layout *layout) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const double bytes = (double)problem->rows * (double)(problem->width * layout->format.size);
    /* Picking out a row costs a line at least, and more the further away the data is. */
    const double pick = bytes > (double)plan->target.cache_bytes / 2     ? 2.5
                        : bytes > 2 * (double)plan->target.scratch_bytes ? 1.0
                                                                         : 0.4;
    const double staging = segment_is_transposed(problem) ? 2.5 * bytes / TW_LINE : 0;
    return (double)problem->rows * (SORT_NANOSECONDS_PER_ROW + pick) + staging +
           tw_segment_rows_cost(plan, layout, 0) + 2 * tw_segment_pass_cost(plan, layout);
}

static double cost(const tw_plan *plan) {
    const segment_layout layout = tw_segment_layout(plan);
    const double serial = serial_cost(plan, &layout);
    return 200 + serial / tw_useful_workers(plan->target.workers, serial);
}

static void tile(tw_plan *plan) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    tiling *self = TW_TILING(tiling, plan);
    if (segment_is_transposed(problem))
        tw_segment_stage_data(plan);
    self->layout = tw_segment_layout(plan);
    plan->workers = tw_useful_workers(plan->workers, serial_cost(plan, &self->layout));
    self->bucketing = tw_segment_plan_buckets(plan, &self->layout);
    /* A part with fewer rows than buckets would spend its time, and memory, on counts. */
    self->sort_parts = tw_clamp(
        problem->rows / counts_per_part(self), 1,
        tw_useful_workers(plan->workers, SORT_NANOSECONDS_PER_ROW / 2 * (double)problem->rows));
    self->counts = tw_plan_reserve(plan, self->sort_parts * counts_per_part(self), sizeof(int64_t));
    self->entries = tw_plan_reserve(plan, problem->rows, sizeof(segment_entry));
}

static void describe(const tw_plan *plan, tw_text *text) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const tiling *self = TW_TILING(const tiling, plan);
    tw_segment_describe_layout(plan, &self->layout, text);
    tw_text_add_split(text, "sort parts", problem->rows, self->sort_parts, 1, "rows");
    tw_text_add_tiles(text, "buckets", problem->segments, INT64_C(1) << self->bucketing.shift,
                      "segments");
    tw_text_add(text, "pieces: up to %" PRId64 " rows of a bucket\n", self->bucketing.piece_rows);
    tw_text_add(text, "tiles: %" PRId64 " rows, the last of each piece shorter\n",
                self->layout.tile_rows);
}

const tw_strategy tw_segment_buckets = {
    "buckets", "wide rows, and outputs that outgrow the cache", cost, tile, describe, run};
