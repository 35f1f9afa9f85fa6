#include "alloc/frames.h"

#include "alloc/system.h"

#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    REGION_FRAMES = 448, /* With its header and alignment, a region fits one mimalloc segment. */
    REGION_BYTES = REGION_FRAMES * FRAME_BYTES,
};

/* The links live here and not in the frames, so that they stay readable for stack_pop(). */
struct region {
    struct stack_entry link;
    struct frame frames[REGION_FRAMES];
};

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

/* Adds a region and returns its first frame. Threads that race each add one, which costs only
 * address space. */
static struct frame *grow(struct frames *frames)
{
    size_t capacity = 0;
    struct region *region =
        system_allocate(sizeof *region + HUGE_PAGE_BYTES + REGION_BYTES, &capacity);
    if (!region)
        return NULL;
    char *start = (char *)(region + 1);
    start += round_up((uintptr_t)start, HUGE_PAGE_BYTES) - (uintptr_t)start;
    (void)madvise(start, REGION_BYTES, MADV_HUGEPAGE);
    for (size_t i = 0; i < REGION_FRAMES; i++)
        region->frames[i].memory = start + i * FRAME_BYTES;
    push(&frames->regions, &region->link);
    for (size_t i = REGION_FRAMES - 1; i > 0; i--)
        push(&frames->cold, &region->frames[i].link);
    return &region->frames[0];
}

static struct frame *take_warm(struct frames *frames)
{
    struct frame *frame = pop(&frames->warm);
    if (frame)
        RELAXED_SUB(&frames->warm_count, 1);
    return frame;
}

static void make_cold(struct frames *frames, struct frame *frame)
{
    system_purge(frame->memory, FRAME_BYTES);
    push(&frames->cold, &frame->link);
}

struct frame *frames_take(struct frames *frames)
{
    RELAXED_ADD(&frames->taken, 1);
    struct frame *frame = take_warm(frames);
    if (!frame)
        frame = pop(&frames->cold);
    return frame ? frame : grow(frames);
}

void frames_give(struct frames *frames, struct frame *frame)
{
    if (RELAXED_ADD(&frames->warm_count, 1) < RELAXED_LOAD(&frames->warm_limit)) {
        push(&frames->warm, &frame->link);
    } else {
        RELAXED_SUB(&frames->warm_count, 1);
        make_cold(frames, frame);
    }
}

void frames_limit(struct frames *frames, size_t limit_bytes)
{
    size_t limit = limit_bytes / FRAME_BYTES;
    RELAXED_STORE(&frames->warm_limit, limit);
    struct frame *frame = NULL;
    while (RELAXED_LOAD(&frames->warm_count) > limit && (frame = take_warm(frames)))
        make_cold(frames, frame);
}

void frames_destroy(struct frames *frames)
{
    struct stack_entry *entry = stack_pop_all(&frames->regions);
    while (entry) {
        sanitizer_acquire(entry);
        struct region *region = CONTAINER_OF(entry, struct region, link);
        entry = entry->next;
        system_purge(region->frames[0].memory, REGION_BYTES);
        system_free(region);
    }
}
