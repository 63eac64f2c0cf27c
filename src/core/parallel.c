#include "core/parallel.h"

#include <stdatomic.h>

#include <tilewright/split.h>

#include "core/base.h"
#include "core/pool.h"
#include "core/target.h"

/* The least work that is worth a worker. Handing a step to a spinning thread and collecting it
 * takes about half a microsecond, and its results then sit in another core's cache. */
#define NANOSECONDS_PER_WORKER 2000.0

/* Each runner starts on its own stretch of the tasks, and then helps with the others'. So a
 * repeated call finds its data in the same core's cache, and a slow core still delays nobody. */
enum { MOST_QUEUES = 64 };

typedef struct {
    _Alignas(TW_LINE) _Atomic int64_t next;
    int64_t end;
} queue;

typedef struct {
    const tw_team *team;
    tw_task *task;
    void *argument;
    int queue_count; /* 0 if there is one task for each runner */
    queue *queues;
} step;

static void take_tasks(void *argument, int runner) {
    const step self = *(const step *)argument;
    const tw_team *team = self.team;
    void *scratch = team->scratch ? team->scratch + runner * team->scratch_stride : NULL;
    if (self.queue_count == 0)
        self.task(self.argument, runner, scratch);
    for (int i = 0; i < self.queue_count; i++) {
        queue *from = &self.queues[(runner + i) % self.queue_count];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            const int64_t index = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (index < from->end)
                self.task(self.argument, index, scratch);
        }
    }
}

void tw_parallel(const tw_team *team, int64_t count, tw_task *task, void *argument) {
    const int runners = (int)tw_min(team->workers, count);
    if (runners <= 1) {
        for (int64_t index = 0; index < count; index++)
            task(argument, index, team->scratch);
        return;
    }
    queue queues[MOST_QUEUES];
    step self = {team, task, argument, count > runners ? (int)tw_min(runners, MOST_QUEUES) : 0,
                 queues};
    for (int i = 0; i < self.queue_count; i++) {
        const tw_range stretch = tw_split(count, self.queue_count, i, 1);
        atomic_init(&queues[i].next, stretch.begin);
        queues[i].end = stretch.end;
    }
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
