#include "core/operator.h"

extern const tw_operator tw_add_operator;
extern const tw_operator tw_bce_with_logits_operator, tw_bce_with_logits_backward_operator;
extern const tw_operator tw_cast_operator;
extern const tw_operator tw_hypot_operator, tw_hypot_backward_operator;
extern const tw_operator tw_relu_operator, tw_relu_backward_operator;

const tw_operator *const tw_elementwise_operators[] = {
    &tw_add_operator,  &tw_bce_with_logits_operator, &tw_bce_with_logits_backward_operator,
    &tw_cast_operator, &tw_hypot_operator,           &tw_hypot_backward_operator,
    &tw_relu_operator, &tw_relu_backward_operator,   NULL,
};
