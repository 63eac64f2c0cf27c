/* How tables and tiles are laid out for a problem, and what working with them costs. */
#include <inttypes.h>

#include "ops/segment/table.h"

/* A column block is long enough for the hardware to stream it from memory. */
#define BLOCK_BYTES (4 * TW_KIB)

/* Transposed data comes in squares, of this many bytes a side. */
#define TRANSPOSED_BLOCK_BYTES (2 * TW_LINE)

/* With this many rows for each element of a vector, most rows change no lane. */
enum { CROWDED_ROWS = 32 };

static segment_code code_for(const segment_problem *problem) {
    const int64_t highest = INT64_MAX >> (64 - 8 * tw_size(problem->dtype));
    const int64_t flip = problem->reduction == SEGMENT_MIN ? -1 : 0;
    if (!tw_is_float(problem->dtype))
        return (segment_code){.flip = flip, .nan = highest, .quiet_nan = highest ^ flip};
    const int64_t fraction = (INT64_C(1) << tw_fraction_bits(problem->dtype)) - 1;
    const int64_t infinity = highest - fraction;
    return (segment_code){highest, flip, fraction, infinity - fraction + 1,
                          infinity + (fraction + 1) / 2};
}

segment_layout tw_segment_layout(const tw_plan *plan) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const segment_kernels *kernels = TW_KERNELS(tw_segment_kernels, plan->target.arch);
    const int64_t size = tw_size(problem->dtype), width = tw_max(problem->width, 1);
    const int64_t element_bytes = size + (problem->indices ? 8 : 0);
    const int64_t widest = segment_is_transposed(problem) ? TRANSPOSED_BLOCK_BYTES / size
                                                          : BLOCK_BYTES / element_bytes;
    segment_layout layout = {.blocks = tw_ceil_div(width, widest),
                             .counted = problem->indices || problem->has_fill,
                             .bypass = tw_plan_bypasses_cache(plan)};
    layout.block_width = tw_split(width, layout.blocks, 0, TW_LINE / size).end;
    layout.blocks = tw_ceil_div(width, layout.block_width);

    const int64_t bytes = layout.block_width * size;
    segment_format *format = &layout.format;
    *format = (segment_format){code_for(problem), size, .narrow = bytes <= kernels->vector_bytes};
    format->pitch = width == 1       ? size
                    : format->narrow ? tw_max(8, INT64_C(2) << tw_floor_log2(bytes - 1))
                                     : tw_round_up(bytes, kernels->vector_bytes);
    format->crowded = problem->rows / CROWDED_ROWS / tw_min(width, kernels->vector_bytes / size) >
                      problem->segments;
    layout.slot_bytes = format->pitch / size * element_bytes + (layout.counted ? 4 : 0);

    const bool buffered = format->narrow || problem->column_stride != 1;
    layout.tile_rows = tw_clamp(buffered ? kernels->tile_bytes / bytes : kernels->tile_rows / 4, 1,
                                kernels->tile_rows);
    layout.buffer_bytes = tw_segment_buffer_bytes(kernels);
    return layout;
}

int64_t tw_segment_table_bytes(const segment_layout *layout, int64_t segments) {
    /* Each of the three arrays starts on a line, and clearing may run to the end of one. */
    return tw_round_up((segments + 1) * layout->slot_bytes, TW_LINE) + 3 * TW_LINE;
}

/* The constants here were fitted to forced strategies on a Zen 5 core. */
double tw_segment_rows_cost(const tw_plan *plan, const segment_layout *layout,
                            int64_t table_bytes) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    const double lines = (double)layout->slot_bytes / TW_LINE;
    double each = 0.35 + 1.0 * lines;
    if (table_bytes > 2 * plan->target.scratch_bytes)
        each += 0.6 + 0.7 * lines;
    if (table_bytes > plan->target.cache_bytes / 4)
        each += 2.0 + 2.5 * lines;
    return each * (double)problem->rows * (double)layout->blocks;
}

double tw_segment_pass_cost(const tw_plan *plan, const segment_layout *layout) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    return 0.5 / TW_LINE * (double)layout->slot_bytes * (double)layout->blocks *
           (double)problem->segments;
}

void tw_segment_describe_layout(const tw_plan *plan, const segment_layout *layout, tw_text *text) {
    const segment_problem *problem = TW_PROBLEM(const segment_problem, plan);
    tw_text_add(text, "problem: %" PRId64 " rows of %" PRId64 " into %" PRId64 " segments\n",
                problem->rows, problem->width, problem->segments);
    tw_text_add_tiles(text, "column blocks", problem->width, layout->block_width, "columns");
    tw_text_add(text, "table rows: %s, %" PRId64 " bytes apart\nstores: %s the cache\n",
                layout->format.narrow ? "narrow" : "wide", layout->format.pitch,
                layout->bypass ? "past" : "through");
}
