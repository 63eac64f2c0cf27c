/* The window arithmetic, one window at a time. windows.h has it in vectors. */
#include <math.h>

#include "ops/pooling/forward.h"

/* 16-bit results come by way of f32, as they do in PyTorch. */
static double rounded(tw_dtype math, double x) {
    return math == TW_F64 ? x : math == TW_F32 ? (float)x : tw_round_to(math, (float)x);
}

pooling_axis tw_pooling_axis(int64_t input, int64_t window, int64_t output, tw_dtype math) {
    pooling_axis axis = {input, window, output};
    if (output > 1)
        axis.step = rounded(math, rounded(math, (double)(input - window)) /
                                      rounded(math, (double)(output - 1)));
    return axis;
}

int64_t tw_pooling_start(const pooling_axis *axis, tw_dtype math, double sample, int64_t i) {
    const int64_t last = axis->input - axis->window;
    if (i == axis->output - 1)
        return last;
    const double u = rounded(math, sample);
    const double reached = rounded(math, rounded(math, rounded(math, (double)i) + u) * axis->step);
    const int64_t first = (int64_t)rounded(math, u * axis->step);
    return isinf(reached) ? last : tw_clamp((int64_t)reached - first, 0, last);
}
