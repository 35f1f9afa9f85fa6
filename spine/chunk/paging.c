#include "spine/chunk/paging.h"

enum {
    SAMPLE_RATIO = 32,
    WARY_CHUNKS = 256 /* After a miss, all are asked about until so many in a row were cached. */
};

static uint32_t fetch(struct chunk *chunk)
{
    struct file *file = chunk->file;
    return file ? file->ops->fetch(file, chunk_extent(chunk), chunk_stored_bytes(chunk)) : 0;
}

bool chunk_fetch(struct chunk *chunk)
{
    return fetch(chunk) != 0;
}

void chunk_expect(struct chunk *chunk)
{
    static _Thread_local unsigned wary;
    static _Thread_local unsigned calls;
    if (!chunk->file || (wary == 0 && chunk_was_read(chunk) && ++calls % SAMPLE_RATIO != 0))
        return;
    wary = fetch(chunk) != 0 ? WARY_CHUNKS : wary - (wary != 0);
}

void chunk_borrow(struct chunk *chunk)
{
    uint32_t parts = fetch(chunk);
    if (parts != 0)
        atomic_fetch_or_explicit(&chunk->borrowed_parts, parts, memory_order_relaxed);
}

void chunk_give_back(struct chunk *chunk)
{
    struct file *file = chunk->file;
    if (!file || RELAXED_LOAD(&chunk->borrowed_parts) == 0)
        return;
    file->ops->evict(file, chunk_extent(chunk), chunk_stored_bytes(chunk),
                     atomic_exchange_explicit(&chunk->borrowed_parts, 0, memory_order_relaxed));
}
