/* Counters of size, capacity and allocations, with their peaks.
 *
 * An atomic add costs about as much as allocating a header does, so a count takes one and not
 * three: small changes gather in one word, and are carried to wide counters when it fills. A figure
 * read while another thread carries may be out by one word's worth, GATHERED_BYTES. */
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

/* A change that wraps: adding it takes `part` away. */
static inline keel_footprint footprint_negated(keel_footprint part)
{
    return (keel_footprint){0 - part.size, 0 - part.capacity, 0 - part.allocations};
}

/* For a sum of changes, some of which may have been missed. */
static inline keel_footprint footprint_at_least_zero(keel_footprint sum)
{
    return (keel_footprint){(ptrdiff_t)sum.size < 0 ? 0 : sum.size,
                            (ptrdiff_t)sum.capacity < 0 ? 0 : sum.capacity,
                            (ptrdiff_t)sum.allocations < 0 ? 0 : sum.allocations};
}

static inline keel_footprint tally_read(const struct tally *tally)
{
    return (keel_footprint){RELAXED_LOAD(&tally->size), RELAXED_LOAD(&tally->capacity),
                            RELAXED_LOAD(&tally->allocations)};
}

static inline void tally_add(struct tally *tally, keel_footprint part)
{
    RELAXED_ADD(&tally->size, part.size);
    RELAXED_ADD(&tally->capacity, part.capacity);
    RELAXED_ADD(&tally->allocations, part.allocations);
}

static inline void tally_raise(struct tally *peak, keel_footprint now)
{
    peak_raise(&peak->size, now.size);
    peak_raise(&peak->capacity, now.capacity);
    peak_raise(&peak->allocations, now.allocations);
}

/* A word of changes is allocations * 2^32 + size * 2^16 + capacity, so words add as integers. Each
 * term is signed, and the last two stay within GATHERED_BYTES of zero. */
enum {
    GATHERED_BYTES = 16384
};

#define WORD_BIAS (GATHERED_BYTES * UINT64_C(0x10001)) /* Makes those two terms positive. */

static inline uint64_t word_of(keel_footprint change)
{
    return (change.allocations << 32) + (change.size << 16) + change.capacity;
}

static inline keel_footprint word_unpack(uint64_t word)
{
    word += WORD_BIAS;
    return (keel_footprint){(size_t)(uint16_t)(word >> 16) - GATHERED_BYTES,
                            (size_t)(uint16_t)word - GATHERED_BYTES, (size_t)(int32_t)(word >> 32)};
}

/* Whether `word` is still valid once `part` has been added or subtracted. */
static inline bool word_took(uint64_t word, keel_footprint part)
{
    return (part.size | part.capacity) < GATHERED_BYTES &&
           ((word + WORD_BIAS) & 2 * WORD_BIAS) == 0;
}

/* A footprint whose count of allocations lies wholly in its word. So that count is always exact,
 * and may double as a reference count. */
struct meter {
    _Atomic uint64_t word;
    _Atomic size_t size;
    _Atomic size_t capacity;
};

/* A meter is at its highest just before it falls, so that is when its peak is raised. */
struct ledger {
    struct meter now;
    struct tally peak;
};

static inline keel_footprint meter_read(const struct meter *meter)
{
    /* Acquire: pairs with meter_swap(), so what was carried out of the word is seen. */
    keel_footprint total = word_unpack(atomic_load_explicit(&meter->word, memory_order_acquire));
    return footprint_at_least_zero((keel_footprint){total.size + RELAXED_LOAD(&meter->size),
                                                    total.capacity + RELAXED_LOAD(&meter->capacity),
                                                    (uint32_t)total.allocations});
}

static inline bool meter_swap(struct meter *meter, uint64_t *seen, uint64_t word)
{
    /* Acquire-release: pairs with itself, so whoever frees the meter's owner has seen every other
     * use. */
    return atomic_compare_exchange_strong_explicit(&meter->word, seen, word, memory_order_acq_rel,
                                                   memory_order_relaxed);
}

uint32_t meter_carry(struct meter *meter, keel_footprint change);

/* `sign` is 1 or -1. Returns the allocations that are then counted. The word is written last, so
 * the meter may be gone at once. */
SPECIALISED uint32_t meter_change(struct meter *meter, int sign, keel_footprint part)
{
    for (uint64_t seen = RELAXED_LOAD(&meter->word);;) {
        uint64_t word = seen + (uint64_t)sign * word_of(part);
        if (!word_took(word, part))
            return meter_carry(meter, sign < 0 ? footprint_negated(part) : part);
        if (meter_swap(meter, &seen, word))
            return (uint32_t)word_unpack(word).allocations;
    }
}

#endif
