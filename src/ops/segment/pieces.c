/* The schedule that the methods share. */
#include "ops/segment/stage.h"

/* Tables are merged a chunk at a time, so that the result is in cache when it is written out. */
#define MERGE_CHUNK_BYTES (16 * TW_KIB)
#define MERGE_NANOSECONDS_PER_BYTE 0.015

typedef struct {
    const segment_job *job;
    const segment_schedule *schedule;
    int64_t table_bytes, merge_parts;
    atomic_bool bad_id;
} progress;

static segment_table shared_table(const progress *self, int64_t piece, int64_t block,
                                  int64_t first) {
    const segment_layout *layout = self->job->layout;
    char *memory = self->schedule->tables + (piece * layout->blocks + block) * self->table_bytes;
    return tw_segment_table_from(
        layout, tw_segment_table(layout, memory, self->schedule->table_segments), first);
}

static void reduce_piece(void *argument, int64_t task, void *scratch) {
    progress *self = argument;
    const segment_job *job = self->job;
    const segment_layout *layout = job->layout;
    const int64_t index = task / layout->blocks;
    const segment_piece *piece = &self->schedule->pieces[index];
    const segment_area area = {piece->segments, task % layout->blocks};
    if (index < self->schedule->shared) {
        const segment_table table = shared_table(self, index, area.block, 0);
        if (tw_segment_table_reduce(job, &table, area, piece->rows, scratch) >=
            job->problem->segments)
            self->bad_id = true;
    } else if (piece->rows.begin < piece->rows.end) {
        segment_table table = tw_segment_table(layout, (char *)scratch + layout->buffer_bytes,
                                               area.segments.end - area.segments.begin);
        table.lazy = layout->lazy;
        if (tw_segment_table_reduce(job, &table, area, piece->rows, scratch) >=
            job->problem->segments)
            self->bad_id = true;
        else
            tw_segment_table_write(job, &table, area, scratch);
    } else {
        tw_segment_table_write(job, NULL, area, scratch);
    }
}

static void merge_siblings(const progress *self, tw_range siblings, int64_t block, tw_range slots,
                           char *scratch) {
    const segment_job *job = self->job;
    const int64_t base = self->schedule->pieces[siblings.begin].segments.begin;
    const int64_t chunk = tw_ceil_div(MERGE_CHUNK_BYTES, job->layout->format.pitch);
    for (int64_t first = slots.begin; first < slots.end; first += chunk) {
        const int64_t count = tw_min(chunk, slots.end - first);
        for (int64_t step = 1; step < siblings.end - siblings.begin; step *= 2)
            for (int64_t piece = siblings.begin; piece + step < siblings.end; piece += 2 * step) {
                const segment_table table = shared_table(self, piece, block, first);
                const segment_table later = shared_table(self, piece + step, block, first);
                tw_segment_table_merge(job, &table, &later, count);
            }
        const segment_table table = shared_table(self, siblings.begin, block, first);
        tw_segment_table_write(
            job, &table, (segment_area){{base + first, base + first + count}, block}, scratch);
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

bool tw_segment_run_pieces(const segment_job *job, const segment_schedule *schedule) {
    const segment_layout *layout = job->layout;
    progress self = {job, schedule, segment_table_stride(layout, schedule->table_segments)};
    tw_parallel(job->team, schedule->count * layout->blocks, reduce_piece, &self);
    if (self.bad_id || schedule->shared == 0)
        return !self.bad_id;
    const double bytes = (double)(schedule->shared + 1) * (double)layout->blocks *
                         (double)(schedule->table_segments * layout->format.pitch);
    self.merge_parts = tw_useful_workers(job->team->workers, MERGE_NANOSECONDS_PER_BYTE * bytes);
    tw_parallel(job->team, self.merge_parts, merge_part, &self);
    return true;
}
