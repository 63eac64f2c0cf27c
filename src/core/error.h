/* The one way to fail: record a sentence and return a status. Tasks never call these, because the
 * sentence belongs to the thread; they leave a mark that the strategy turns into an error. */
#ifndef TW_CORE_ERROR_H
#define TW_CORE_ERROR_H

#include <tilewright/status.h>

#include "core/base.h"

TW_PRINTF(1, 2) void tw_error_set(const char *format, ...);

/* Puts "PLACE: " before the recorded sentence. */
TW_PRINTF(1, 2) void tw_error_prefix(const char *format, ...);

/* Evaluates to `status`. It is a macro so that compilers and analysers can see that. */
#define tw_fail(status, ...) (tw_error_set(__VA_ARGS__), (tw_status)(status))

/* Passes on a status, and says where it arose if it is a failure. */
static inline tw_status tw_within(const char *place, tw_status status) {
    if (status != TW_OK)
        tw_error_prefix("%s", place);
    return status;
}

#endif
