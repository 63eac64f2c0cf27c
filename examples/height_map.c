/* Turns a point cloud into a height map, as a robot does with a lidar scan: the highest point in
 * each cell of a grid, and which point that is. One plan serves every scan.
 *
 *     cc -Iinclude examples/height_map.c build/release/libtilewright.a -lm -pthread
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <tilewright/tilewright.h>

enum { POINTS = 200000, COLUMNS = 60, ROWS = 16, CELLS = COLUMNS * ROWS, SCANS = 3 };

static float heights[POINTS], map[CELLS];
static int32_t cells[POINTS];
static int64_t summits[CELLS];

/* A hill that moves from scan to scan. Points off the grid get a negative cell, which drops them.
 */
static void scan(int number) {
    for (int i = 0; i < POINTS; i++) {
        const double x = fmod(i * 0.7548776662, 1.2) - 0.1, y = fmod(i * 0.5698402910, 1.0);
        const double distance = hypot(x - 0.25 * (number + 1), (y - 0.5) / 2);
        heights[i] = (float)(9 * exp(-20 * distance * distance));
        cells[i] = x < 0 || x >= 1 ? -1 : (int)(y * ROWS) * COLUMNS + (int)(x * COLUMNS);
    }
}

static bool map_is_right(void) {
    for (int i = 0; i < POINTS; i++)
        if (cells[i] >= 0 && heights[i] > map[cells[i]])
            return false;
    for (int cell = 0; cell < CELLS; cell++)
        if (summits[cell] >= 0 &&
            (cells[summits[cell]] != cell || heights[summits[cell]] != map[cell]))
            return false;
    return true;
}

static void require(tw_status status) {
    if (status != TW_OK) {
        fprintf(stderr, "%s\n", tw_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    const tw_tensor data = tw_tensor_view(heights, TW_F32, 1, (int64_t[]){POINTS});
    const tw_tensor ids = tw_tensor_view(cells, TW_I32, 1, (int64_t[]){POINTS});
    const tw_tensor out = tw_tensor_view(map, TW_F32, 1, (int64_t[]){CELLS});
    const tw_tensor indices = tw_tensor_view(summits, TW_I64, 1, (int64_t[]){CELLS});

    /* The simple way: one call. */
    scan(0);
    require(tw_segment_max(&data, &ids, CELLS, tw_real(0), &out, &indices, NULL));
    bool right = map_is_right();

    /* The way for a loop that must not allocate: plan once, and bring the workspace. */
    tw_call call = {.inputs = {data, ids},
                    .attributes = {tw_integer(CELLS), tw_real(0), tw_flag(true)},
                    .outputs = {out, indices}};
    tw_plan *plan;
    require(tw_operator_find("segment_max", &call.op));
    require(tw_plan_create(&call, NULL, NULL, &plan));
    const size_t bytes = tw_plan_workspace_size(plan);
    const tw_context context = {.workspace = malloc(bytes), .workspace_bytes = bytes};
    for (int number = 1; number < SCANS; number++) {
        scan(number);
        require(tw_plan_run(plan, call.inputs, call.outputs, &context));
        right = right && map_is_right();
    }
    free(context.workspace);
    tw_plan_destroy(plan);

    for (int cell = 0; cell < CELLS; cell++)
        printf("%c%s", " .:-=+*#%@"[(int)map[cell]], cell % COLUMNS == COLUMNS - 1 ? "\n" : "");
    puts(right ? "Every cell holds its highest point." : "The map is wrong.");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
