#include "counter.h"

#include "alloc/seam.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LOAD(figure) atomic_load_explicit(&(figure), memory_order_relaxed)
#define STORE(figure, value) atomic_store_explicit(&(figure), value, memory_order_relaxed)
#define ADD(figure, value) atomic_fetch_add_explicit(&(figure), value, memory_order_relaxed)
#define SUB(figure, value) atomic_fetch_sub_explicit(&(figure), value, memory_order_relaxed)

enum {
    GRAIN = 16,
    DIRTY_BYTES = 4096, /* This much of each block starts as junk, as recycled memory would. */
};

struct prefix {
    _Alignas(GRAIN) size_t size;
    size_t capacity;
};

static _Atomic size_t live_size, live_capacity, live_allocations, peak_capacity;
static _Atomic uint64_t requests, failures;
static _Atomic uint64_t fail_first, fail_end; /* Requests numbered [first, end) fail. */

static void raise_peak(size_t capacity)
{
    size_t peak = LOAD(peak_capacity);
    while (peak < capacity &&
           !atomic_compare_exchange_weak_explicit(&peak_capacity, &peak, capacity,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
}

static void *allocate(void *context, size_t size, size_t *capacity)
{
    (void)context;
    uint64_t request = ADD(requests, 1);
    if ((request >= LOAD(fail_first) && request < LOAD(fail_end)) || size > SIZE_MAX / 2) {
        ADD(failures, 1);
        return NULL;
    }
    /* Always more than `size`, so that a figure that confuses the two is wrong. */
    size_t reserved = (size / GRAIN + 1) * GRAIN;
    struct prefix *prefix = malloc(sizeof *prefix + reserved);
    if (!prefix)
        return NULL;
    *prefix = (struct prefix){size, reserved};
    memset(prefix + 1, 0xa5, reserved < DIRTY_BYTES ? reserved : DIRTY_BYTES);
    ADD(live_size, size);
    ADD(live_allocations, 1);
    raise_peak(ADD(live_capacity, reserved) + reserved);
    *capacity = reserved;
    return prefix + 1;
}

static void deallocate(void *context, void *memory)
{
    (void)context;
    struct prefix *prefix = (struct prefix *)memory - 1;
    SUB(live_size, prefix->size);
    SUB(live_capacity, prefix->capacity);
    SUB(live_allocations, 1);
    free(prefix);
}

void counter_install(void)
{
    counter_stop_failing();
    STORE(live_size, 0);
    STORE(live_capacity, 0);
    STORE(live_allocations, 0);
    STORE(peak_capacity, 0);
    STORE(requests, 0);
    STORE(failures, 0);
    seam.allocate = allocate;
    seam.deallocate = deallocate;
}

void counter_remove(void)
{
    seam.allocate = NULL;
    seam.deallocate = NULL;
}

keel_footprint counter_live(void)
{
    return (keel_footprint){LOAD(live_size), LOAD(live_capacity), LOAD(live_allocations)};
}

size_t counter_peak(void)
{
    return LOAD(peak_capacity);
}

void counter_reset_peak(void)
{
    STORE(peak_capacity, LOAD(live_capacity));
}

uint64_t counter_requests(void)
{
    return LOAD(requests);
}

uint64_t counter_failures(void)
{
    return LOAD(failures);
}

void counter_fail_once(uint64_t skip)
{
    uint64_t first = LOAD(requests) + skip;
    STORE(fail_first, first);
    STORE(fail_end, first + 1);
}

void counter_fail_from(uint64_t skip)
{
    STORE(fail_first, LOAD(requests) + skip);
    STORE(fail_end, UINT64_MAX);
}

void counter_stop_failing(void)
{
    STORE(fail_end, 0);
}
