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

enum expectation {
    ASSUME,
    REQUEST,
    ASK,
};

static _Thread_local unsigned wary;

static enum expectation expectation_for(bool was_read)
{
    static _Thread_local unsigned calls;
    calls++;
    if (wary == 0)
        return !was_read || calls % SAMPLE_RATIO == 0 ? ASK : ASSUME;
    wary--;
    return calls % WARY_SAMPLE_RATIO == 0 ? ASK : REQUEST;
}

static void expect(struct file *file, struct extent extent, size_t size, enum expectation how)
{
    if (how == REQUEST)
        file->ops->request(file, extent, size);
    else if (how == ASK && file->ops->fetch(file, extent, size) != 0)
        wary = WARY_CHUNKS;
}

void chunk_expect(struct chunk *chunk)
{
    if (chunk->file)
        expect(chunk->file, chunk_extent(chunk), chunk_stored_bytes(chunk),
               expectation_for(chunk_was_read(chunk)));
}

void chunk_expect_leaves(struct chunk *chunk, const struct column *root, struct row_range leaves)
{
    enum expectation how = expectation_for(leaf_image(root, leaves.first) != NULL);
    if (how == ASSUME)
        return;
    size_t size = 0;
    struct extent extent = chunk_leaves_extent(&size, chunk, leaves);
    expect(chunk->file, extent, size, how);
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
