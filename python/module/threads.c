/* With PyTorch loaded, its threads run our tasks, so that two pools do not spin against each other.
 * PyTorch 2.10 and later export the two functions as part of their stable C interface. */
#include "module.h"

#include <dlfcn.h>
#include <pthread.h>

static struct {
    bool looked;
    int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain,
                            void (*body)(int64_t begin, int64_t end, void *job), void *job);
    int32_t (*thread_count)(uint32_t *count);
} torch;

typedef struct {
    void (*runner)(void *argument, int index);
    void *argument;
} job;

static void run_range(int64_t begin, int64_t end, void *pointer) {
    const job *self = pointer;
    for (int64_t index = begin; index < end; index++)
        self->runner(self->argument, (int)index);
}

static void run(void *Py_UNUSED(self), int runners, void (*runner)(void *, int), void *pointer) {
    torch.parallel_for(0, runners, 1, run_range, &(job){runner, pointer});
}

/* OpenMP's threads do not survive a fork, and it waits for them for ever. */
static void forget(void) {
    torch.parallel_for = NULL;
}

static bool look(void) {
    PyObject *forked = PyObject_CallMethod(slow_path, "is_forked", NULL);
    if (!forked)
        return false;
    void *library = forked == Py_False ? dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    Py_DECREF(forked);
    torch.looked = true;
    if (library && pthread_atfork(NULL, NULL, forget) == 0) {
        *(void **)&torch.thread_count = dlsym(library, "torch_get_num_threads");
        *(void **)&torch.parallel_for = dlsym(library, "torch_parallel_for");
    }
    return true;
}

bool borrow_threads(tw_context *context, tw_target *target) {
    if (!torch.looked && torch_is_loaded() && !look())
        return false;
    uint32_t threads;
    if (!torch.parallel_for || !torch.thread_count || torch.thread_count(&threads) != 0)
        return true;
    if (!succeeded(tw_target_default(target)))
        return false;
    if (threads > 0 && threads < (uint32_t)target->workers)
        target->workers = (int)threads;
    context->target = target;
    context->executor.run = run;
    return true;
}
