/* From a segment operator's arguments to its canonical problem. */
#include <inttypes.h>

#include <tilewright/segment.h>

#include "ops/segment/family.h"

const tw_operator *const tw_segment_operators[] = {&tw_segment_max_operator,
                                                   &tw_segment_min_operator, NULL};

tw_interval tw_segment_id_range(const tw_call *call) {
    const tw_value *count = &call->attributes[SEGMENT_COUNT];
    const tw_tensor *ids = &call->inputs[SEGMENT_IDS];
    const int64_t segments =
        count->kind == TW_INTEGER ? count->integer : tw_ceil_div(tw_tensor_count(ids), 8);
    const int64_t limit = tw_min(tw_highest(ids->dtype), TW_MAX_ELEMENTS);
    return segments > 0 ? (tw_interval){0, (double)tw_min(segments - 1, limit)}
                        : (tw_interval){-1, -1};
}

tw_status tw_segment_resolve(tw_call *call, const tw_context *context) {
    tw_value *count = &call->attributes[SEGMENT_COUNT];
    if (count->kind != TW_NONE)
        return TW_OK;
    int64_t segments;
    TW_TRY(tw_segment_count(&call->inputs[SEGMENT_IDS], &segments, context));
    *count = tw_integer(segments);
    return TW_OK;
}

tw_status tw_segment_infer(const tw_call *call, tw_tensor *outputs) {
    const tw_tensor *data = &call->inputs[SEGMENT_DATA], *ids = &call->inputs[SEGMENT_IDS];
    const tw_value *count = &call->attributes[SEGMENT_COUNT];
    bool prefix = ids->rank <= data->rank;
    for (int axis = 0; prefix && axis < ids->rank; axis++)
        prefix = ids->shape[axis] == data->shape[axis];
    if (!prefix)
        return tw_fail(TW_ERROR_VALUE, "the shape of ids must be a prefix of data's, got %s and %s",
                       tw_tensor_label(ids).text, tw_tensor_label(data).text);
    if (count->kind == TW_NONE)
        return tw_fail(TW_ERROR_VALUE, "num_segments must be given: a plan does not read the ids");
    if (count->integer < 0)
        return tw_fail(TW_ERROR_VALUE, "num_segments must not be negative, got %" PRId64,
                       count->integer);
    int64_t shape[TW_MAX_RANK + 1] = {count->integer};
    for (int axis = ids->rank; axis < data->rank; axis++)
        shape[1 + axis - ids->rank] = data->shape[axis];
    outputs[SEGMENT_OUT] = tw_tensor_view(NULL, data->dtype, 1 + data->rank - ids->rank, shape);
    return TW_OK;
}

static bool read_strides(tw_plan *plan) {
    segment_problem *problem = TW_PROBLEM(segment_problem, plan);
    const tw_tensor *data = &plan->call.inputs[SEGMENT_DATA];
    const int split = plan->call.inputs[SEGMENT_IDS].rank;
    return tw_layout_flatten(data, 0, split, &problem->row_stride) &&
           tw_layout_flatten(data, split, data->rank, &problem->column_stride);
}

void tw_segment_stage_data(tw_plan *plan) {
    tw_plan_stage_input(plan, SEGMENT_DATA);
    read_strides(plan);
}

void tw_segment_canonicalize(tw_plan *plan) {
    const tw_call *call = &plan->call;
    const tw_tensor *data = &call->inputs[SEGMENT_DATA], *ids = &call->inputs[SEGMENT_IDS];
    *TW_PROBLEM(segment_problem, plan) = (segment_problem){
        .reduction = segment_reduction_of(call),
        .dtype = data->dtype,
        .id_dtype = ids->dtype,
        .rows = tw_tensor_count(ids),
        .width = tw_layout_count(data, ids->rank, data->rank),
        .segments = call->attributes[SEGMENT_COUNT].integer,
    };
    if (!read_strides(plan))
        tw_segment_stage_data(plan);
    tw_plan_stage_input(plan, SEGMENT_IDS);
    for (int i = 0; i < TW_MAX_OUTPUTS; i++)
        tw_plan_stage_output(plan, i);
}

tw_status tw_segment_bad_id(const tw_tensor *ids, int64_t segments) {
    int64_t row = 0, id = segments;
    for (const int64_t rows = tw_tensor_count(ids); row < rows; row++)
        if ((id = tw_load_integer(ids->dtype, ids->data, tw_layout_offset(ids, row))) >= segments)
            break;
    return tw_fail(TW_ERROR_INDEX,
                   "ids must be below num_segments (%" PRId64 "), got %" PRId64 " at row %" PRId64,
                   segments, id, row);
}
