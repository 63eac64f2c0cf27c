#include <tilewright/split.h>

#include "core/base.h"

/* Counts in granules first, and multiplies only what is below `count`, so nothing overflows. */
static int64_t boundary(int64_t count, int64_t parts, int64_t part, int64_t granule) {
    const int64_t granules = tw_ceil_div(count, granule);
    const int64_t before = granules / parts * part + tw_min(part, granules % parts);
    return before < granules ? before * granule : count;
}

tw_range tw_split(int64_t count, int64_t parts, int64_t part, int64_t granule) {
    if (parts == 1)
        return (tw_range){0, count};
    return (tw_range){boundary(count, parts, part, granule),
                      boundary(count, parts, part + 1, granule)};
}
