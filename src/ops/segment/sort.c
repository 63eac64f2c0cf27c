/* A counting sort of rows by bucket. It is stable, so the result does not depend on its parts. */
#include <stdatomic.h>
#include <string.h>

#include "ops/segment/ids.h"

/* Low for its time, because what one part writes, another core then reads. */
#define NANOSECONDS_PER_ROW 0.4

typedef struct {
    const segment_sort *sort;
    const segment_id_kernels *kernels;
    int64_t buckets;
    atomic_bool bad_id;
} sorting;

int64_t tw_segment_sort_parts(int workers, int64_t rows, int64_t buckets) {
    /* A part with fewer rows than buckets would spend its time, and memory, on counts. */
    return tw_clamp(rows / segment_sort_counts(buckets), 1,
                    tw_useful_workers(workers, NANOSECONDS_PER_ROW * (double)rows));
}

static int64_t *counts_of(const sorting *self, int64_t part) {
    return self->sort->counts + part * segment_sort_counts(self->buckets);
}

static void count_part(void *argument, int64_t part, void *scratch) {
    (void)scratch;
    sorting *self = argument;
    const segment_sort *sort = self->sort;
    int64_t *counts = counts_of(self, part);
    memset(counts, 0, (size_t)(self->buckets + 1) * sizeof *counts);
    if (self->kernels->count(sort->ids, tw_split(sort->rows, sort->parts, part, 1), sort->segments,
                             sort->shift, counts) >= sort->segments)
        self->bad_id = true;
}

static void distribute_part(void *argument, int64_t part, void *scratch) {
    (void)scratch;
    const sorting *self = argument;
    const segment_sort *sort = self->sort;
    self->kernels->distribute(sort->ids, tw_split(sort->rows, sort->parts, part, 1), sort->segments,
                              sort->shift, counts_of(self, part), sort->entries);
}

bool tw_segment_sort(const tw_team *team, const segment_sort *sort) {
    sorting self = {sort, TW_KERNELS(tw_segment_id_kernels, team->arch),
                    tw_ceil_div(sort->segments, INT64_C(1) << sort->shift), false};
    tw_parallel(team, sort->parts, count_part, &self);
    if (self.bad_id)
        return false;
    for (int64_t bucket = 0, next = 0; bucket <= self.buckets; bucket++) {
        sort->starts[bucket] = next;
        for (int64_t part = 0; part < sort->parts; part++) {
            int64_t *count = counts_of(&self, part) + bucket;
            next += *count;
            *count = next - *count;
        }
    }
    tw_parallel(team, sort->parts, distribute_part, &self);
    return true;
}
