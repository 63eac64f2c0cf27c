#include "core/operator.h"

const tw_operator *const tw_pooling_operators[] = {NULL};
