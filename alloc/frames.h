/* Recycled chunk-sized blocks, on huge pages.
 *
 * Touching a fresh small page costs more than merging the rows that fill it, and mimalloc keeps
 * what one thread frees of another's until that other thread next runs. So full chunks live in
 * frames, cut from regions that mimalloc supplies, and any thread can reuse or purge any frame. A
 * free frame is warm (resident, and reported as cached) or cold (given back to the kernel). */
#ifndef KEEL_ALLOC_FRAMES_H
#define KEEL_ALLOC_FRAMES_H

#include "alloc/kit.h"
#include "alloc/util.h"

enum {
    FRAME_BYTES = 64 * 1024
};

struct frame {
    struct stack_entry link;
    void *memory;
};

/* All zero is empty, and keeps no frame warm. */
struct frames {
    struct stack warm;
    struct stack cold;
    struct stack regions;
    _Atomic size_t warm_count;
    _Atomic size_t warm_limit;
    _Atomic size_t taken; /* Ever; shows whether the frames are in use. */
};

/* Returns NULL if memory is short. */
struct frame *frames_take(struct frames *frames);
void frames_give(struct frames *frames, struct frame *frame);

/* Keeps at most `limit_bytes` warm from now on, and purges the excess. */
void frames_limit(struct frames *frames, size_t limit_bytes);

/* Every frame must have been given back. */
void frames_destroy(struct frames *frames);

#endif
