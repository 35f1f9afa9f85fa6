/* Small things that C lacks. */
#ifndef KEEL_ALLOC_UTIL_H
#define KEEL_ALLOC_UTIL_H

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* For logic written once and specialised by a constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

/* For figures that order nothing: statistics, and hints that a later step confirms. */
#define RELAXED_LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define RELAXED_ADD(object, value) atomic_fetch_add_explicit(object, value, memory_order_relaxed)
#define RELAXED_SUB(object, value) atomic_fetch_sub_explicit(object, value, memory_order_relaxed)

enum {
    CACHE_LINE = 64
};

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* `unit` is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* The bits needed to write `value`; none for zero. */
static inline unsigned bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* The first cache waits for about 20 lines at once, and drops or stalls further prefetches. The
 * second waits for three times as many, so a loop that fetches `many` scattered lines stops there.
 */
SPECIALISED void prefetch_line(const void *address, bool many)
{
    if (many)
        __builtin_prefetch(address, 0, 2);
    else
        __builtin_prefetch(address);
}

SPECIALISED void prefetch_lines(const void *start, size_t size, bool many)
{
    const char *bytes = start;
    for (size_t at = 0; at < size; at += CACHE_LINE)
        prefetch_line(bytes + at, many);
    if (size != 0)
        prefetch_line(bytes + size - 1, many);
    /* GCC deletes calls to a function that does nothing but prefetch. */
    __asm__ volatile("");
}

static inline void prefetch_range(const void *start, size_t size)
{
    prefetch_lines(start, size, false);
}

static inline void peak_raise(_Atomic size_t *peak, size_t value)
{
    size_t seen = RELAXED_LOAD(peak);
    while (seen < value && !atomic_compare_exchange_weak_explicit(
                               peak, &seen, value, memory_order_relaxed, memory_order_relaxed)) {
    }
}

static inline uint64_t clock_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

#endif
