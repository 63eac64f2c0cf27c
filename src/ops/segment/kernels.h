/* The innermost loops of the reductions: rows into a table of partial results.
 *
 * A table has a slot for each segment that it covers, and one more where dropped rows land. Sums
 * and products are held in the type that they compute in. Extremes are held as keys: integers of
 * the element's size whose order is the reduction's, so that the work is an exact integer maximum
 * and 16-bit data stays 16-bit. */
#ifndef TW_OPS_SEGMENT_KERNELS_H
#define TW_OPS_SEGMENT_KERNELS_H

#include "ops/segment/problem.h"

typedef enum { SEGMENT_KEYS, SEGMENT_ADD, SEGMENT_MULTIPLY } segment_op;

/* key = ((bits ^ (magnitude if negative)) ^ flip) - bias.
 *
 * The first step puts floats in integer order, and `flip` reverses it for min. `bias` takes the
 * losing infinity to the lowest integer, which wraps the NaNs below it round to the top, beside the
 * others. Where indices are kept, those all become `nan`, so that the first NaN keeps its index. */
typedef struct {
    int64_t magnitude, flip, bias;
    int64_t nan;       /* the lowest key of a NaN */
    int64_t quiet_nan; /* what it, and any higher key, stands for */
} segment_code;

/* A float sum moves to its slot's carry every 2^SEGMENT_CHAIN_BITS rows, and leaves that addition's
 * rounding error behind. So the error is at most 128 roundings' worth, however long the segment. */
enum { SEGMENT_CHAIN_BITS = 7 };

typedef struct {
    char *values;
    char *extras; /* null, or for each value an i64 row number, or a carry */
    uint32_t
        *counts; /* null, or nonzero for each slot that has had a row; a float sum counts them */
    bool lazy;   /* a slot's values mean nothing until it has had a row */
} segment_table;

/* How a table's slots are laid out. A narrow row fits half a vector, and is updated by a load and a
 * store of `span` bytes. The pitch is padded to that, or to whole vectors for wide rows, unless the
 * table is so sparse that clearing it and writing it out matter more. */
typedef struct {
    segment_op op;
    tw_dtype dtype; /* of the rows */
    segment_code code;
    uint64_t identity; /* repeated to fill a word */
    int64_t size;      /* bytes in a slot's element */
    int64_t pitch;     /* bytes from one slot's values to the next's */
    int64_t span;      /* 0 for wide rows; `size` for rows of one element */
    bool stepped;      /* wide rows have every second element in memory */
    bool crowded;      /* segments have so many rows that few of them set a new extreme */
} segment_format;

/* Rows on their way into a table. */
typedef struct {
    int64_t count, width;
    const uint32_t *slots;
    int64_t slot_range;  /* at least the highest slot less the lowest */
    bool runs;           /* wide rows: slots are in order, and many repeat */
    const int64_t *rows; /* their numbers, if the table keeps indices */

    const char *packed;   /* narrow rows, as the table holds them, with a vector to spare after */
    char *buffer;         /* room for as much; it may be the same memory */
    const char *upcoming; /* what the next tile will read, to prefetch */

    const char *const *places; /* wide rows: where each is, and then SEGMENT_LOOKAHEAD more */
} segment_tile;

enum { SEGMENT_LOOKAHEAD = 32 };

typedef struct {
    /* Returns whether a sum moved to a carry. */
    bool (*accumulate)(const segment_format *format, const segment_table *table,
                       const segment_tile *tile);

    /* Takes in the values of a table that holds later rows. Neither is lazy. */
    void (*merge)(const segment_format *format, const segment_table *table,
                  const segment_table *later, int64_t slots);
} segment_reducer;

typedef struct {
    segment_reducer reducer;

    /* Elements to keys, with up to a vector written past their end. `to` may be `from`. */
    void (*encode)(const segment_format *format, char *to, const char *from, int64_t count);

    /* Keys to elements. */
    void (*decode)(const segment_format *format, char *to, const char *from, int64_t count,
                   bool bypass);
} segment_extreme_kernels;

typedef struct {
    segment_reducer reducer;

    /* Adds the carries back into the values. */
    void (*settle)(const segment_format *format, const segment_table *table, int64_t slots,
                   int64_t width);

    /* Divides each slot that has had rows by their number. */
    void (*average)(const segment_format *format, const segment_table *table, int64_t slots,
                    int64_t width);
} segment_arithmetic_kernels;

TW_DECLARE_KERNELS(segment_extreme_kernels, tw_segment_extreme_kernels);
TW_DECLARE_KERNELS(segment_arithmetic_kernels, tw_segment_arithmetic_kernels);

#endif
