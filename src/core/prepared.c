#include "core/prepared.h"

#include <tilewright/memory.h>

const tw_tensor *tw_prepared_tensor(const tw_prepared *prepared) {
    return prepared ? &prepared->tensor : NULL;
}

void tw_prepared_destroy(tw_prepared *prepared) {
    tw_free(prepared);
}
