#include "spine/chunk/chunk_list.h"

keel_status chunks_push(struct chunks *chunks, struct chunk *chunk)
{
    if (chunks->count == chunks->capacity) {
        size_t capacity = max_size(2 * chunks->capacity, 8);
        struct chunk **items = scratch_take(chunks->scratch, capacity * sizeof(struct chunk *));
        if (!items) {
            chunk_release(chunk);
            return KEEL_E_MEMORY;
        }
        if (chunks->count != 0)
            memcpy(items, chunks->items, chunks->count * sizeof(struct chunk *));
        chunks->items = items;
        chunks->capacity = capacity;
    }
    chunks->items[chunks->count++] = chunk;
    return KEEL_OK;
}
