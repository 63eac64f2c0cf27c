/* Tables of partial results: their layout, and the life of one from clearing to the output. */
#ifndef TW_OPS_SEGMENT_TABLE_H
#define TW_OPS_SEGMENT_TABLE_H

#include "ops/segment/evaluate.h"
#include "ops/segment/kernels.h"
#include "ops/segment/move.h"

/* Rows wider than `block_width` are cut into column blocks, which are independent problems. */
typedef struct {
    segment_format format;
    int64_t block_width, blocks;
    segment_tile_limits limits;
    int64_t tile_rows;
    int64_t extra_pitch;  /* bytes from one slot's indices or carries to the next's */
    int64_t slot_bytes;   /* a slot's values, extras and count together */
    int64_t buffer_bytes; /* the scratch that tiles take; a table may follow it */
    bool strided; /* rows have gaps that need packing, which is done to rows in order only */
    bool counted;
    bool lazy; /* tables in scratch are not cleared, and their empty slots are never read */
    bool bypass;
} segment_layout;

/* The order of prepared ids: entries sorted by id and then by row, dropped rows left out. */
typedef struct {
    const segment_entry *entries;
    const int64_t *starts; /* for each segment, and one more */
} segment_order;

/* The memory that one reduction reads and writes. */
typedef struct {
    segment_source source;
    segment_ids ids;
    segment_order order; /* if the problem is prepared */
    void *out, *indices;
} segment_operands;

/* One run of one reduction. */
typedef struct {
    const segment_problem *problem;
    const segment_layout *layout;
    const segment_operands *operands;
    const segment_move_kernels *move;
    const tw_team *team;
    char *workspace;
    const segment_entry *entries; /* null if a range of rows means the rows themselves */
    bool picks; /* a table takes only the rows of its own segments out of such a range */
} segment_job;

/* The part of the output that a table covers. */
typedef struct {
    tw_range segments;
    int64_t block;
} segment_area;

/* The front of a worker's scratch. */
typedef struct {
    char *packed;  /* a tile, and two lines to spare */
    char *filling; /* SEGMENT_SHORT_ROW_BYTES, for an empty segment's row */
    uint32_t *slots;
    int64_t *rows;
    const char **places;
    char *formula; /* for tw_segment_evaluate(), if the rows are computed */
} segment_buffers;

/* Rows at least this long are worth skipping when empty, and writing out one by one. */
#define SEGMENT_LONG_ROW_BYTES (4 * TW_LINE)

/* Rows shorter than this may be packed on their way out. */
#define SEGMENT_SHORT_ROW_BYTES (16 * TW_LINE)

/* layout.c */
segment_layout tw_segment_layout(const tw_plan *plan, const segment_problem *problem);
segment_buffers tw_segment_buffers(const segment_layout *layout, char *scratch);
int64_t tw_segment_table_bytes(const segment_layout *layout, int64_t segments);
segment_table tw_segment_table(const segment_layout *layout, char *memory, int64_t segments);
segment_table tw_segment_table_from(const segment_layout *layout, segment_table table,
                                    int64_t first);

TW_INLINE int64_t segment_block_width(const segment_job *job, int64_t block) {
    return tw_min(job->layout->block_width, job->problem->width - block * job->layout->block_width);
}

/* An element's bits, repeated to fill a word. */
TW_INLINE uint64_t segment_repeated(uint64_t bits, int64_t size) {
    const uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    return (bits & mask) * (size == 8 ? 1 : size == 4 ? 0x100000001 : 0x1000100010001);
}

/* table.c. Clears a table and reduces some rows into it. Returns the highest id among them, unless
 * they come from entries. */
int64_t tw_segment_table_reduce(const segment_job *job, const segment_table *table,
                                segment_area area, tw_range rows, char *scratch);

void tw_segment_table_merge(const segment_job *job, const segment_table *table,
                            const segment_table *later, int64_t slots);

/* output.c. Writes a table to the outputs; a null one stands for segments with no rows. */
void tw_segment_table_write(const segment_job *job, const segment_table *table, segment_area area,
                            char *scratch);

#endif
