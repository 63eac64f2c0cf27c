/* One job at a time. Runners are claimed, never assigned, so a thread that wakes late delays
 * nobody. Threads start on first use, and again in a forked child. */
#include "core/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "core/system.h"

/* An idle thread spins this long before it sleeps. Waking one takes 30 to 60 microseconds in a
 * virtual machine, and the gaps between the calls of a Python loop are shorter than this. */
#define SPIN_SECONDS 200e-6

static struct {
    /* Written before `unclaimed` is raised, and read only by a thread that has claimed a runner. */
    _Alignas(TW_LINE) void (*runner)(void *argument, int index);
    void *argument;
    atomic_int unclaimed; /* the runners from 1 to this number wait for a thread */
    _Alignas(TW_LINE) atomic_int unfinished;
    _Alignas(TW_LINE) atomic_bool busy;
    atomic_int sleepers;
    int threads, most_threads;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} pool;

static void reset(void) {
    pool.unclaimed = pool.unfinished = pool.sleepers = 0;
    pool.busy = false;
    pool.threads = 0;
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

static void set_up(void) {
    tw_target target;
    pool.most_threads = tw_target_default(&target) == TW_OK ? target.workers - 1 : 0;
    reset();
    pthread_atfork(NULL, NULL, reset);
}

static void run_unclaimed(void) {
    int index = atomic_load(&pool.unclaimed);
    while (index > 0)
        if (atomic_compare_exchange_weak(&pool.unclaimed, &index, index - 1)) {
            pool.runner(pool.argument, index);
            atomic_fetch_sub(&pool.unfinished, 1);
            index = atomic_load(&pool.unclaimed);
        }
}

/* Spins until `counter` is zero, or is not, as asked. False if the time ran out first. */
static bool spin_until(const atomic_int *counter, bool zero) {
    double deadline = 0;
    for (int turn = 1; (atomic_load(counter) == 0) != zero; turn++) {
        tw_system_pause();
        if (turn == 64)
            deadline = tw_system_seconds() + SPIN_SECONDS;
        else if (turn % 64 == 0 && tw_system_seconds() > deadline)
            return false;
    }
    return true;
}

static void *serve(void *unused) {
    for (;;) {
        while (spin_until(&pool.unclaimed, false))
            run_unclaimed();
        /* A caller raises `unclaimed` and then reads `sleepers`, so one side sees the other. */
        pthread_mutex_lock(&pool.lock);
        atomic_fetch_add(&pool.sleepers, 1);
        if (atomic_load(&pool.unclaimed) == 0)
            pthread_cond_wait(&pool.wake, &pool.lock);
        atomic_fetch_sub(&pool.sleepers, 1);
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

/* The threads block every signal, which so reach the program's own threads. */
static void grow(int threads) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    for (; pool.threads < threads && pthread_create(&thread, NULL, serve, NULL) == 0;
         pool.threads++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void wake(int wanted) {
    const int sleepers = atomic_load(&pool.sleepers), awake = pool.threads - sleepers;
    if (sleepers == 0 || awake >= wanted)
        return;
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    if (wanted >= pool.threads)
        pthread_cond_broadcast(&pool.wake);
    else
        for (int i = awake; i < wanted; i++)
            pthread_cond_signal(&pool.wake);
}

void tw_pool_run(int runners, void (*runner)(void *argument, int index), void *argument) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if (atomic_exchange(&pool.busy, true)) {
        for (int index = 0; index < runners; index++)
            runner(argument, index);
        return;
    }
    const int helpers = (int)tw_min(runners - 1, pool.most_threads);
    if (pool.threads < helpers)
        grow(helpers);
    pool.runner = runner;
    pool.argument = argument;
    atomic_store_explicit(&pool.unfinished, runners - 1, memory_order_relaxed);
    atomic_store(&pool.unclaimed, runners - 1);
    wake(helpers);
    runner(argument, 0);
    run_unclaimed();
    while (!spin_until(&pool.unfinished, true))
        sched_yield();
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}
