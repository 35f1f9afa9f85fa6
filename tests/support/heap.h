/* The tests' own memory, which Keel's seam never sees. Running out of it ends the process. */
#ifndef KEEL_TESTS_HEAP_H
#define KEEL_TESTS_HEAP_H

#include <stdlib.h>

static inline void *heap_zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

/* Returns `array` with room for `count` items, of which `*capacity` keeps track. */
static inline void *heap_grow(void *array, size_t *capacity, size_t count, size_t size)
{
    if (array && count <= *capacity)
        return array;
    *capacity = 2 * count + 16;
    void *grown = realloc(array, *capacity * size);
    if (!grown)
        abort();
    return grown;
}

#endif
