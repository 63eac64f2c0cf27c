#include "ops/pooling/family.h"

const tw_operator *const tw_pooling_operators[] = {
    &tw_pooling_2d_operator, &tw_pooling_2d_backward_operator, &tw_pooling_3d_operator,
    &tw_pooling_3d_backward_operator, NULL};
