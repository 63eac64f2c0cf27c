/* Independent tasks, spread over the runners of an executor. */
#ifndef TW_CORE_PARALLEL_H
#define TW_CORE_PARALLEL_H

#include <tilewright/context.h>

/* Who runs tasks: at most `workers` runners, whose scratch slots are `scratch_stride` apart. */
typedef struct {
    tw_executor executor; /* zeroed for the library's pool */
    tw_arch arch;
    int workers;
    char *scratch;
    int64_t scratch_stride;
} tw_team;

/* `scratch` is the runner's, aligned to 64 bytes. It holds nothing from one task to the next. */
typedef void tw_task(void *argument, int64_t index, void *scratch);

/* Runs tasks 0 to count - 1, in any order, and returns when all are done. One task, or a team of
 * one, runs inline. Tasks never wait for each other. */
void tw_parallel(const tw_team *team, int64_t count, tw_task *task, void *argument);

/* How many of `workers` pay for themselves on a step that takes one of them `nanoseconds`. */
int tw_useful_workers(int workers, double nanoseconds);

/* The team of a context, with no scratch, for work outside a plan. */
tw_status tw_context_team(const tw_context *context, tw_team *team);

#endif
