#include "stress/perf/shared_lines.h"

#include "alloc/page_pool.h"

enum {
    SLOT_BITS = 22,
    WRITER_BITS = 16,
    MANY_WRITERS = (1 << WRITER_BITS) - 1,
    FRAME_HEADER_BYTES = 256, /* No atomic lies further into a frame. */
};

/* A line's number and its one writer. Lines that collide displace each other, which is rare. */
static _Atomic uint64_t slots[1 << SLOT_BITS];
static _Atomic uint32_t shared_writes[1 << SLOT_BITS];
static _Atomic uint64_t failed_swaps;

static _Atomic uint64_t *slot_of(uint64_t line)
{
    return &slots[line * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
}

void *shared_lines_write(const volatile void *address)
{
    static _Atomic unsigned threads;
    static _Thread_local unsigned own;
    if (own == 0)
        own = RELAXED_ADD(&threads, 1) + 1;
    uint64_t line = (uintptr_t)address / CACHE_LINE;
    uint64_t seen = RELAXED_LOAD(slot_of(line));
    bool shared = seen >> WRITER_BITS == line && (seen & MANY_WRITERS) != own;
    RELAXED_STORE(slot_of(line), line << WRITER_BITS | (shared ? MANY_WRITERS : own));
    if (shared)
        RELAXED_ADD(&shared_writes[slot_of(line) - slots], 1);
    return (void *)address;
}

bool shared_lines_swap(bool succeeded)
{
    if (!succeeded)
        RELAXED_ADD(&failed_swaps, 1);
    return succeeded;
}

struct line_counts shared_lines_take(void)
{
    struct line_counts counts = {.failed_swaps = atomic_exchange(&failed_swaps, 0)};
    for (size_t slot = 0; slot < COUNT_OF(slots); slot++) {
        uint32_t writes = shared_writes[slot] != 0 ? atomic_exchange(&shared_writes[slot], 0) : 0;
        counts.shared_writes += writes;
        counts.hottest_writes = max_u64(counts.hottest_writes, writes);
    }
    return counts;
}

static void forget(const void *memory, size_t size)
{
    uintptr_t end = (uintptr_t)memory + size;
    for (uint64_t line = (uintptr_t)memory / CACHE_LINE; memory && line * CACHE_LINE < end; line++)
        if (RELAXED_LOAD(slot_of(line)) >> WRITER_BITS == line)
            RELAXED_STORE(slot_of(line), 0);
}

/* The linker sends the library's calls of `name` to the function that follows. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, system_allocate, size_t size, size_t *capacity)
{
    void *memory = __real_system_allocate(size, capacity);
    forget(memory, min_size(size, FRAME_BYTES));
    return memory;
}

WRAP(struct frame *, page_pool_take, struct page_pool *pool, size_t bytes)
{
    struct frame *frame = __real_page_pool_take(pool, bytes);
    forget(frame ? frame_memory(frame) : NULL, FRAME_HEADER_BYTES);
    return frame;
}

WRAP(size_t, page_pool_take_many, struct frame **frames, struct page_pool *pool, size_t count)
{
    size_t taken = __real_page_pool_take_many(frames, pool, count);
    for (size_t i = 0; i < taken; i++)
        forget(frame_memory(frames[i]), FRAME_HEADER_BYTES);
    return taken;
}

/* Concurrency Kit's writes are in assembly. A pop that finds nothing writes nothing. */
WRAP(void, stack_push, struct stack *stack, struct stack_entry *entry)
{
    __real_stack_push(shared_lines_write(stack), entry);
}

WRAP(void, stack_push_many, struct stack *stack, struct stack_entry *const *entries, size_t count)
{
    __real_stack_push_many(shared_lines_write(stack), entries, count);
}

WRAP(struct stack_entry *, stack_pop, struct stack *stack)
{
    struct stack_entry *entry = __real_stack_pop(stack);
    if (entry)
        shared_lines_write(stack);
    return entry;
}

WRAP(size_t, stack_pop_many, struct stack_entry **entries, struct stack *stack, size_t count)
{
    size_t found = __real_stack_pop_many(entries, stack, count);
    if (found != 0)
        shared_lines_write(stack);
    return found;
}

WRAP(struct stack_entry *, stack_pop_all, struct stack *stack)
{
    struct stack_entry *entries = __real_stack_pop_all(stack);
    if (entries)
        shared_lines_write(stack);
    return entries;
}

WRAP(bool, bitset_add, struct bitset *set, unsigned bit)
{
    bool added = __real_bitset_add(set, bit);
    if (added)
        shared_lines_write(set);
    return added;
}

WRAP(void, bitset_remove, struct bitset *set, unsigned bit)
{
    __real_bitset_remove(shared_lines_write(set), bit);
}

WRAP(void, eventcount_signal, struct eventcount *count)
{
    __real_eventcount_signal(shared_lines_write(count));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
