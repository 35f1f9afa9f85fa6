/* Counters of size, capacity and allocations, with their peaks. */
#ifndef KEEL_ALLOC_LEDGER_H
#define KEEL_ALLOC_LEDGER_H

#include "alloc/util.h"

#include <keel/memory.h>

/* A footprint that threads share. Its figures are read one by one. */
struct tally {
    _Atomic size_t size;
    _Atomic size_t capacity;
    _Atomic size_t allocations;
};

struct ledger {
    struct tally now;
    struct tally peak;
};

static inline void footprint_add(keel_footprint *total, keel_footprint part)
{
    total->size += part.size;
    total->capacity += part.capacity;
    total->allocations += part.allocations;
}

/* Stops at zero, for parts that were read at different instants. */
static inline void footprint_subtract(keel_footprint *total, keel_footprint part)
{
    total->size -= min_size(total->size, part.size);
    total->capacity -= min_size(total->capacity, part.capacity);
    total->allocations -= min_size(total->allocations, part.allocations);
}

static inline keel_footprint tally_read(const struct tally *tally)
{
    return (keel_footprint){RELAXED_LOAD(&tally->size), RELAXED_LOAD(&tally->capacity),
                            RELAXED_LOAD(&tally->allocations)};
}

/* Returns the new total. */
static inline keel_footprint tally_add(struct tally *tally, keel_footprint part)
{
    return (keel_footprint){RELAXED_ADD(&tally->size, part.size) + part.size,
                            RELAXED_ADD(&tally->capacity, part.capacity) + part.capacity,
                            RELAXED_ADD(&tally->allocations, part.allocations) + part.allocations};
}

static inline void tally_raise(struct tally *peak, keel_footprint now)
{
    peak_raise(&peak->size, now.size);
    peak_raise(&peak->capacity, now.capacity);
    peak_raise(&peak->allocations, now.allocations);
}

static inline void ledger_add(struct ledger *ledger, keel_footprint part)
{
    tally_raise(&ledger->peak, tally_add(&ledger->now, part));
}

/* Returns whether no allocation is left. The count of allocations may double as a reference count,
 * so the tally may be gone once this returns false. */
static inline bool tally_subtract(struct tally *tally, keel_footprint part)
{
    RELAXED_SUB(&tally->size, part.size);
    RELAXED_SUB(&tally->capacity, part.capacity);
    /* Acquire-release: pairs with itself, so whoever frees the owner has seen every other use. */
    return atomic_fetch_sub_explicit(&tally->allocations, part.allocations, memory_order_acq_rel) ==
           part.allocations;
}

#endif
