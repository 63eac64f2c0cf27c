/* The formulas of sigmoid cross entropy. The plain ones serve calls that have no weights. */
#ifndef TW_OPS_ELEMENTWISE_BCE_H
#define TW_OPS_ELEMENTWISE_BCE_H

#include "ops/elementwise/kernels.h"

/* The backward pass has these inputs too, after the gradient. */
enum { BCE_LOGITS, BCE_TARGET, BCE_WEIGHT, BCE_POS_WEIGHT };

typedef struct {
    ew_formula plain, weighted;
} bce_formulas;

TW_DECLARE_KERNELS(bce_formulas, tw_bce_formulas);
TW_DECLARE_KERNELS(bce_formulas, tw_bce_backward_formulas);

#endif
