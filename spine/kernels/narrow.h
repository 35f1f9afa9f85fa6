/* Arrays of unsigned integers that are 1, 2, 4 or 8 bytes wide. */
#ifndef KEEL_SPINE_KERNELS_NARROW_H
#define KEEL_SPINE_KERNELS_NARROW_H

#include "alloc/util.h"

SPECIALISED uint64_t narrow_load(const void *cells, size_t row, unsigned width)
{
    switch (width) {
    case 1:
        return ((const uint8_t *)cells)[row];
    case 2:
        return ((const uint16_t *)cells)[row];
    case 4:
        return ((const uint32_t *)cells)[row];
    default:
        return ((const uint64_t *)cells)[row];
    }
}

/* The first of `count` cells, at least one, whose offset is `target` or more. Branch-free. */
SPECIALISED uint32_t narrow_search(const void *cells, uint32_t first, uint32_t count,
                                   uint64_t target, unsigned width)
{
    for (uint32_t half = count / 2; half > 0; count -= half, half = count / 2)
        first += half & (0U - (narrow_load(cells, first + half - 1, width) < target));
    return first + (narrow_load(cells, first, width) < target);
}

#endif
