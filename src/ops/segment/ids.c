/* Questions about all the ids at once. */
#include "ops/segment/ids.h"

#include <stdatomic.h>

#define NANOSECONDS_PER_ID 0.05

/* Unsorted ids show themselves within this many rows, before any thread is woken. */
enum { PROBED_ROWS = 256 };

typedef struct {
    const segment_id_kernels *kernels;
    segment_ids ids;
    int64_t rows, tasks;
    atomic_bool descends;
    _Atomic int64_t lowest, highest;
} question;

static question question_for(const tw_team *team, segment_ids ids, int64_t rows) {
    return (question){TW_KERNELS(tw_segment_id_kernels, team->arch), ids, rows,
                      tw_useful_workers(team->workers, NANOSECONDS_PER_ID * (double)rows),
                      .highest = -1};
}

static void find_descent(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    question *self = argument;
    if (!self->kernels->ascending(self->ids, tw_split(self->rows, self->tasks, task, 1)))
        self->descends = true;
}

bool tw_segment_ids_sorted(const tw_team *team, segment_ids ids, int64_t rows) {
    question self = question_for(team, ids, rows);
    if (!self.kernels->ascending(ids, (tw_range){0, tw_min(rows, PROBED_ROWS)}))
        return false;
    tw_parallel(team, self.tasks, find_descent, &self);
    return !self.descends;
}

static void find_bounds(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    question *self = argument;
    const segment_bounds mine =
        self->kernels->bounds(self->ids, tw_split(self->rows, self->tasks, task, 1));
    int64_t lowest = self->lowest, highest = self->highest;
    while (mine.lowest < lowest &&
           !atomic_compare_exchange_weak(&self->lowest, &lowest, mine.lowest))
        continue;
    while (mine.highest > highest &&
           !atomic_compare_exchange_weak(&self->highest, &highest, mine.highest))
        continue;
}

segment_bounds tw_segment_id_bounds(const tw_team *team, segment_ids ids, int64_t rows) {
    question self = question_for(team, ids, rows);
    tw_parallel(team, self.tasks, find_bounds, &self);
    return (segment_bounds){self.lowest, self.highest};
}
