/* The innermost loops of the segment reductions: rows into a table, and a table into the output.
 *
 * A table has a slot for each segment that it covers, and one more where dropped rows land. For max
 * and min it holds keys: integers of the element's size whose order is the reduction's, so that the
 * work is an exact integer maximum and 16-bit data stays 16-bit. */
#ifndef TW_OPS_SEGMENT_KERNELS_H
#define TW_OPS_SEGMENT_KERNELS_H

#include "core/target.h"
#include "ops/segment/family.h"

/* key = min(((bits ^ (magnitude if negative)) ^ flip) - bias, nan).
 *
 * The first step puts floats in integer order, and `flip` reverses it for min. `bias` takes the
 * losing infinity to the lowest integer, which wraps the NaNs below it round to the top, beside the
 * others. There `nan` makes them one key, so the first NaN keeps its index. */
typedef struct {
    int64_t magnitude, flip, bias, nan;
    int64_t quiet_nan; /* what that key stands for */
} segment_code;

typedef struct {
    char *values;
    int64_t *indices; /* null, or a row number for each value */
    uint32_t *counts; /* null, or nonzero for each slot that has had a row */
} segment_table;

/* How a table's rows are laid out. Narrow rows fit one vector and are padded to a power of two, so
 * that whole loads and stores serve; wide ones are padded to whole vectors. */
typedef struct {
    segment_code code;
    int64_t size;  /* bytes in an element */
    int64_t pitch; /* bytes from one slot's values to the next's */
    bool narrow;
    bool crowded; /* segments have so many rows that few of them set a new extreme */
} segment_format;

/* Rows on their way into a table. */
typedef struct {
    int64_t count, width;
    const uint32_t *slots;
    bool one_slot;              /* all go to the same slot */
    const int64_t *rows;        /* their numbers, if the table has indices */
    char *keys;                 /* narrow rows: encoded and dense, with a vector to spare after */
    const char *const *sources; /* wide rows: where each is, and then SEGMENT_LOOKAHEAD more */
    const char *upcoming;       /* narrow rows: where the next tile's data is, to prefetch */
} segment_tile;

enum { SEGMENT_LOOKAHEAD = 32 };

typedef struct {
    int64_t vector_bytes;
    int64_t tile_rows;  /* the most rows in a tile */
    int64_t tile_bytes; /* the most bytes of narrow rows in one */

    /* Sets `bytes`, rounded up to whole vectors, to repeats of an 8-byte pattern. */
    void (*fill)(void *to, uint64_t pattern, int64_t bytes);

    /* Packs rows of `bytes` together. It may write a vector past their end. */
    void (*gather)(char *to, const char *const *sources, int64_t count, int64_t bytes);

    /* Elements to keys, with up to a vector written past their end. `to` may be `from`. */
    void (*encode)(const segment_format *format, char *to, const char *from, int64_t count);

    /* Keys to elements. */
    void (*decode)(const segment_format *format, char *to, const char *from, int64_t count,
                   bool bypass);

    void (*accumulate)(const segment_format *format, segment_table table, const segment_tile *tile);

    /* Takes in a table that holds later rows. */
    void (*merge)(const segment_format *format, segment_table table, segment_table later,
                  int64_t slots);
} segment_kernels;

TW_DECLARE_KERNELS(segment_kernels, tw_segment_kernels);

#endif
