#include "alloc/page_pool.h"

#include "alloc/seam.h"
#include "alloc/system.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    REGION_BYTES = 14 * HUGE_PAGE_BYTES, /* With its header, this fits one mimalloc segment. */
    REGION_STEPS = REGION_BYTES / FRAME_STEP_BYTES,
    MAX_REFILLED_BYTES = REGION_BYTES / 16,
};

/* The links live here and not in the frames, so that they stay readable for stack_pop(). */
struct region {
    struct region *older;
    char *start;
    _Atomic size_t used_steps; /* May pass the end. */
    _Atomic size_t cold_bytes;
    struct frame frames[REGION_STEPS]; /* By first step. */
};

void *frame_memory(const struct frame *frame)
{
    return frame->region->start + (frame - frame->region->frames) * FRAME_STEP_BYTES;
}

static void push(struct stack *stack, struct stack_entry *entry)
{
    sanitizer_release(entry);
    stack_push(stack, entry);
}

static struct frame *pop(struct stack *stack)
{
    struct stack_entry *entry = stack_pop(stack);
    if (!entry)
        return NULL;
    sanitizer_acquire(entry);
    return CONTAINER_OF(entry, struct frame, link);
}

/* Puts a new region after `full`, unless another thread does so first. */
static bool grow(struct page_pool *pool, struct region *full)
{
    size_t capacity = 0;
    struct region *region =
        system_allocate(sizeof *region + HUGE_PAGE_BYTES + REGION_BYTES, &capacity);
    if (!region)
        return false;
    char *start = (char *)(region + 1);
    region->older = full;
    region->start = start + round_up((uintptr_t)start, HUGE_PAGE_BYTES) - (uintptr_t)start;
    atomic_init(&region->used_steps, 0);
    atomic_init(&region->cold_bytes, 0);
    /* Where huge pages are the default, the header has brought in the gap after it. */
    system_advise(region, (size_t)(region->start - (char *)region), MADV_NOHUGEPAGE);
    system_purge(start, (size_t)(region->start - start));
    system_advise(region->start, REGION_BYTES, MADV_HUGEPAGE);
    /* Release: pairs with the acquire in cut(). */
    if (!atomic_compare_exchange_strong_explicit(&pool->newest, &full, region, memory_order_release,
                                                 memory_order_relaxed))
        system_free(region);
    return true;
}

static struct frame *cut(struct page_pool *pool, size_t bytes)
{
    size_t steps = bytes / FRAME_STEP_BYTES;
    for (;;) {
        /* Acquire: pairs with the release in grow(). */
        struct region *region = atomic_load_explicit(&pool->newest, memory_order_acquire);
        size_t first = region ? RELAXED_ADD(&region->used_steps, steps) : 0;
        if (region && first + steps <= REGION_STEPS) {
            /* stack_pop_many() may follow the link of any frame that has been handed out. */
            region->frames[first] = (struct frame){.region = region};
            return &region->frames[first];
        }
        if (!grow(pool, region))
            return NULL;
    }
}

static size_t size_index(size_t bytes)
{
    return min_size(bytes / FRAME_STEP_BYTES, FRAME_SIZES) - 1;
}

static size_t size_at(size_t index)
{
    return index + 1 < FRAME_SIZES ? (index + 1) * FRAME_STEP_BYTES : SCRATCH_FRAME_BYTES;
}

static struct frame *take_warm(struct page_pool *pool, size_t bytes)
{
    struct frame *frame = pop(&pool->warm[size_index(bytes)]);
    if (frame) {
        RELAXED_SUB(&pool->warm_count[size_index(bytes)], 1);
        RELAXED_SUB(&pool->warm_bytes, bytes);
    }
    return frame;
}

/* Huge pages that are whole stay so either way. Each thread looks again after its advice, so the
 * advice that comes last is right. `change` may wrap. */
static void count_cold(struct region *region, size_t change)
{
    size_t before = RELAXED_ADD(&region->cold_bytes, change);
    bool advised = before > MAX_REFILLED_BYTES;
    for (bool holed = before + change > MAX_REFILLED_BYTES; holed != advised;
         holed = RELAXED_LOAD(&region->cold_bytes) > MAX_REFILLED_BYTES) {
        system_advise(region->start, REGION_BYTES, holed ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        advised = holed;
    }
}

static void make_cold(struct page_pool *pool, struct frame *frame, size_t bytes)
{
    count_cold(frame->region, bytes);
    system_purge(frame_memory(frame), bytes);
    push(&pool->cold[size_index(bytes)], &frame->link);
}

static struct frame *take_cold(struct page_pool *pool, size_t bytes)
{
    struct frame *frame = pop(&pool->cold[size_index(bytes)]);
    if (frame)
        count_cold(frame->region, 0 - bytes);
    return frame;
}

/* The second part of a frame has its own descriptor, since those go by first step. */
static struct frame *split_warm(struct page_pool *pool, size_t bytes)
{
    for (size_t larger = bytes + FRAME_STEP_BYTES; larger <= FRAME_BYTES;
         larger += FRAME_STEP_BYTES) {
        struct frame *frame = take_warm(pool, larger);
        if (!frame)
            continue;
        struct frame *rest = frame + bytes / FRAME_STEP_BYTES;
        *rest = (struct frame){.region = frame->region};
        page_pool_give(pool, rest, larger - bytes);
        return frame;
    }
    return NULL;
}

static void note_use(struct page_pool *pool)
{
    if (!RELAXED_LOAD(&pool->used))
        RELAXED_STORE(&pool->used, true);
}

bool page_pool_was_used(struct page_pool *pool)
{
    return atomic_exchange_explicit(&pool->used, false, memory_order_relaxed);
}

/* A frame is split or cut only when none of its size is free, which bounds the address space. */
struct frame *page_pool_take(struct page_pool *pool, size_t bytes)
{
    note_use(pool);
    SEAM_COUNT(frames_taken, 1);
    struct frame *frame = take_warm(pool, bytes);
    if (!frame)
        frame = take_cold(pool, bytes);
    if (!frame)
        frame = split_warm(pool, bytes);
    return frame ? frame : cut(pool, bytes);
}

void page_pool_give(struct page_pool *pool, struct frame *frame, size_t bytes)
{
    if (RELAXED_ADD(&pool->warm_bytes, bytes) + bytes <= RELAXED_LOAD(&pool->limit_bytes)) {
        RELAXED_ADD(&pool->warm_count[size_index(bytes)], 1);
        push(&pool->warm[size_index(bytes)], &frame->link);
    } else {
        RELAXED_SUB(&pool->warm_bytes, bytes);
        make_cold(pool, frame, bytes);
    }
}

size_t page_pool_take_many(struct frame **frames, struct page_pool *pool, size_t count)
{
    note_use(pool);
    struct stack_entry *entries[FRAMES_AT_ONCE];
    size_t taken = stack_pop_many(entries, &pool->warm[size_index(FRAME_BYTES)], count);
    for (size_t i = 0; i < taken; i++) {
        sanitizer_acquire(entries[i]);
        frames[i] = CONTAINER_OF(entries[i], struct frame, link);
    }
    if (taken != 0) {
        RELAXED_SUB(&pool->warm_count[size_index(FRAME_BYTES)], taken);
        RELAXED_SUB(&pool->warm_bytes, taken * FRAME_BYTES);
    }
    while (taken < count && (frames[taken] = page_pool_take(pool, FRAME_BYTES)))
        taken++;
    return taken;
}

void page_pool_give_many(struct page_pool *pool, struct frame *const *frames, size_t count)
{
    size_t bytes = count * FRAME_BYTES;
    if (RELAXED_ADD(&pool->warm_bytes, bytes) + bytes > RELAXED_LOAD(&pool->limit_bytes)) {
        RELAXED_SUB(&pool->warm_bytes, bytes);
        for (size_t i = 0; i < count; i++)
            page_pool_give(pool, frames[i], FRAME_BYTES);
        return;
    }
    struct stack_entry *entries[FRAMES_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        entries[i] = &frames[i]->link;
        sanitizer_release(entries[i]);
    }
    RELAXED_ADD(&pool->warm_count[size_index(FRAME_BYTES)], count);
    stack_push_many(&pool->warm[size_index(FRAME_BYTES)], entries, count);
}

void page_pool_stock(struct page_pool *pool, size_t wanted_bytes)
{
    /* Only these can serve a chunk of any size. */
    size_t stocked = RELAXED_LOAD(&pool->warm_count[size_index(FRAME_BYTES)]) * FRAME_BYTES;
    if (stocked + HUGE_PAGE_BYTES > wanted_bytes ||
        RELAXED_LOAD(&pool->warm_bytes) + HUGE_PAGE_BYTES > RELAXED_LOAD(&pool->limit_bytes) / 2)
        return;
    for (size_t bytes = 0; bytes < HUGE_PAGE_BYTES; bytes += FRAME_BYTES) {
        struct frame *frame = take_cold(pool, FRAME_BYTES);
        if (!frame && !(frame = cut(pool, FRAME_BYTES)))
            return;
        for (size_t at = 0; at < FRAME_BYTES; at += FRAME_STEP_BYTES)
            ((volatile char *)frame_memory(frame))[at] = 0;
        page_pool_give(pool, frame, FRAME_BYTES);
    }
}

keel_footprint page_pool_cached(const struct page_pool *pool)
{
    keel_footprint cached = {.capacity = RELAXED_LOAD(&pool->warm_bytes)};
    for (size_t i = 0; i < FRAME_SIZES; i++)
        cached.allocations += RELAXED_LOAD(&pool->warm_count[i]);
    return cached;
}

void page_pool_limit(struct page_pool *pool, size_t limit_bytes)
{
    RELAXED_STORE(&pool->limit_bytes, limit_bytes);
    page_pool_trim(pool, limit_bytes);
}

void page_pool_trim(struct page_pool *pool, size_t kept_bytes)
{
    for (size_t index = 0; index < FRAME_SIZES; index++) {
        size_t bytes = size_at(index);
        struct frame *frame = NULL;
        while (RELAXED_LOAD(&pool->warm_bytes) > kept_bytes && (frame = take_warm(pool, bytes)))
            make_cold(pool, frame, bytes);
    }
}

void page_pool_destroy(struct page_pool *pool)
{
    for (struct region *region = RELAXED_LOAD(&pool->newest), *older = NULL; region;
         region = older) {
        older = region->older;
        system_advise(region->start, REGION_BYTES, MADV_NOHUGEPAGE);
        system_purge(region->start, REGION_BYTES);
        system_free(region);
    }
}
