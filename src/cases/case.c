/* Giving a parsed case its memory and its values. */
#include "cases/case.h"

#include <stdlib.h>

#include <tilewright/memory.h>

static tw_status allocate(tw_source *source, tw_tensor *tensor) {
    const tw_range extent = tw_layout_extent(tensor);
    source->block = tw_alloc((size_t)(extent.end - extent.begin));
    if (!source->block)
        return TW_ERROR_MEMORY;
    tensor->data = (char *)source->block - extent.begin;
    return TW_OK;
}

static bool takes_default_values(const tw_source *source) {
    return !source->path && !source->recipe.bounded && source->recipe.draw != TW_DRAW_NORMAL &&
           source->recipe.draw != TW_DRAW_INTEGERS;
}

static tw_status load_input(tw_case *self, int index, uint64_t seed) {
    tw_source *source = &self->inputs[index];
    tw_tensor *tensor = &self->call.inputs[index];
    const tw_input *input = &self->call.op->inputs[index];
    tensor->prepared = NULL;
    TW_TRY(allocate(source, tensor));
    if (source->path)
        return tw_within(source->path, tw_tensor_file_read(&source->file, tensor));
    tw_recipe recipe = source->recipe;
    if (input->range && takes_default_values(source)) {
        recipe.range = input->range(&self->call);
        recipe.bounded = true;
    }
    return tw_generate(tensor, &recipe, tw_mix(seed) + (uint64_t)index);
}

static tw_status load_inputs(tw_case *self, uint64_t seed) {
    const tw_operator *op = self->call.op;
    for (int i = 0; i < TW_MAX_INPUTS; i++)
        if (tw_present(&self->call.inputs[i]))
            TW_TRY(tw_within(op->inputs[i].name, load_input(self, i, seed)));
    return TW_OK;
}

static tw_status finish_operands(tw_case *self) {
    tw_call *call = &self->call;
    for (int i = 0; i < TW_MAX_INPUTS; i++)
        if (tw_present(&call->inputs[i]) && call->op->inputs[i].derive &&
            takes_default_values(&self->inputs[i]) && !self->inputs[i].recipe.draw)
            TW_TRY(call->op->inputs[i].derive(call));
    for (int i = 0; i < TW_MAX_INPUTS; i++)
        if (self->inputs[i].prepares && tw_present(&call->inputs[i])) {
            TW_TRY(call->op->inputs[i].prepared->create(call, i, &self->inputs[i].prepared));
            call->inputs[i] = *tw_prepared_tensor(self->inputs[i].prepared);
        }
    for (int i = 0; i < TW_MAX_OUTPUTS; i++) {
        if (!tw_present(&call->outputs[i]))
            continue;
        if (self->outputs[i].recipe.view != TW_VIEW_DENSE)
            tw_view_apply(self->outputs[i].recipe.view, &call->outputs[i]);
        TW_TRY(tw_within(call->op->outputs[i], allocate(&self->outputs[i], &call->outputs[i])));
    }
    return TW_OK;
}

tw_status tw_case_load(tw_case *self, uint64_t seed) {
    const char *name = self->call.op->name;
    if (self->loaded)
        return tw_fail(TW_ERROR_VALUE, "%s: a case is loaded only once", name);
    self->loaded = true;
    /* What is wrong with the types, shapes or attributes shows before any data is read. */
    TW_TRY(tw_within(name, tw_call_precheck(&self->call)));
    TW_TRY(tw_within(name, load_inputs(self, seed)));
    TW_TRY(tw_call_infer(&self->call, NULL));
    return tw_within(name, finish_operands(self));
}

const tw_call *tw_case_call(const tw_case *self) {
    return &self->call;
}

void tw_case_destroy(tw_case *self) {
    if (!self)
        return;
    for (int i = 0; i < TW_MAX_INPUTS; i++) {
        if (self->inputs[i].file.stream)
            fclose(self->inputs[i].file.stream);
        free(self->inputs[i].path);
        tw_free(self->inputs[i].block);
        tw_prepared_destroy(self->inputs[i].prepared);
    }
    for (int i = 0; i < TW_MAX_OUTPUTS; i++)
        tw_free(self->outputs[i].block);
    free(self);
}
