#include "verify/guard.h"

#include <inttypes.h>
#include <string.h>

#include "core/error.h"
#include "core/system.h"

tw_status tw_guarded_create(tw_guarded *self, int64_t bytes, bool at_end, int poison) {
    const int64_t page = tw_system_page_bytes(), inner = tw_round_up(bytes, page);
    char *start = tw_system_map((size_t)(inner + 2 * page));
    *self = (tw_guarded){start ? start + page : NULL, inner, NULL};
    if (!start || !tw_system_protect(start, (size_t)page, TW_NO_ACCESS) ||
        !tw_system_protect(self->pages + inner, (size_t)page, TW_NO_ACCESS)) {
        tw_guarded_destroy(self);
        return tw_fail(TW_ERROR_MEMORY, "cannot map %" PRId64 " bytes between guard pages", bytes);
    }
    memset(self->pages, poison, (size_t)inner);
    self->data = self->pages + (at_end ? inner - bytes : 0);
    return TW_OK;
}

void tw_guarded_destroy(tw_guarded *self) {
    const int64_t page = tw_system_page_bytes();
    if (self->pages)
        tw_system_unmap(self->pages - page, (size_t)(self->page_bytes + 2 * page));
    *self = (tw_guarded){0};
}
