/* Rows into a table, tile by tile. */
#include "ops/segment/table.h"

#include <string.h>

#include "core/copy.h"

/* A table with more values than this is beyond the second-level cache, and is prefetched. */
#define FAR_TABLE_BYTES TW_MIB

/* How many rows ahead strided rows are prefetched. */
enum { STRIDED_AHEAD = 8 };

static const segment_reducer *reducer_of(const segment_job *job) {
    return job->layout->format.op == SEGMENT_KEYS
               ? &TW_KERNELS(tw_segment_extreme_kernels, job->team->arch)->reducer
               : &TW_KERNELS(tw_segment_arithmetic_kernels, job->team->arch)->reducer;
}

static void clear(const segment_job *job, const segment_table *table, int64_t slots) {
    const segment_layout *layout = job->layout;
    if (table->counts)
        job->move->fill((char *)table->counts, 0, slots * 4, false);
    if (table->lazy)
        return;
    job->move->fill(table->values, layout->format.identity, slots * layout->format.pitch, false);
    if (job->problem->indices)
        job->move->fill(table->extras, UINT64_MAX, slots * layout->extra_pitch, false);
}

/* Packs rows whose elements are not next to each other. */
static void pack_strided(const segment_job *job, const segment_buffers *buffers,
                         const segment_window *window) {
    const segment_operand *data = &job->operands->source.operands[0];
    const tw_copy_kernels *copy = TW_KERNELS(tw_copy_kernels, job->team->arch);
    const int64_t size = tw_size(data->dtype), width = window->width;
    const int64_t reach = tw_abs(data->column_stride) * size * width;
    const bool listed = window->rows || data->by.data;
    for (int64_t i = 0; i < (listed ? window->count : 1); i++) {
        if (listed && i + STRIDED_AHEAD < window->known && data->column_stride == 2)
            segment_prefetch(buffers->places[i + STRIDED_AHEAD], tw_min(reach, TW_KIB));
        copy->block((tw_block){buffers->packed + i * width * size, width, 1},
                    (tw_block){(void *)buffers->places[i], data->row_stride, data->column_stride},
                    listed ? 1 : window->count, width, size);
    }
}

/* Finds a tile's rows. Returns them if they are packed, or else null, with their places listed. */
static const char *find_rows(const segment_job *job, const segment_buffers *buffers,
                             const segment_window *window, segment_tile *tile) {
    const segment_source *source = &job->operands->source;
    tile->upcoming = buffers->packed;
    if (job->problem->computed) {
        tw_segment_evaluate(job->team->arch, source, window, source->dtype == job->problem->dtype,
                            buffers->packed, buffers->formula);
        return buffers->packed;
    }
    const segment_operand *data = &source->operands[0];
    const int64_t size = tw_size(data->dtype), stride = data->row_stride * size;
    const char *base = data->data + window->column * data->column_stride * size;
    const bool narrow = job->layout->format.span, listed = window->rows || data->by.data;
    if (!listed && !job->problem->transposed)
        tile->upcoming = base + (window->first + window->count) * stride;
    if (!listed && narrow && !job->problem->strided && data->row_stride == window->width)
        return base + window->first * stride;

    const bool as_block = !listed && (job->problem->strided || window->width == 1);
    const int64_t located = as_block ? 1 : window->known;
    job->move->locate(buffers->places, base, stride, data->by, window->rows, window->first,
                      located);
    if (as_block || job->problem->strided) {
        pack_strided(job, buffers, window);
    } else if (narrow) {
        job->move->gather(buffers->packed, buffers->places, window->count, window->width * size);
    } else {
        for (int64_t i = located; i < window->count + SEGMENT_LOOKAHEAD; i++)
            buffers->places[i] = buffers->places[located - 1];
        return NULL;
    }
    return buffers->packed;
}

/* Gives the kernel wide rows by their places, and narrow ones packed as the table holds them. */
static void fetch(const segment_job *job, const segment_buffers *buffers,
                  const segment_window *window, segment_tile *tile) {
    const segment_format *format = &job->layout->format;
    const char *packed = find_rows(job, buffers, window, tile);
    const int64_t count = window->count * window->width, size = tw_size(format->dtype);
    tile->packed = buffers->packed;
    if (!format->span) {
        if (packed)
            job->move->locate(buffers->places, packed, window->width * size, (segment_ids){0}, NULL,
                              0, window->count + SEGMENT_LOOKAHEAD);
    } else if (format->op == SEGMENT_KEYS) {
        TW_KERNELS(tw_segment_extreme_kernels, job->team->arch)
            ->encode(format, buffers->packed, packed, count);
    } else if (size == format->size &&
               (packed == buffers->packed || window->known - window->count >= TW_LINE / 4)) {
        tile->packed = packed; /* a vector's worth of rows follows these */
    } else {
        /* 16-bit rows in the buffer first move up, out of the way of their wider selves. */
        if (packed == buffers->packed)
            packed =
                memmove(buffers->packed + count * size + TW_LINE, packed, (size_t)(count * size));
        job->move->convert(buffers->packed, segment_compute_type(format->dtype), packed,
                           format->dtype, count, false);
    }
}

/* Whether wide rows that share a slot stand together, so that they can meet the table in batches.
 * Looking for batches among ids in no order would only mislead the branch predictor. */
static bool has_runs(const segment_job *job, const segment_tile *tile) {
    const segment_id_kernels *kernels = TW_KERNELS(tw_segment_id_kernels, job->team->arch);
    return tile->slot_range == 0 ||
           (tile->slot_range * 4 < tile->count &&
            kernels->ascending((segment_ids){tile->slots, false}, (tw_range){0, tile->count}));
}

/* Sets the window's rows and their slots. */
static segment_bounds place_rows(const segment_job *job, const segment_buffers *buffers,
                                 segment_area area, segment_window *window) {
    const segment_id_kernels *kernels = TW_KERNELS(tw_segment_id_kernels, job->team->arch);
    if (job->entries) {
        window->rows = buffers->rows;
        kernels->unpack(job->entries + window->first + window->count, window->known - window->count,
                        0, buffers->rows + window->count, buffers->slots);
        return kernels->unpack(job->entries + window->first, window->count, area.segments.begin,
                               buffers->rows, buffers->slots);
    }
    for (int64_t i = 0; job->problem->indices && i < window->count; i++)
        buffers->rows[i] = window->first + i;
    return kernels->slots(job->operands->ids,
                          (tw_range){window->first, window->first + window->count}, area.segments,
                          buffers->slots);
}

int64_t tw_segment_table_reduce(const segment_job *job, const segment_table *table,
                                segment_area area, tw_range rows, char *scratch) {
    const segment_layout *layout = job->layout;
    const segment_format *format = &layout->format;
    const segment_buffers buffers = tw_segment_buffers(layout, scratch);
    const int64_t slots = area.segments.end - area.segments.begin;
    const bool far =
        slots * format->pitch > FAR_TABLE_BYTES && format->pitch < SEGMENT_SHORT_ROW_BYTES;
    clear(job, table, slots + 1);
    segment_window window = {.column = area.block * layout->block_width,
                             .width = segment_block_width(job, area.block)};
    segment_tile tile = {.width = window.width,
                         .slots = buffers.slots,
                         .rows = buffers.rows,
                         .buffer = buffers.packed,
                         .places = buffers.places};
    int64_t highest = -1;
    bool carried = false;
    for (window.first = rows.begin; window.first < rows.end; window.first += window.count) {
        tile.count = window.count = tw_min(layout->tile_rows, rows.end - window.first);
        window.known = tw_min(window.count + SEGMENT_LOOKAHEAD, job->problem->rows - window.first);
        const segment_bounds bounds = place_rows(job, &buffers, area, &window);
        highest = job->entries ? -1 : tw_max(highest, bounds.highest);
        tile.slot_range = tw_clamp(bounds.highest, -1, TW_MAX_ELEMENTS) -
                          tw_clamp(bounds.lowest, -1, TW_MAX_ELEMENTS);

        for (int64_t i = 0; far && i < window.count; i++)
            segment_prefetch(table->values + buffers.slots[i] * format->pitch, format->pitch);
        fetch(job, &buffers, &window, &tile);
        tile.runs = !format->span && !job->problem->indices && has_runs(job, &tile);
        carried |= reducer_of(job)->accumulate(format, table, &tile);
    }
    if (carried)
        TW_KERNELS(tw_segment_arithmetic_kernels, job->team->arch)
            ->settle(format, table, slots, window.width);
    return highest;
}

void tw_segment_table_merge(const segment_job *job, const segment_table *table,
                            const segment_table *later, int64_t slots) {
    reducer_of(job)->merge(&job->layout->format, table, later, slots);
    const bool needed = job->problem->has_fill || job->problem->reduction == SEGMENT_MEAN;
    for (int64_t slot = 0; needed && slot < slots; slot++)
        table->counts[slot] += later->counts[slot];
}
