#include "spine/chunk/paging.h"

enum {
    SAMPLE_RATIO = 32,
    WARY_SAMPLE_RATIO = 8,
    WARY_CHUNKS = 256 /* After a miss, all are requested until no sample of so many was missing. */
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

static void expect(struct file *file, struct extent extent, size_t size, bool was_read)
{
    static _Thread_local unsigned wary;
    static _Thread_local unsigned calls;
    if (++calls % (wary != 0 ? WARY_SAMPLE_RATIO : SAMPLE_RATIO) == 0 || (wary == 0 && !was_read))
        wary = file->ops->fetch(file, extent, size) != 0 ? WARY_CHUNKS : wary;
    else if (wary != 0)
        file->ops->request(file, extent, size);
    wary -= wary != 0;
}

void chunk_expect(struct chunk *chunk)
{
    if (chunk->file)
        expect(chunk->file, chunk_extent(chunk), chunk_stored_bytes(chunk), chunk_was_read(chunk));
}

void chunk_expect_key(struct chunk *chunk, const struct shape *shape, keel_datum key)
{
    const struct column *head = chunk_head(chunk);
    if (!head) {
        chunk_expect(chunk);
        return;
    }
    struct row_range leaves = leaves_for_key(leaves_of(head), shape, key);
    const struct column *leaf = leaf_image(head, leaves.first);
    if (leaf)
        prefetch_lines(leaf, 2 * CACHE_LINE, true);
    size_t size = 0;
    struct extent extent = chunk_leaves_extent(&size, chunk, leaves);
    expect(chunk->file, extent, size, leaf != NULL);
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
