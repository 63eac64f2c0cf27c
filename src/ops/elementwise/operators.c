#include "core/operator.h"

const tw_operator *const tw_elementwise_operators[] = {NULL};
