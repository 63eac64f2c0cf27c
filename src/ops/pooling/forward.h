/* The forward pass's canonical problem, and what its strategies and kernels share. */
#ifndef TW_OPS_POOLING_FORWARD_H
#define TW_OPS_POOLING_FORWARD_H

#include "core/target.h"
#include "ops/pooling/family.h"

typedef struct {
    int64_t input, window, output;
    double step; /* (input - window) / (output - 1), rounded as the window arithmetic does */
} pooling_axis;

typedef struct {
    int rank;
    tw_dtype dtype;
    tw_dtype index_dtype; /* TW_ABSENT without indices */
    tw_dtype math;        /* the type that each step of the window arithmetic is rounded to */
    pooling_axis axes[POOLING_AXES];
    pooling_view x;
    int64_t x_reach; /* elements from x's pointer to the end of its memory */
    int64_t ahead;   /* how many of the strategy's rows or windows ahead to prefetch, or 0 */
} pooling_problem;

/* Prefetching this far ahead covers the latency of main memory. */
#define POOLING_BYTES_AHEAD 4096.0
enum { POOLING_MOST_AHEAD = 64 };

typedef struct {
    char *out, *indices; /* dense */
    tw_dtype index_dtype;
} pooling_results;

/* The operands of one run. */
typedef struct {
    const pooling_problem *problem;
    const char *x;
    pooling_results results;
    const char *samples; /* dense, or null to draw from the seed */
    tw_dtype sample_dtype;
    uint64_t seed;
} pooling_job;

/* A box of the output, in each of several images. An image is a plane to the strategies that take
 * the channels one by one, and a member of the batch to the one that takes them together. */
typedef struct {
    tw_range images, box[POOLING_AXES];
} pooling_tile;

/* The longest side of a tile, so that its tables of starts fit on the stack. */
enum { POOLING_TILE_SIDE = 256 };

/* The vector kernels count in 32-bit lanes, and take planes up to this size. */
#define POOLING_LARGEST_PLANE (INT64_C(1) << 29)

typedef void pooling_kernel(const pooling_job *job, const pooling_tile *tile);

typedef struct {
    int64_t vector_bytes;
    pooling_kernel *pool;
} pooling_kernels;

TW_DECLARE_KERNELS(pooling_kernels, tw_pooling_rows_kernels);
TW_DECLARE_KERNELS(pooling_kernels, tw_pooling_channels_kernels);

typedef struct {
    /* Whether every sample is in [0, 1]. */
    bool (*in_range)(tw_dtype dtype, const char *samples, int64_t count);
} pooling_sample_kernels;

TW_DECLARE_KERNELS(pooling_sample_kernels, tw_pooling_sample_kernels);

/* The place of an axis's sample among all of them. T of a 2d operator has none. */
TW_INLINE int64_t pooling_sample_place(int rank, int64_t plane, int axis) {
    return plane * rank + (rank == 3 ? axis : POOLING_W - axis);
}

/* The sample that a seed gives at a place: a multiple of 2^-24 in [0, 1). */
TW_INLINE float pooling_seeded_sample(uint64_t seed, int64_t place) {
    return (float)(int32_t)(tw_mix(tw_mix(seed) + (uint64_t)place) >> 40) * 0x1p-24F;
}

/* Where window `i` starts, one at a time. `sample` is in [0, 1]. */
int64_t tw_pooling_start(const pooling_axis *axis, tw_dtype math, double sample, int64_t i);

pooling_axis tw_pooling_axis(int64_t input, int64_t window, int64_t output, tw_dtype math);

/* A seed from the system. */
tw_status tw_pooling_fresh_seed(int64_t *seed);

/* Reads x's strides into the problem, again if it has been staged since. */
void tw_pooling_read_strides(tw_plan *plan);

/* Every forward strategy cuts its images into parts along one axis, and shares out the parts. */
void tw_pooling_tile(tw_plan *plan, int64_t images, double nanoseconds);
void tw_pooling_describe(const tw_plan *plan, tw_text *text);
tw_status tw_pooling_run(const tw_run *run, pooling_kernel *kernel);

extern const tw_strategy tw_pooling_rows, tw_pooling_channels, tw_pooling_elements;

#endif
