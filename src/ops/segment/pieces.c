#include "ops/segment/pieces.h"

#include <stdatomic.h>

/* Tables are merged a chunk at a time, so that the result is in cache when it is written out. */
#define MERGE_CHUNK_BYTES (16 * TW_KIB)
#define MERGE_NANOSECONDS_PER_BYTE 0.015

typedef struct {
    const segment_job *job;
    const segment_schedule *schedule;
    int64_t merge_parts;
    atomic_bool bad_id;
} progress;

static segment_table shared_table(const progress *self, int64_t piece, int64_t block) {
    const segment_layout *layout = self->job->layout;
    const int64_t segments = self->schedule->table_segments;
    const int64_t index = piece * layout->blocks + block;
    return tw_segment_table(
        self->job, self->schedule->tables + index * tw_segment_table_bytes(layout, segments),
        segments);
}

static void reduce_piece(void *argument, int64_t task, void *scratch) {
    progress *self = argument;
    const segment_job *job = self->job;
    const int64_t index = task / job->layout->blocks;
    const segment_piece *piece = &self->schedule->pieces[index];
    const segment_area area = {piece->segments, task % job->layout->blocks};
    const bool shared = index < self->schedule->shared;
    const segment_table table =
        shared ? shared_table(self, index, area.block)
               : tw_segment_table(job, (char *)scratch + job->layout->buffer_bytes,
                                  area.segments.end - area.segments.begin);
    if (tw_segment_table_reduce(job, table, area, piece->rows, scratch) >= job->problem->segments)
        self->bad_id = true;
    if (!shared)
        tw_segment_table_write(job, table, area, scratch);
}

static void merge_siblings(const progress *self, tw_range siblings, int64_t block, tw_range slots,
                           char *scratch) {
    const segment_job *job = self->job;
    const int64_t base = self->schedule->pieces[siblings.begin].segments.begin;
    const int64_t chunk = tw_ceil_div(MERGE_CHUNK_BYTES, job->layout->slot_bytes);
    for (int64_t first = slots.begin; first < slots.end; first += chunk) {
        const int64_t count = tw_min(chunk, slots.end - first);
        const segment_table table =
            tw_segment_table_from(job, shared_table(self, siblings.begin, block), first);
        for (int64_t piece = siblings.begin + 1; piece < siblings.end; piece++)
            job->kernels->merge(&job->layout->format, table,
                                tw_segment_table_from(job, shared_table(self, piece, block), first),
                                count);
        const segment_area area = {{base + first, base + first + count}, block};
        tw_segment_table_write(job, table, area, scratch);
    }
}

/* Each task takes the same share of every group of siblings. */
static void merge_part(void *argument, int64_t task, void *scratch) {
    const progress *self = argument;
    const segment_piece *pieces = self->schedule->pieces;
    const int64_t blocks = self->job->layout->blocks;
    for (tw_range group = {0, 0}; group.end < self->schedule->shared; group.begin = group.end) {
        const tw_range segments = pieces[group.begin].segments;
        while (group.end < self->schedule->shared &&
               pieces[group.end].segments.begin == segments.begin)
            group.end++;
        const int64_t slots = segments.end - segments.begin;
        const tw_range mine = tw_split(slots * blocks, self->merge_parts, task, 1);
        for (int64_t at = mine.begin; at < mine.end; at += slots - at % slots)
            merge_siblings(self, group, at / slots,
                           (tw_range){at % slots, tw_min(slots, at % slots + mine.end - at)},
                           scratch);
    }
}

tw_status tw_segment_run_pieces(const segment_job *job, const segment_schedule *schedule) {
    const tw_team *team = &job->run->team;
    const segment_layout *layout = job->layout;
    progress self = {.job = job, .schedule = schedule};
    tw_parallel(team, schedule->count * layout->blocks, reduce_piece, &self);
    if (self.bad_id)
        return tw_segment_bad_id(&job->run->inputs[SEGMENT_IDS], job->problem->segments);
    if (schedule->shared > 0 && job->problem->width > 0) {
        const double bytes = (double)(schedule->shared + 1) * (double)layout->blocks *
                             (double)(schedule->table_segments * layout->slot_bytes);
        self.merge_parts = tw_useful_workers(team->workers, MERGE_NANOSECONDS_PER_BYTE * bytes);
        tw_parallel(team, self.merge_parts, merge_part, &self);
    }
    return TW_OK;
}
