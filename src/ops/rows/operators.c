#include "ops/rows/tiling.h"

const tw_operator *const tw_rows_operators[] = {&tw_softmax_operator,
                                                &tw_softmax_backward_operator,
                                                &tw_log_softmax_operator,
                                                &tw_log_softmax_backward_operator,
                                                &tw_rms_norm_operator,
                                                &tw_rms_norm_backward_operator,
                                                &tw_add_rms_norm_operator,
                                                &tw_add_rms_norm_backward_operator,
                                                &tw_sum_operator,
                                                &tw_cumsum_operator,
                                                NULL};

const tw_strategy *const tw_rows_strategies[] = {&tw_rows_whole,   &tw_rows_long,   &tw_rows_short,
                                                 &tw_rows_columns, &tw_rows_narrow, NULL};
