#include "ops/segment/table.h"

#include "core/copy.h"

/* Rows at least this long go from a table to the output one by one, unpacked. */
#define LONG_ROW_BYTES (8 * TW_LINE)

/* The front of a worker's scratch. */
typedef struct {
    char *dense; /* tile_bytes, and a line to spare */
    char *fill;  /* an empty segment's row, if rows are not long */
    uint32_t *slots;
    int64_t *rows;
    const char **sources;
} buffers;

static int64_t dense_bytes(const segment_kernels *kernels) {
    return kernels->tile_bytes + 2 * TW_LINE;
}

int64_t tw_segment_buffer_bytes(const segment_kernels *kernels) {
    return dense_bytes(kernels) + LONG_ROW_BYTES + (kernels->tile_rows + SEGMENT_LOOKAHEAD) * 20;
}

static buffers buffers_in(const segment_job *job, char *scratch) {
    const int64_t rows = job->kernels->tile_rows + SEGMENT_LOOKAHEAD;
    char *fill = scratch + dense_bytes(job->kernels), *lists = fill + LONG_ROW_BYTES;
    return (buffers){scratch, fill, (uint32_t *)lists, (int64_t *)(lists + rows * 4),
                     (const char **)(lists + rows * 12)};
}

segment_job tw_segment_job(const tw_run *run, const segment_layout *layout) {
    const tw_tensor *ids = &run->inputs[SEGMENT_IDS];
    return (segment_job){TW_PROBLEM(const segment_problem, run->plan), layout,
                         TW_KERNELS(tw_segment_kernels, run->team.arch), run,
                         .ids = {ids->data, ids->dtype == TW_I64}};
}

static int64_t index_pitch(const segment_format *format) {
    return format->pitch >> tw_floor_log2(format->size);
}

segment_table tw_segment_table(const segment_job *job, char *memory, int64_t segments) {
    const segment_format *format = &job->layout->format;
    segment_table table = {.values = memory};
    memory += tw_round_up((segments + 1) * format->pitch, TW_LINE);
    if (job->problem->indices) {
        table.indices = (int64_t *)memory;
        memory += tw_round_up((segments + 1) * index_pitch(format) * 8, TW_LINE);
    }
    table.counts = job->layout->counted ? (uint32_t *)memory : NULL;
    return table;
}

segment_table tw_segment_table_from(const segment_job *job, segment_table table, int64_t first) {
    const segment_format *format = &job->layout->format;
    return (segment_table){table.values + first * format->pitch,
                           table.indices ? table.indices + first * index_pitch(format) : NULL,
                           table.counts ? table.counts + first : NULL};
}

/* An element's bits, repeated to fill a word. */
static uint64_t repeated(uint64_t bits, int64_t size) {
    const uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    return (bits & mask) * (size == 8 ? 1 : size == 4 ? 0x100000001 : 0x1000100010001);
}

static void clear(const segment_job *job, segment_table table, int64_t slots) {
    const segment_format *format = &job->layout->format;
    const uint64_t lowest_key = UINT64_C(1) << (8 * format->size - 1);
    job->kernels->fill(table.values, repeated(lowest_key, format->size), slots * format->pitch);
    if (table.indices)
        job->kernels->fill(table.indices, UINT64_MAX, slots * index_pitch(format) * 8);
    if (table.counts)
        job->kernels->fill(table.counts, 0, slots * 4);
}

static int64_t width_of(const segment_job *job, int64_t block) {
    return tw_min(job->layout->block_width, job->problem->width - block * job->layout->block_width);
}

/* Makes a tile's rows ready for the kernel: narrow ones as dense keys, wide ones as addresses of
 * dense elements. `first` is the first row, unless buffer->rows lists them, `listed` of them. */
static void fetch(const segment_job *job, const buffers *buffer, const char *data, int64_t first,
                  int64_t listed, segment_tile *tile) {
    const segment_problem *problem = job->problem;
    const segment_format *format = &job->layout->format;
    const int64_t count = tile->count, bytes = tile->width * format->size;
    const int64_t stride = problem->row_stride * format->size;
    const char *start = data + first * stride;
    const bool dense_rows = problem->column_stride == 1;
    tile->upcoming = listed ? buffer->dense : start + count * stride;
    if (format->narrow && !listed && dense_rows && stride == bytes) {
        job->kernels->encode(format, buffer->dense, start, count * tile->width);
        return;
    }
    const char **sources = buffer->sources;
    for (int64_t i = 0; i < listed; i++)
        sources[i] = data + buffer->rows[i] * stride;
    for (int64_t i = listed; dense_rows && i < count + SEGMENT_LOOKAHEAD; i++)
        sources[i] = listed ? data : start + i * stride;
    if (dense_rows && format->narrow)
        job->kernels->gather(buffer->dense, sources, count, bytes);
    const tw_copy_kernels *copy = TW_KERNELS(tw_copy_kernels, job->run->team.arch);
    for (int64_t i = 0; !dense_rows && i < (listed ? count : 1); i++)
        copy->block((tw_block){buffer->dense + i * bytes, tile->width, 1},
                    (tw_block){(void *)(listed ? sources[i] : start), problem->row_stride,
                               problem->column_stride},
                    listed ? 1 : count, tile->width, format->size);
    if (format->narrow)
        job->kernels->encode(format, buffer->dense, buffer->dense, count * tile->width);
    else
        for (int64_t i = 0; !dense_rows && i < count + SEGMENT_LOOKAHEAD; i++)
            sources[i] = buffer->dense + (i < count ? i * bytes : 0);
}

int64_t tw_segment_table_reduce(const segment_job *job, segment_table table, segment_area area,
                                tw_range rows, char *scratch) {
    const segment_id_kernels *id_kernels = TW_KERNELS(tw_segment_id_kernels, job->run->team.arch);
    const segment_layout *layout = job->layout;
    const buffers buffer = buffers_in(job, scratch);
    if (job->problem->width == 0)
        return job->entries ? -1 : id_kernels->highest(job->ids, rows);
    clear(job, table, area.segments.end - area.segments.begin + 1);
    segment_tile tile = {.width = width_of(job, area.block),
                         .slots = buffer.slots,
                         .rows = buffer.rows,
                         .keys = buffer.dense,
                         .sources = buffer.sources};
    const int64_t column = area.block * layout->block_width * job->problem->column_stride;
    int64_t highest = -1;
    for (int64_t first = rows.begin; first < rows.end; first += tile.count) {
        tile.count = tw_min(layout->tile_rows, rows.end - first);
        int64_t listed = 0;
        segment_bounds bounds;
        if (job->entries) {
            listed = tw_min(tile.count + SEGMENT_LOOKAHEAD, rows.end - first);
            bounds = id_kernels->unpack(job->entries + first, listed, buffer.rows, buffer.slots);
        } else {
            bounds = id_kernels->slots(job->ids, (tw_range){first, first + tile.count},
                                       area.segments, buffer.slots);
            highest = tw_max(highest, bounds.highest);
            for (int64_t i = 0; table.indices && i < tile.count; i++)
                buffer.rows[i] = first + i;
        }
        tile.one_slot = bounds.lowest == bounds.highest;
        fetch(job, &buffer,
              (const char *)job->run->inputs[SEGMENT_DATA].data + column * layout->format.size,
              listed ? 0 : first, listed, &tile);
        job->kernels->accumulate(&layout->format, table, &tile);
    }
    return highest;
}

/* One of a table's arrays on its way to an output. */
typedef struct {
    const segment_format *format;
    const char *from;
    int64_t pitch;
    char *to;
    const uint32_t *counts; /* if not null, slots with none get `fill` */
    uint64_t fill;          /* as a pattern of keys */
} outflow;

static void write_rows(const segment_job *job, const buffers *buffer, const outflow *flow,
                       int64_t slots, int64_t width) {
    const segment_kernels *kernels = job->kernels;
    const int64_t bytes = width * flow->format->size;
    const int64_t stride = job->problem->width * flow->format->size;
    const bool bypass = job->layout->bypass;
    if (!flow->counts && flow->pitch == bytes && stride == bytes) {
        kernels->decode(flow->format, flow->to, flow->from, slots * width, bypass);
        return;
    }
    const bool one_by_one = stride != bytes || bytes > kernels->tile_bytes / 4 ||
                            (flow->counts && bytes > LONG_ROW_BYTES);
    char *fill = one_by_one ? buffer->dense : buffer->fill;
    if (flow->counts)
        kernels->fill(fill, flow->fill, bytes);
    const int64_t step = one_by_one ? 1 : tw_min(kernels->tile_rows, kernels->tile_bytes / bytes);
    for (int64_t first = 0; first < slots; first += step) {
        const int64_t count = tw_min(step, slots - first);
        for (int64_t i = 0; i < count; i++)
            buffer->sources[i] = flow->from + (first + i) * flow->pitch;
        for (int64_t i = 0; flow->counts && i < count; i++)
            buffer->sources[i] =
                (const char *[]){fill, buffer->sources[i]}[flow->counts[first + i] > 0];
        if (!one_by_one)
            kernels->gather(buffer->dense, buffer->sources, count, bytes);
        kernels->decode(flow->format, flow->to + first * stride,
                        one_by_one ? buffer->sources[0] : buffer->dense, count * width,
                        bypass && count * bytes >= LONG_ROW_BYTES);
    }
}

void tw_segment_table_write(const segment_job *job, segment_table table, segment_area area,
                            char *scratch) {
    /* Under this code every i64 is its own key. */
    static const segment_format plain = {{.nan = INT64_MAX, .quiet_nan = INT64_MAX}, .size = 8};
    const segment_problem *problem = job->problem;
    const segment_format *format = &job->layout->format;
    const buffers buffer = buffers_in(job, scratch);
    const int64_t slots = area.segments.end - area.segments.begin,
                  width = width_of(job, area.block);
    const int64_t first =
        area.segments.begin * problem->width + area.block * job->layout->block_width;
    if (slots == 0 || width == 0)
        return;
    outflow values = {format, table.values, format->pitch,
                      .to = (char *)job->run->outputs[SEGMENT_OUT].data + first * format->size};
    if (problem->has_fill) {
        job->kernels->encode(format, buffer.dense, (const char *)&problem->fill, 1);
        values.fill = repeated(*(const uint64_t *)buffer.dense, format->size);
        values.counts = table.counts;
    }
    write_rows(job, &buffer, &values, slots, width);
    if (table.indices) {
        const outflow indices = {&plain, (const char *)table.indices, index_pitch(format) * 8,
                                 .to = (char *)job->run->outputs[SEGMENT_INDICES].data + first * 8};
        write_rows(job, &buffer, &indices, slots, width);
    }
    if (job->layout->bypass)
        TW_KERNELS(tw_copy_kernels, job->run->team.arch)->fence();
}
