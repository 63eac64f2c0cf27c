/* Pooling with a vector across the windows of a row.
 *
 * Neighbouring windows form a group if two vectors of an input row, its table, hold them all. A
 * permute then picks one element of every window. Elements are taken in row-major order, so a plain
 * "greater than" keeps the first of equals.
 *
 * The quick way pools several rows at once, loads whole tables and ignores NaN. A group that turns
 * out to hold a NaN, or whose tables could pass the end of x, is done the careful way. */
#include "ops/pooling/windows.h"

enum { ROWS = V_REGISTERS / 8, PADDED_SIDE = POOLING_TILE_SIDE + V_BYTES / 4 };

/* One plane's windows, within a tile. */
typedef struct {
    int32_t starts[POOLING_AXES][PADDED_SIDE];
    uint8_t group_sizes[POOLING_TILE_SIDE];
    int groups;
    int64_t chunk; /* how many of a window's columns one table serves */
} layout;

/* A row of windows: where it is in x and in the outputs, and its first element's index. */
typedef struct {
    const char *x;
    int64_t out, place;
} row;

typedef struct {
    const int32_t *starts;
    int64_t first, size; /* in windows, from the tile's edge */
} group;

TW_INLINE vec load_starts(v_lane t, const int32_t *starts) {
    return t == V_F32 ? v_load(starts) : v_widen(V_I32, v_load(starts));
}

/* Where in the table each window of the group has its first element. */
TW_INLINE vec first_columns(v_lane t, const int32_t *starts, int64_t stride) {
    const v_lane n = counting_lane(t);
    const vec apart = v_sub(n, load_starts(t, starts), v_splat_bits(n, starts[0]));
    return stride == 1 ? apart : v_mul(n, apart, v_splat_bits(n, stride));
}

TW_INLINE void lay_out(tw_dtype dtype, const pooling_job *job, const tw_range *box, int64_t plane,
                       layout *self) {
    const v_lane t = v_lane_of(dtype), n = counting_lane(t);
    const pooling_problem *problem = job->problem;
    for (int axis = POOLING_W; axis >= POOLING_AXES - problem->rank; axis--) {
        const vec sample = sample_of(t, job, plane, axis);
        for (int64_t i = box[axis].begin; i < box[axis].end; i += v_lanes(t)) {
            const vec starts =
                starts_of(dtype, problem, axis, sample, v_add(n, v_iota(n), v_splat_bits(n, i)));
            v_store(self->starts[axis] + (i - box[axis].begin),
                    t == V_F32 ? starts : v_narrow(V_I64, starts));
        }
    }
    const int64_t width = box[POOLING_W].end - box[POOLING_W].begin;
    const int64_t stride = problem->x.strides[POOLING_W];
    const vec room = v_splat_bits(n, 2 * (int64_t)v_lanes(t) - (self->chunk - 1) * stride);
    self->groups = 0;
    for (int64_t first = 0, size; first < width; first += size) {
        const vec columns = first_columns(t, self->starts[POOLING_W] + first, stride);
        size = tw_min(__builtin_ctz(~v_mask_bits(n, v_less(n, columns, room))), width - first);
        self->group_sizes[self->groups++] = (uint8_t)size;
    }
}

/* A table that ends after `span` elements if `careful`. Its halves coincide if one is enough. */
TW_INLINE void load_table(tw_dtype dtype, bool careful, const char *x, int64_t span, vec *table) {
    const int64_t lanes = v_lanes(v_lane_of(dtype)), skip = span > lanes ? lanes : 0;
    table[0] = v_read(dtype, x, careful ? tw_min(span, lanes) : lanes);
    table[1] = v_read(dtype, x + skip * tw_size(dtype), careful ? span - skip : lanes);
}

/* Pools one group in ROWS rows, or one if `careful`. False if the quick way may have met a NaN. */
TW_INLINE bool pool_group(tw_dtype dtype, bool indexed, bool careful, const pooling_job *job,
                          int64_t chunk, const row *rows, group it) {
    const v_lane t = v_lane_of(dtype), n = counting_lane(t);
    const pooling_axis *axes = job->problem->axes;
    const int64_t *strides = job->problem->x.strides, stride = strides[POOLING_W];
    const int count = careful ? 1 : ROWS;
    const vec first = first_columns(t, it.starts, stride);
    const int64_t spread = (it.starts[it.size - 1] - it.starts[0]) * stride + 1;
    maximum best[ROWS];
    vec sum = v_zero();
    for (int r = 0; r < count; r++)
        best[r] = (maximum){v_splat(t, -INFINITY), v_zero()};
    for (int64_t dt = 0; dt < axes[POOLING_T].window; dt++)
        for (int64_t dh = 0; dh < axes[POOLING_H].window; dh++)
            for (int64_t dw = 0; dw < axes[POOLING_W].window; dw += chunk) {
                const int64_t taps = tw_min(chunk, axes[POOLING_W].window - dw);
                const int64_t offset = dt * strides[POOLING_T] + dh * strides[POOLING_H] +
                                       (it.starts[0] + dw) * stride;
                vec tables[ROWS][2], columns = first, here = v_zero();
                vec place =
                    v_splat_bits(n, (dt * axes[POOLING_H].input + dh) * axes[POOLING_W].input + dw);
                for (int r = 0; r < count; r++) {
                    load_table(dtype, careful, rows[r].x + offset * tw_size(dtype),
                               spread + (taps - 1) * stride, tables[r]);
                    const vec both = v_add(t, tables[r][0], tables[r][1]);
                    here = r ? v_add(t, here, both) : both;
                }
                sum = v_add(t, sum, here);
                for (int64_t tap = 0; tap < taps; tap++) {
                    for (int r = 0; r < count; r++)
                        best[r] = take(t, indexed, careful, best[r],
                                       v_permute2(t, tables[r][0], tables[r][1], columns), place);
                    columns = v_add(n, columns, v_splat_bits(n, stride));
                    place = v_add(n, place, v_splat_bits(n, 1));
                }
            }
    const vec corner = load_starts(t, it.starts);
    for (int r = 0; r < count; r++) {
        best[r].place = v_add(n, best[r].place, v_add(n, corner, v_splat_bits(n, rows[r].place)));
        write_results(dtype, indexed && job->indices, job, rows[r].out + it.first, best[r],
                      it.size);
    }
    return careful || !v_any(t, v_is_nan(t, sum));
}

static __attribute__((noinline)) void pool_carefully(const pooling_job *job, int64_t chunk,
                                                     const row *rows, group it) {
    for (const row *each = rows; each < rows + ROWS; each++) {
        if (each > rows && each->out == each[-1].out)
            return;
        switch (job->problem->dtype) {
        case TW_F32: pool_group(TW_F32, true, true, job, chunk, each, it); break;
        case TW_F16: pool_group(TW_F16, true, true, job, chunk, each, it); break;
        case TW_BF16: pool_group(TW_BF16, true, true, job, chunk, each, it); break;
        default: pool_group(TW_F64, true, true, job, chunk, each, it);
        }
    }
}

/* `x` is the plane's offset in x, and `out` the tile's corner in the outputs. */
TW_INLINE void pool_plane(tw_dtype dtype, bool indexed, const pooling_job *job, const tw_range *box,
                          const layout *self, int64_t x, int64_t out) {
    const pooling_problem *problem = job->problem;
    const pooling_axis *axes = problem->axes;
    const int64_t *strides = problem->x.strides;
    const int64_t depth = box[POOLING_T].end - box[POOLING_T].begin;
    const int64_t height = box[POOLING_H].end - box[POOLING_H].begin;
    /* Tables of rows that start after this may pass the end of x. */
    const int64_t safe = problem->x_reach - 2 * (int64_t)v_lanes(v_lane_of(dtype)) -
                         tw_max((axes[POOLING_T].window - 1) * strides[POOLING_T], 0) -
                         tw_max((axes[POOLING_H].window - 1) * strides[POOLING_H], 0) -
                         (axes[POOLING_W].input - 1) * strides[POOLING_W];
    for (int64_t t = 0, h = 0, left = depth * height; left > 0;) {
        row rows[ROWS];
        bool quick = true;
        for (int r = 0; r < ROWS; r++) {
            const int64_t front = self->starts[POOLING_T][t], top = self->starts[POOLING_H][h];
            const int64_t offset = x + front * strides[POOLING_T] + top * strides[POOLING_H];
            rows[r] = (row){job->x + offset * tw_size(dtype),
                            out + (t * axes[POOLING_H].output + h) * axes[POOLING_W].output,
                            (front * axes[POOLING_H].input + top) * axes[POOLING_W].input};
            quick &= offset <= safe;
            h += --left > 0; /* the last row repeats to fill the set */
            t += h == height;
            h = h == height ? 0 : h;
        }
        group it = {self->starts[POOLING_W]};
        for (int g = 0; g < self->groups; g++, it.first += it.size, it.starts += it.size) {
            it.size = self->group_sizes[g];
            if (!quick || !pool_group(dtype, indexed, false, job, self->chunk, rows, it))
                pool_carefully(job, self->chunk, rows, it);
        }
    }
}

TW_INLINE void pool_body(tw_dtype dtype, const pooling_job *job, const pooling_tile *tile) {
    const pooling_problem *problem = job->problem;
    const pooling_axis *axes = problem->axes;
    const pooling_view *x = &problem->x;
    const tw_range *box = tile->box;
    const int64_t width = axes[POOLING_W].output, slice = axes[POOLING_H].output * width;
    const int64_t corner =
        box[POOLING_T].begin * slice + box[POOLING_H].begin * width + box[POOLING_W].begin;
    layout self;
    self.starts[POOLING_T][0] = 0;
    self.chunk =
        tw_min(axes[POOLING_W].window, v_lanes(v_lane_of(dtype)) / x->strides[POOLING_W] + 1);
    int64_t member = tile->images.begin / x->channels, channel = tile->images.begin % x->channels;
    for (int64_t plane = tile->images.begin; plane < tile->images.end; plane++) {
        const int64_t from = member * x->batch_stride + channel * x->channel_stride;
        const int64_t to = plane * axes[POOLING_T].output * slice + corner;
        lay_out(dtype, job, box, plane, &self);
        if (job->indices)
            pool_plane(dtype, true, job, box, &self, from, to);
        else
            pool_plane(dtype, false, job, box, &self, from, to);
        if (++channel == x->channels) {
            channel = 0;
            member++;
        }
    }
}

static void pool(const pooling_job *job, const pooling_tile *tile) {
    switch (job->problem->dtype) {
    case TW_F32: pool_body(TW_F32, job, tile); break;
    case TW_F16: pool_body(TW_F16, job, tile); break;
    case TW_BF16: pool_body(TW_BF16, job, tile); break;
    default: pool_body(TW_F64, job, tile);
    }
}

const pooling_kernels V_SYMBOL(tw_pooling_rows_kernels) = {V_BYTES, pool};
