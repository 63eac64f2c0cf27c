/* The pool, and plans shared between threads. These run under ThreadSanitizer too. */
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/parallel.h"

enum { CALLERS = 4, TASKS = 100 };

static void mark(void *marks, int64_t index, void *scratch) {
    ++*(int *)scratch; /* a race, if two runners shared a slot */
    ((int *)marks)[index]++;
}

static void *hand_out_tasks(void *right) {
    for (int round = 0; round < 1000; round++) {
        int marks[TASKS] = {0}, scratch[9] = {0}, count = round % TASKS, total = 0;
        const tw_team team = {.workers = 1 + round % 9, (char *)scratch, sizeof *scratch};
        tw_parallel(&team, count, mark, marks);
        for (int i = 0; i < TASKS; i++)
            total += i < 9 ? scratch[i] : 0, *(bool *)right &= marks[i] == (i < count);
        *(bool *)right &= total == count;
        if (round % 100 == 0)
            usleep(1000); /* long enough for the pool's threads to fall asleep */
    }
    return NULL;
}

static void run_callers(void *(*caller)(void *)) {
    pthread_t threads[CALLERS];
    bool right[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        right[i] = true;
        assert_int_equal(pthread_create(&threads[i], NULL, caller, &right[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        assert_true(right[i]);
    }
}

TEST(each_task_runs_once_whoever_calls) {
    bool right = true;
    hand_out_tasks(&right);
    assert_true(right);
    run_callers(hand_out_tasks);
}

static void meet(void *arrived, int64_t index, void *scratch) {
    (void)index, (void)scratch;
    ++*(atomic_int *)arrived;
    while (*(atomic_int *)arrived < 2)
        usleep(100);
}

/* Ends only if a second thread takes part. */
static void need_two_threads(void) {
    atomic_int arrived = 0;
    alarm(60);
    tw_parallel(&(tw_team){.workers = 2}, 2, meet, &arrived);
    alarm(0);
}

static const tw_call *shared_call;
static tw_plan *shared_plans[2];

static void *run_shared_plans(void *right) {
    tw_call call = *shared_call;
    *(bool *)right = tw_tensor_alloc(&call.outputs[0]) == TW_OK;
    for (int round = 0; round < 9; round++) {
        const tw_status status =
            round % 3 == 2 ? tw_call_run(&call, NULL)
                           : tw_plan_run(shared_plans[round % 3], call.inputs, call.outputs, NULL);
        *(bool *)right &= status == TW_OK && outputs_are_right(&call);
    }
    tw_free(call.outputs[0].data);
    return NULL;
}

TEST(many_threads_run_one_plan) {
    tw_case *loaded = load("segment_max data=f32:9000x9 ids=i64:9000:skewed num_segments=500");
    shared_call = tw_case_call(loaded);
    assert_ok(tw_plan_create(shared_call, NULL, "copies", &shared_plans[0]));
    assert_ok(tw_plan_create(shared_call, NULL, "buckets", &shared_plans[1]));
    run_callers(run_shared_plans);
    tw_plan_destroy(shared_plans[0]);
    tw_plan_destroy(shared_plans[1]);
    tw_case_destroy(loaded);
}

TEST(a_forked_child_gets_a_pool_of_its_own) {
    tw_case *loaded = load("segment_min data=bf16:20000x64 ids=i32:20000 num_segments=5000");
    const tw_call *call = tw_case_call(loaded);
    need_two_threads();
    const pid_t child = fork();
    if (child == 0) {
#ifndef __SANITIZE_THREAD__ /* which cannot follow threads that start after a fork */
        need_two_threads();
        _exit(tw_call_run(call, NULL) != TW_OK || !outputs_are_right(call));
#endif
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(tw_call_run(call, NULL));
    tw_case_destroy(loaded);
}

int main(void) {
    setenv("TILEWRIGHT_NUM_THREADS", "4", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_whoever_calls),
        cmocka_unit_test(many_threads_run_one_plan),
        cmocka_unit_test(a_forked_child_gets_a_pool_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
