/* The one function that divides a range, for threads, GPU blocks and ranks alike. */
#ifndef TILEWRIGHT_SPLIT_H
#define TILEWRIGHT_SPLIT_H

#include <stdint.h>

#include <tilewright/status.h>

/* The items from `begin` up to, and not including, `end`. */
typedef struct tw_range {
    int64_t begin, end;
} tw_range;

/* Part number `part` of `count` items divided into `parts`. The parts are in order, cover every
 * item once, begin on multiples of `granule` unless empty, and differ by at most one granule. With
 * too few items the last parts are empty, at `count`. Needs count >= 0, granule >= 1 and
 * 0 <= part < parts. */
TW_API tw_range tw_split(int64_t count, int64_t parts, int64_t part, int64_t granule);

#endif
