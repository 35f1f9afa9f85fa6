/* Threads take frames of every size from one page pool, pass them to each other and give them back,
 * while its cache is stocked, trimmed and limited.
 *
 * A frame's holder stamps each of its pages. A frame that has two holders, overlaps another, or is
 * purged while it is held, loses a stamp. */
#include "alloc/page_pool.h"
#include "alloc/system.h"
#include "stress/harness/suite.h"

enum {
    DEFAULT_THREADS = 8,
    MAILBOX_SLOTS = 32,
    STEPS = 4000,
    MAX_CACHE_BYTES = 8 * 1024 * 1024,
    STAMP_STRIDE = FRAME_STEP_BYTES / sizeof(uint64_t),
};

/* At the start of a frame that is held. Each later page starts with `stamp` too. */
struct held_frame {
    uint64_t stamp;
    struct frame *frame;
    size_t bytes;
};

static struct {
    struct page_pool pool;
    unsigned sizes; /* With few, the threads contend for the same stacks. */
    _Atomic(struct held_frame *) mailboxes[MAILBOX_SLOTS];
} episode;

static struct held_frame *stamp_frame(struct rng *rng, struct frame *frame, size_t bytes)
{
    CHECK(frame && (uintptr_t)frame_memory(frame) % FRAME_STEP_BYTES == 0,
          "a frame is missing or askew");
    struct held_frame *held = frame_memory(frame);
    *held = (struct held_frame){rng_next(rng) | 1, frame, bytes};
    for (size_t page = 1; page < bytes / FRAME_STEP_BYTES; page++)
        ((uint64_t *)frame_memory(frame))[page * STAMP_STRIDE] = held->stamp;
    return held;
}

static struct held_frame *take(struct rng *rng)
{
    size_t bytes = rng_one_in(rng, 64)
                       ? SCRATCH_FRAME_BYTES
                       : FRAME_BYTES - rng_below(rng, episode.sizes) * FRAME_STEP_BYTES;
    return stamp_frame(rng, page_pool_take(&episode.pool, bytes), bytes);
}

static void check_stamps(const struct held_frame *held, uint64_t stamp)
{
    CHECK(held->stamp == stamp && stamp % 2 == 1 && frame_memory(held->frame) == held,
          "a frame changed while it was held");
    for (size_t page = 1; page < held->bytes / FRAME_STEP_BYTES; page++)
        CHECK(((const uint64_t *)frame_memory(held->frame))[page * STAMP_STRIDE] == stamp,
              "a frame changed while it was held");
}

static void give(struct held_frame *held)
{
    if (!held)
        return;
    check_stamps(held, held->stamp);
    held->stamp = 0;
    page_pool_give(&episode.pool, held->frame, held->bytes);
}

static void take_and_give_many(struct rng *rng)
{
    struct frame *frames[FRAMES_AT_ONCE];
    uint64_t stamps[FRAMES_AT_ONCE];
    size_t count = rng_between(rng, 1, FRAMES_AT_ONCE);
    CHECK(page_pool_take_many(frames, &episode.pool, count) == count, "frames are missing");
    for (size_t i = 0; i < count; i++)
        stamps[i] = stamp_frame(rng, frames[i], FRAME_BYTES)->stamp;
    jitter();
    for (size_t i = 0; i < count; i++)
        check_stamps(frame_memory(frames[i]), stamps[i]);
    page_pool_give_many(&episode.pool, frames, count);
}

static void tend_cache(struct rng *rng)
{
    size_t bytes = rng_below(rng, MAX_CACHE_BYTES);
    if (rng_one_in(rng, 3))
        page_pool_limit(&episode.pool, bytes);
    else if (rng_one_in(rng, 2))
        page_pool_trim(&episode.pool, bytes / 4);
    else
        page_pool_stock(&episode.pool, bytes);
}

static void *client_main(void *rng)
{
    for (int step = 0; step < STEPS; step++) {
        struct held_frame *held = take(rng);
        uint64_t stamp = held->stamp;
        if (rng_one_in(rng, 16))
            jitter();
        check_stamps(held, stamp);
        if (rng_one_in(rng, 2))
            held = atomic_exchange(&episode.mailboxes[rng_below(rng, MAILBOX_SLOTS)], held);
        give(held);
        if (rng_one_in(rng, 16))
            take_and_give_many(rng);
        if (rng_one_in(rng, 500))
            tend_cache(rng);
    }
    return NULL;
}

static void run_episode(struct rng *rng, size_t threads)
{
    struct rng rngs[MAX_THREADS];
    pthread_t handles[MAX_THREADS];
    episode.pool = (struct page_pool){.limit_bytes = MAX_CACHE_BYTES};
    episode.sizes = (unsigned)rng_between(rng, 1, FRAME_SIZES - 1);
    for (size_t i = 0; i < threads; i++) {
        rngs[i] = (struct rng){rng_next(rng)};
        handles[i] = spawn(client_main, &rngs[i]);
    }
    for (size_t i = 0; i < threads; i++)
        join(handles[i]);
    for (size_t slot = 0; slot < MAILBOX_SLOTS; slot++)
        give(atomic_exchange(&episode.mailboxes[slot], NULL));
    page_pool_limit(&episode.pool, 0);
    keel_footprint cached = page_pool_cached(&episode.pool);
    CHECK(cached.capacity == 0 && cached.allocations == 0,
          "an emptied cache counts %zu bytes in %zu frames", cached.capacity, cached.allocations);
    tally("frames taken singly", threads * STEPS);
    page_pool_destroy(&episode.pool);
}

void suite_frames(void)
{
    MUST(system_load());
    for (struct rng rng; episode_begin(&rng, false);)
        run_episode(&rng, options.threads ? options.threads : DEFAULT_THREADS);
}
