/* The segment operators, as plainly as they can be written. */
#ifndef TW_OPS_SEGMENT_REFERENCE_H
#define TW_OPS_SEGMENT_REFERENCE_H

#include "ops/segment/family.h"

/* The five reductions and gather_reduce, and then their gradients. */
tw_status tw_segment_reduce_reference(const tw_reference *reference);
tw_status tw_segment_backward_reference(const tw_reference *reference);

tw_status tw_segment_softmax_reference(const tw_reference *reference);
tw_status tw_segment_softmax_backward_reference(const tw_reference *reference);

#endif
