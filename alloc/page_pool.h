/* The page pool: recycled memory for chunks, on huge pages.
 *
 * Touching a fresh small page costs more than merging the rows that fill it, and mimalloc keeps
 * what one thread frees of another's until that other thread next runs. So chunks live in frames of
 * whole pages, cut from regions that mimalloc supplies, and any thread can reuse or purge any
 * frame. Frames never rejoin. A free one is warm (resident, and reported as cached) or cold
 * (given back to the kernel, and costing only address space). The kernel would in time refill cold
 * frames to make huge pages whole, so a region with many of them stops asking for those. */
#ifndef KEEL_ALLOC_PAGE_POOL_H
#define KEEL_ALLOC_PAGE_POOL_H

#include "alloc/ck_wrappers.h"
#include "alloc/util.h"

#include <keel/memory.h>

enum {
    FRAME_STEP_BYTES = 4096,
    FRAME_BYTES = 64 * 1024, /* The largest for a chunk. */
    /* One more size, for a slice's scratch space. It is never split, so it stays in cache. */
    SCRATCH_FRAME_BYTES = 640 * 1024,
    FRAME_SIZES = FRAME_BYTES / FRAME_STEP_BYTES + 1,
    FRAMES_AT_ONCE = 16,
};

struct frame {
    struct stack_entry link;
    struct region *region;
};

/* All zero is empty, and keeps no frame warm. */
struct page_pool {
    struct stack warm[FRAME_SIZES];
    struct stack cold[FRAME_SIZES];
    _Atomic(struct region *) newest;
    _Atomic size_t warm_count[FRAME_SIZES];
    _Atomic size_t warm_bytes;
    _Atomic size_t limit_bytes;
    _Atomic bool used; /* See page_pool_was_used(). */
};

/* `bytes` is one of the sizes, and a multiple of the page size. page_pool_take() returns NULL if
 * memory is short. */
struct frame *page_pool_take(struct page_pool *pool, size_t bytes);
void page_pool_give(struct page_pool *pool, struct frame *frame, size_t bytes);

/* The same for 1 to FRAMES_AT_ONCE of FRAME_BYTES, at the cost of one while they are warm.
 * page_pool_take_many() returns how many it got. */
size_t page_pool_take_many(struct frame **frames, struct page_pool *pool, size_t count);
void page_pool_give_many(struct page_pool *pool, struct frame *const *frames, size_t count);

/* Whether a frame has been taken since the last call. */
bool page_pool_was_used(struct page_pool *pool);

void *frame_memory(const struct frame *frame);

/* If less than `wanted_bytes` is warm, faults in some more, so that a thread in a hurry will not
 * have to. */
void page_pool_stock(struct page_pool *pool, size_t wanted_bytes);

/* The footprint of the warm frames. */
keel_footprint page_pool_cached(const struct page_pool *pool);

/* Keeps at most `limit_bytes` warm from now on, and purges the excess. */
void page_pool_limit(struct page_pool *pool, size_t limit_bytes);

/* Purges warm frames until at most `kept_bytes` are left. */
void page_pool_trim(struct page_pool *pool, size_t kept_bytes);

/* Every frame must have been given back. */
void page_pool_destroy(struct page_pool *pool);

#endif
