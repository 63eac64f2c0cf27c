#include "core/operator.h"

const tw_operator *const tw_rows_operators[] = {NULL};
