/* The inside of a case, shared by its parser and its loader. */
#ifndef TW_CASES_CASE_H
#define TW_CASES_CASE_H

#include <tilewright/case.h>

#include "cases/generate.h"
#include "cases/tensor_file.h"

/* Where an operand's values and memory come from. */
typedef struct {
    char *path; /* null for a generated operand */
    tw_tensor_file file;
    tw_recipe recipe;
    void *block;
    bool prepares;
    tw_prepared *prepared;
} tw_source;

struct tw_case {
    tw_call call;
    tw_source inputs[TW_MAX_INPUTS], outputs[TW_MAX_OUTPUTS];
    bool loaded;
};

#endif
