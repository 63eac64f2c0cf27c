#include "core/parallel.h"

#include <stdatomic.h>

#include "core/base.h"
#include "core/pool.h"
#include "core/target.h"

/* The least work that is worth a worker. Handing a step to a spinning thread and collecting it
 * takes about half a microsecond, and its results then sit in another core's cache. */
#define NANOSECONDS_PER_WORKER 2000.0

typedef struct {
    _Alignas(TW_LINE) _Atomic int64_t next;
    const tw_team *team;
    int64_t count;
    tw_task *task;
    void *argument;
} step;

static void *scratch_of(const tw_team *team, int runner) {
    return team->scratch ? team->scratch + runner * team->scratch_bytes : NULL;
}

/* Runner i starts with task i, so a repeated call finds its data in the same core's cache. */
static void take_tasks(void *argument, int runner) {
    step *self = argument;
    void *scratch = scratch_of(self->team, runner);
    const bool one_each = self->count <= self->team->workers;
    for (int64_t index = runner; index < self->count;
         index = one_each ? self->count
                          : atomic_fetch_add_explicit(&self->next, 1, memory_order_relaxed))
        self->task(self->argument, index, scratch);
}

void tw_parallel(const tw_team *team, int64_t count, tw_task *task, void *argument) {
    const int runners = (int)tw_min(team->workers, count);
    if (runners <= 1) {
        for (int64_t index = 0; index < count; index++)
            task(argument, index, team->scratch);
        return;
    }
    step self = {runners, team, count, task, argument};
    if (team->executor.run)
        team->executor.run(team->executor.self, runners, take_tasks, &self);
    else
        tw_pool_run(runners, take_tasks, &self);
}

int tw_useful_workers(int workers, double nanoseconds) {
    const double useful = nanoseconds / NANOSECONDS_PER_WORKER;
    return useful >= workers ? workers : useful < 1 ? 1 : (int)useful;
}

tw_status tw_context_team(const tw_context *context, tw_team *team) {
    tw_target target;
    TW_TRY(tw_context_target(context, &target));
    *team = (tw_team){.arch = target.arch, .workers = target.workers};
    if (context)
        team->executor = context->executor;
    return TW_OK;
}
