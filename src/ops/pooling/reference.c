/* Fractional max pooling and its gradient, as the contract words them. */
#include <float.h>
#include <math.h>

#include "ops/pooling/backward.h"
#include "ops/pooling/forward.h"

static double step_result(const tw_call *call, double exact) {
    const tw_dtype dtype = call->inputs[POOLING_X].dtype;
    if (dtype == TW_F64)
        return exact;
    const bool narrow = dtype != TW_F32 && tw_call_choice(call, POOLING_WINDOW_MATH) == 1;
    return narrow ? tw_round_to(dtype, (float)exact) : (float)exact;
}

static int64_t start_of(const tw_call *call, int64_t room, int64_t windows, double sample,
                        int64_t i) {
    if (i == windows - 1)
        return room;
    const double u = step_result(call, sample);
    const double a =
        step_result(call, step_result(call, (double)room) / step_result(call, (double)windows - 1));
    const double shifted = step_result(call, step_result(call, (double)i) + u);
    const double start = trunc(step_result(call, shifted * a)) - trunc(step_result(call, u * a));
    return start < 0 ? 0 : start > (double)room ? room : (int64_t)start;
}

/* The index of the window's maximum in its plane. */
static int64_t place_of_maximum(const double *plane, const int64_t *sides, const tw_range *window) {
    int64_t best = (window[0].begin * sides[1] + window[1].begin) * sides[2] + window[2].begin;
    for (int64_t t = window[0].begin; t < window[0].end; t++)
        for (int64_t h = window[1].begin; h < window[1].end; h++)
            for (int64_t w = window[2].begin; w < window[2].end; w++) {
                const int64_t place = (t * sides[1] + h) * sides[2] + w;
                if (plane[place] > plane[best] || isnan(plane[place]))
                    best = place;
            }
    return best;
}

tw_status tw_pooling_reference(const tw_reference *reference) {
    const tw_call *call = reference->call;
    const int rank = pooling_rank(call);
    const pooling_view in = tw_pooling_view(&call->inputs[POOLING_X], rank);
    const pooling_view out = tw_pooling_view(&call->outputs[POOLING_OUT], rank);
    const tw_value *kernel = &call->attributes[POOLING_KERNEL_SIZE];
    const uint64_t seed = (uint64_t)call->attributes[POOLING_SEED].integer;
    const double *x = reference->inputs[POOLING_X], *samples = reference->inputs[POOLING_SAMPLES];
    double *values = reference->outputs[POOLING_OUT];
    int64_t *indices = reference->outputs[POOLING_INDICES];
    for (int64_t i = 0; samples && i < in.batch * in.channels * rank; i++)
        if (!(samples[i] >= 0 && samples[i] <= 1))
            return tw_fail(TW_ERROR_VALUE, "samples must be from 0 to 1, got %.9g", samples[i]);
    const int64_t count = tw_tensor_count(&call->outputs[POOLING_OUT]);
    for (int64_t i = 0; i < count; i++) {
        const int64_t plane = i / pooling_plane_size(&out);
        tw_range window[POOLING_AXES] = {{0, 1}};
        int64_t rest = i;
        for (int own = rank - 1, axis = POOLING_W; own >= 0; own--, axis--) {
            const int64_t size = kernel->integers[kernel->count == 1 ? 0 : own];
            const int64_t at = plane * rank + (rank == 2 ? 1 - own : own);
            const int64_t start = start_of(call, in.sides[axis] - size, out.sides[axis],
                                           samples ? samples[at] : pooling_seeded_sample(seed, at),
                                           rest % out.sides[axis]);
            window[axis] = (tw_range){start, start + size};
            rest /= out.sides[axis];
        }
        const double *elements = x + plane * pooling_plane_size(&in);
        const int64_t place = place_of_maximum(elements, in.sides, window);
        values[i] = elements[place];
        if (indices)
            indices[i] = place;
    }
    return TW_OK;
}

tw_status tw_pooling_backward_reference(const tw_reference *reference) {
    const tw_call *call = reference->call;
    const tw_tensor *given = &call->inputs[POOLING_GRAD], *result = &call->outputs[POOLING_OUT];
    const int first = given->rank - pooling_rank(call);
    const int64_t windows = tw_layout_count(given, first, given->rank);
    const int64_t size = tw_layout_count(result, first, result->rank);
    const double *grad = reference->inputs[POOLING_GRAD];
    const int64_t *indices = reference->inputs[POOLING_INDICES];
    double *out = reference->outputs[POOLING_OUT], *slack = reference->slack[POOLING_OUT];
    for (int64_t i = 0, count = tw_tensor_count(given); i < count; i++) {
        if (indices[i] < 0 || indices[i] >= size)
            return tw_pooling_bad_index(&call->inputs[POOLING_INDICES], size);
        out[i / windows * size + indices[i]] += grad[i];
        slack[i / windows * size + indices[i]] += isfinite(grad[i]) ? fabs(grad[i]) : 0;
    }
    const double largest = given->dtype == TW_F64 ? DBL_MAX : FLT_MAX;
    for (int64_t i = 0, count = tw_tensor_count(result); i < count; i++)
        slack[i] = slack[i] > largest ? INFINITY : tw_slack(given->dtype, slack[i]);
    return TW_OK;
}
