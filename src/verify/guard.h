/* Memory between two pages that fault when they are touched. */
#ifndef TW_VERIFY_GUARD_H
#define TW_VERIFY_GUARD_H

#include <tilewright/status.h>

#include "core/base.h"

typedef struct {
    char *pages; /* the accessible ones; null if there is no mapping */
    int64_t page_bytes;
    char *data; /* the bytes asked for, against the guard before them or the one after */
} tw_guarded;

/* Maps `bytes` and fills all the accessible pages with `poison`. */
tw_status tw_guarded_create(tw_guarded *self, int64_t bytes, bool at_end, int poison);

void tw_guarded_destroy(tw_guarded *self);

#endif
