/* Bringing chunks in files into the page cache ahead of their use. The kernel reads no page of a
 * store's file that it was not asked for, so whoever knows what it will need says so here.
 *
 * A search *expects* a chunk, whose pages then stay for as long as the kernel likes. A pass over
 * many chunks *borrows* each and gives it back, which evicts the pages that were not there before.
 * So a pass leaves the cache as it found it. All of this is advice, and none of it can fail or
 * change what is read. Each call does nothing for a chunk in memory. */
#ifndef KEEL_SPINE_CHUNK_PAGING_H
#define KEEL_SPINE_CHUNK_PAGING_H

#include "spine/chunk/chunk.h"

/* Returns whether some of it was missing. */
bool chunk_fetch(struct chunk *chunk);

/* The same, for a chunk that is likely to be cached if it has been used before. To ask the kernel
 * takes longer than a search does, so a thread asks about only a sample of those until it finds one
 * missing. */
void chunk_expect(struct chunk *chunk);

/* The same for some leaves of a chunk that has this chunk_root(). */
void chunk_expect_leaves(struct chunk *chunk, const struct column *root, struct row_range leaves);

void chunk_borrow(struct chunk *chunk);
void chunk_give_back(struct chunk *chunk);

/* Cancels any borrowing, for a chunk in a file that a search needs. */
static inline void chunk_keep(struct chunk *chunk)
{
    if (RELAXED_LOAD(&chunk->borrowed_parts) != 0)
        RELAXED_STORE(&chunk->borrowed_parts, 0);
}

#endif
