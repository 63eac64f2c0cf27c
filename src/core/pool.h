/* The library's own executor. */
#ifndef TW_CORE_POOL_H
#define TW_CORE_POOL_H

/* Calls runner(argument, i) for each i below `runners`, as tw_executor describes. The caller takes
 * part, and does it all if the pool is serving another thread or has no threads. */
void tw_pool_run(int runners, void (*runner)(void *argument, int index), void *argument);

#endif
