/* The part of a prepared object that the core knows. */
#ifndef TW_CORE_PREPARED_H
#define TW_CORE_PREPARED_H

#include <tilewright/call.h>

#include "core/base.h"

typedef struct tw_prepared_kind tw_prepared_kind;

/* The start of one block from tw_alloc(), which holds the whole object. */
struct tw_prepared {
    const tw_prepared_kind *kind;
    tw_tensor tensor;
};

struct tw_prepared_kind {
    tw_prepared blank; /* what a plan binds in place of any object of this kind */

    /* Prepares one input of a complete call, for a case that asks for that. */
    tw_status (*create)(const tw_call *call, int input, tw_prepared **prepared);
};

TW_INLINE const tw_prepared_kind *tw_kind_of(const tw_tensor *tensor) {
    return tensor->prepared ? tensor->prepared->kind : NULL;
}

/* Whether a real object of this kind stands behind the tensor. */
TW_INLINE bool tw_is_prepared(const tw_tensor *tensor, const tw_prepared_kind *kind) {
    return tw_kind_of(tensor) == kind && tensor->prepared != &kind->blank;
}

#endif
