/* A tile's part of an operand, between its own layout and type and the kernel's. */
#include "core/copy.h"
#include "ops/elementwise/engine.h"

/* Rows this long are converted where they lie, and shorter ones are gathered first. */
enum { LEAST_CONVERTED_COLUMNS = 32 };

/* An operand's distinct elements in a tile, on as few axes as will do, and at least two. */
typedef struct {
    int rank;
    int64_t lengths[TW_MAX_RANK], strides[TW_MAX_RANK]; /* the fastest first */
    int64_t count;
} patch;

int64_t tw_ew_distinct(const tw_axes *axes, const int64_t *extents, int operand) {
    int64_t count = 1;
    for (int i = 0; i < axes->rank; i++)
        if (axes->axis[i].strides[operand])
            count *= extents ? extents[i] : axes->axis[i].length;
    return count;
}

static void find_patch(const ew_cursor *cursor, int operand, patch *self) {
    const tw_axes *axes = &cursor->job->problem->axes;
    int rank = 0;
    self->count = self->lengths[0] = self->lengths[1] = self->strides[0] = 1;
    self->strides[1] = 0;
    for (int i = axes->rank; i-- > 0;) {
        const int64_t length = cursor->extents[i], stride = axes->axis[i].strides[operand];
        if (length == 1 || stride == 0)
            continue;
        self->count *= length;
        if (rank && stride == self->strides[rank - 1] * self->lengths[rank - 1]) {
            self->lengths[rank - 1] *= length;
        } else {
            self->lengths[rank] = length;
            self->strides[rank++] = stride;
        }
    }
    self->rank = (int)tw_max(rank, 2);
}

static bool is_dense(const patch *self) {
    return self->strides[0] == 1 && self->count == self->lengths[0];
}

static bool has_long_rows(const patch *self) {
    return is_dense(self) || (self->rank == 2 && self->strides[0] == 1 &&
                              self->lengths[0] >= LEAST_CONVERTED_COLUMNS);
}

/* Gathers a patch into dense memory, or scatters it from there. */
static void copy_patch(const ew_cursor *cursor, const patch *self, char *origin, char *dense,
                       tw_dtype dtype, bool gathers) {
    const tw_arch arch = cursor->job->run->team.arch;
    if (self->rank == 2) {
        const tw_block own = {origin, self->strides[1], self->strides[0]};
        const tw_block packed = {dense, self->lengths[0], 1};
        if (!gathers || !TW_KERNELS(tw_ew_tile_kernels, arch)
                             ->pack(dense, own, self->lengths[1], self->lengths[0], tw_size(dtype)))
            TW_KERNELS(tw_copy_kernels, arch)
                ->block(gathers ? packed : own, gathers ? own : packed, self->lengths[1],
                        self->lengths[0], tw_size(dtype));
        return;
    }
    tw_tensor own = {origin, dtype, .rank = self->rank};
    for (int i = 0; i < self->rank; i++) {
        own.shape[self->rank - 1 - i] = self->lengths[i];
        own.strides[self->rank - 1 - i] = self->strides[i];
    }
    const tw_tensor packed = tw_tensor_view(dense, dtype, own.rank, own.shape);
    tw_copy(&(tw_team){.arch = arch, .workers = 1}, gathers ? &packed : &own,
            gathers ? &own : &packed);
}

static void convert(const ew_cursor *cursor, ew_matrix to, ew_matrix from, int64_t rows,
                    int64_t columns, bool streams) {
    ew_block block; /* the rest of it is not read, and zeroing it would show in small calls */
    block.rows = rows;
    block.columns = columns;
    block.operands[0] = from;
    block.operands[1] = to;
    block.streams = streams;
    TW_KERNELS(tw_cast_formula, cursor->job->run->team.arch)->kernel(&block);
}

/* A patch that has long rows, where it lies or packed. */
static ew_matrix matrix_of(const patch *self, char *data, tw_dtype dtype, bool packed) {
    return (ew_matrix){data, (packed ? self->lengths[0] : self->strides[1]) * tw_size(dtype),
                       dtype};
}

int tw_ew_repeats(const ew_cursor *cursor, int operand, int first_axis, ew_runs *repeats) {
    const tw_axes *axes = &cursor->job->problem->axes;
    int count = 0;
    int64_t run = 1;
    bool joins = false;
    for (int i = axes->rank; i-- > 0; run *= cursor->extents[i]) {
        const int64_t length = cursor->extents[i];
        if (axes->axis[i].strides[operand]) {
            for (int j = 0; j < count; j++)
                repeats[j].count *= length;
            joins = joins && length == 1;
        } else if (i >= first_axis && length > 1) {
            if (!joins)
                repeats[count++] = (ew_runs){1, 1, run};
            repeats[count - 1].times *= length;
            joins = true;
        }
    }
    return count;
}

/* While the kernel runs, nothing reads a staged input, and memory would stand idle. So ask for what
 * follows the patch, which is as a rule the next one. */
static void prefetch_after(const patch *self, const char *origin, tw_dtype dtype) {
    const int last = self->lengths[1] > 1;
    const int64_t span = self->lengths[last] * self->strides[last], size = tw_size(dtype);
    if (self->rank == 2 && span >= self->count && span <= 4 * self->count)
        for (int64_t at = span * size; at < 2 * span * size; at += TW_LINE)
            __builtin_prefetch(origin + at);
}

ew_matrix tw_ew_load(const ew_cursor *cursor, int operand) {
    const ew_problem *problem = cursor->job->problem;
    const ew_tiling *tiling = cursor->job->tiling;
    const tw_dtype own = problem->dtypes[operand], seen = tiling->seen[operand];
    const bool splat = ew_has(tiling->splats, operand), converts = own != seen;
    patch part;
    find_patch(cursor, operand, &part);
    ew_runs repeats[TW_MAX_RANK];
    const int count = splat ? 0 : tw_ew_repeats(cursor, operand, tiling->first_column, repeats);
    const bool gathers = !(converts ? has_long_rows(&part) : is_dense(&part));

    /* The steps write to the operand's buffer and the spare by turns, and the last to its own. */
    char *const buffers[2] = {cursor->scratch + tiling->buffers[operand],
                              cursor->scratch + tiling->spare};
    int left = gathers + converts + count;
    char *data = cursor->origins[operand];
    if (gathers) {
        char *to = buffers[--left % 2];
        copy_patch(cursor, &part, data, to, own, true);
        data = to;
    }
    if (converts) {
        char *to = buffers[--left % 2];
        convert(cursor, matrix_of(&part, to, seen, true), matrix_of(&part, data, own, false),
                gathers ? 1 : part.lengths[1], gathers ? part.count : part.lengths[0], false);
        data = to;
    }
    for (int i = 0; i < count; i++) {
        char *to = buffers[--left % 2];
        TW_KERNELS(tw_ew_tile_kernels, cursor->job->run->team.arch)
            ->repeat(to, data, repeats[i], tw_size(seen));
        data = to;
    }
    if (tiling->streams)
        prefetch_after(&part, cursor->origins[operand], own);
    const int axis = tiling->row_axis;
    const bool moves = axis >= 0 && problem->axes.axis[axis].strides[operand];
    return (ew_matrix){data, moves * (splat ? 1 : cursor->block.columns) * tw_size(seen), seen};
}

void tw_ew_store(const ew_cursor *cursor, int operand, char *values, tw_dtype dtype) {
    const ew_tiling *tiling = cursor->job->tiling;
    const tw_dtype own = cursor->job->problem->dtypes[operand];
    char *origin = cursor->origins[operand];
    patch part;
    find_patch(cursor, operand, &part);
    if (has_long_rows(&part)) {
        convert(cursor, matrix_of(&part, origin, own, false), matrix_of(&part, values, dtype, true),
                part.lengths[1], part.lengths[0],
                tiling->streams && part.lengths[0] * tw_size(own) >= EW_LONG_ROW_BYTES);
        return;
    }
    if (own != dtype) {
        char *spare = cursor->scratch + tiling->spare;
        convert(cursor, (ew_matrix){spare, 0, own}, (ew_matrix){values, 0, dtype}, 1, part.count,
                false);
        values = spare;
    }
    copy_patch(cursor, &part, origin, values, own, false);
}
