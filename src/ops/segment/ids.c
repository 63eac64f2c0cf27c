/* Questions about all the ids at once. */
#include "ops/segment/ids.h"

#include <stdatomic.h>

#include <tilewright/memory.h>
#include <tilewright/segment.h>

#include "core/copy.h"
#include "core/plan.h"

#define NANOSECONDS_PER_ID 0.05

/* Unsorted ids show themselves within this many rows, before any thread is woken. */
enum { PROBED_ROWS = 256 };

typedef struct {
    const segment_id_kernels *kernels;
    segment_ids ids;
    int64_t rows, tasks;
    _Atomic int64_t answer;
} question;

static int64_t ask(const tw_team *team, segment_ids ids, int64_t rows, tw_task *task,
                   int64_t answer) {
    question self = {TW_KERNELS(tw_segment_id_kernels, team->arch), ids, rows,
                     tw_useful_workers(team->workers, NANOSECONDS_PER_ID * (double)rows), answer};
    tw_parallel(team, self.tasks, task, &self);
    return self.answer;
}

static void find_descent(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    question *self = argument;
    if (!self->kernels->ascending(self->ids, tw_split(self->rows, self->tasks, task, 1)))
        self->answer = false;
}

bool tw_segment_ids_sorted(const tw_team *team, segment_ids ids, int64_t rows) {
    const tw_range probe = {0, tw_min(rows, PROBED_ROWS)};
    return TW_KERNELS(tw_segment_id_kernels, team->arch)->ascending(ids, probe) &&
           ask(team, ids, rows, find_descent, true);
}

static void find_highest(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    question *self = argument;
    const int64_t mine =
        self->kernels->highest(self->ids, tw_split(self->rows, self->tasks, task, 1));
    for (int64_t seen = self->answer;
         mine > seen && !atomic_compare_exchange_weak(&self->answer, &seen, mine);)
        ;
}

tw_status tw_segment_count(const tw_tensor *ids, int64_t *num_segments, const tw_context *context) {
    if (!ids || (ids->dtype != TW_I32 && ids->dtype != TW_I64))
        return tw_fail(TW_ERROR_TYPE, "ids must be i32 or i64, got %s",
                       tw_dtype_name(ids ? ids->dtype : TW_ABSENT));
    tw_team team;
    TW_TRY(tw_context_team(context, &team));
    TW_TRY(tw_layout_check(ids, "ids"));
    TW_TRY(tw_check_pointer(ids, "ids"));
    tw_tensor dense = *ids;
    if (!tw_layout_is_contiguous(ids)) {
        dense = tw_layout_like(ids, ids->dtype);
        TW_TRY(tw_tensor_alloc(&dense));
        tw_copy(&team, &dense, ids);
    }
    const int64_t highest = ask(&team, (segment_ids){dense.data, ids->dtype == TW_I64},
                                tw_tensor_count(ids), find_highest, -1);
    if (dense.data != ids->data)
        tw_free(dense.data);
    if (highest >= TW_MAX_ELEMENTS)
        return tw_fail(TW_ERROR_VALUE, "ids must be below 2^44 to give num_segments its default");
    *num_segments = highest + 1;
    return TW_OK;
}
