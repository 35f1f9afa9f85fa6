/* Memory that the next window will read. The kernels prefetch it a few lines at a time as they work
 * on this one, so that sorting and waiting for memory overlap. */
#ifndef KEEL_SPINE_KERNELS_LOOKAHEAD_H
#define KEEL_SPINE_KERNELS_LOOKAHEAD_H

#include "alloc/util.h"

enum {
    LOOKAHEAD_RANGES = 48,
    LOOKAHEAD_STEP_BYTES = 4 * CACHE_LINE
};

struct byte_range {
    const char *start;
    const char *end;
};

struct lookahead {
    size_t count;
    struct byte_range ranges[LOOKAHEAD_RANGES];
};

/* A prefetch is only a hint, so a range that does not fit is dropped. */
static inline void lookahead_add(struct lookahead *ahead, struct byte_range range)
{
    if (range.start < range.end && ahead->count < LOOKAHEAD_RANGES)
        ahead->ranges[ahead->count++] = range;
}

SPECIALISED void lookahead_step(struct lookahead *ahead)
{
    if (!ahead || ahead->count == 0)
        return;
    struct byte_range *range = &ahead->ranges[ahead->count - 1];
    uintptr_t start = (uintptr_t)range->start; /* The last step may pass the end. */
    for (size_t at = 0; at < LOOKAHEAD_STEP_BYTES; at += CACHE_LINE)
        __builtin_prefetch((const void *)(start + at), 0, 2);
    if (range->end - range->start > LOOKAHEAD_STEP_BYTES)
        range->start += LOOKAHEAD_STEP_BYTES;
    else
        ahead->count--;
}

#endif
