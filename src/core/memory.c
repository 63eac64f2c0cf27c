/* Small blocks come from malloc. Large ones are mapped, in size classes, and kept when freed. */
#include <tilewright/memory.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/layout.h"
#include "core/system.h"

/* From this size up, glibc itself maps and unmaps a block on every use. */
#define SMALLEST_MAPPING (128 * TW_KIB)
#define MOST_CACHED_BYTES (1024 * TW_MIB)
enum { MOST_CACHED_BLOCKS = 64 };

/* Stands just before the block that the caller sees. `mapped` is 0 for a block from malloc. */
typedef struct {
    void *start;
    size_t mapped;
} header;

static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    header blocks[MOST_CACHED_BLOCKS]; /* the oldest first */
    int count;
    size_t bytes, limit;
} cache = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void hold(void) {
    pthread_mutex_lock(&cache.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&cache.lock);
}

static void start_cache(void) {
    cache.limit = (size_t)tw_min(MOST_CACHED_BYTES, tw_system_memory_bytes() / 8);
    pthread_atfork(hold, unlock, unlock);
}

static void lock(void) {
    pthread_once(&cache.once, start_cache);
    hold();
}

static header take(int index) {
    const header block = cache.blocks[index];
    cache.bytes -= block.mapped;
    cache.count--;
    memmove(cache.blocks + index, cache.blocks + index + 1,
            (size_t)(cache.count - index) * sizeof block);
    return block;
}

static void evict(size_t bytes_to_keep, int blocks_to_keep) {
    while (cache.bytes > bytes_to_keep || cache.count > blocks_to_keep) {
        const header oldest = take(0);
        tw_system_unmap(oldest.start, oldest.mapped);
    }
}

/* Eight classes to a doubling, so that batches of slightly different sizes share blocks. */
static size_t size_class(int64_t bytes) {
    const int64_t step = bytes > TW_HUGE_PAGE / 2 ? TW_HUGE_PAGE : 64 * TW_KIB;
    return (size_t)tw_round_up(bytes, tw_max(step, INT64_C(1) << (tw_floor_log2(bytes) - 3)));
}

static void *map(size_t bytes) {
    void *start = NULL;
    lock();
    for (int i = cache.count; !start && i-- > 0;)
        if (cache.blocks[i].mapped == bytes)
            start = take(i).start;
    unlock();
    if (!start)
        start = tw_system_map(bytes);
    if (!start) {
        tw_empty_cache();
        start = tw_system_map(bytes);
    }
    return start;
}

void *tw_alloc(size_t bytes) {
    header block = {0};
    if (bytes < SMALLEST_MAPPING) {
        block.start = malloc(bytes + sizeof block + TW_LINE);
    } else if (bytes <= INT64_MAX / 2) {
        block.mapped = size_class((int64_t)bytes + TW_LINE);
        block.start = map(block.mapped);
    }
    if (!block.start) {
        tw_error_set("cannot allocate %zu bytes", bytes);
        return NULL;
    }
    char *data = (char *)block.start + sizeof block;
    data += -(uintptr_t)data % TW_LINE;
    memcpy(data - sizeof block, &block, sizeof block);
    return data;
}

void tw_free(void *block) {
    if (!block)
        return;
    const header freed = ((const header *)block)[-1];
    if (!freed.mapped) {
        free(freed.start);
        return;
    }
    lock();
    const bool keep = freed.mapped <= cache.limit;
    if (keep) {
        evict(cache.limit - freed.mapped, MOST_CACHED_BLOCKS - 1);
        cache.blocks[cache.count++] = freed;
        cache.bytes += freed.mapped;
    }
    unlock();
    if (!keep)
        tw_system_unmap(freed.start, freed.mapped);
}

tw_status tw_tensor_alloc(tw_tensor *tensor) {
    TW_TRY(tw_layout_check(tensor, "the tensor"));
    const tw_range extent = tw_layout_extent(tensor);
    if (extent.begin < 0)
        return tw_fail(TW_ERROR_VALUE, "a tensor to allocate must have no negative stride");
    tensor->data = tw_alloc((size_t)extent.end);
    return tensor->data ? TW_OK : TW_ERROR_MEMORY;
}

size_t tw_cached_bytes(void) {
    lock();
    const size_t bytes = cache.bytes;
    unlock();
    return bytes;
}

void tw_empty_cache(void) {
    lock();
    evict(0, 0);
    unlock();
}
