#include "alloc/ledger.h"

/* What a lost race has already carried stays carried, and is taken out of `change`. */
uint32_t meter_carry(struct meter *meter, keel_footprint change)
{
    for (uint64_t seen = RELAXED_LOAD(&meter->word);;) {
        keel_footprint sum = word_unpack(seen);
        footprint_add(&sum, change);
        RELAXED_ADD(&meter->size, sum.size);
        RELAXED_ADD(&meter->capacity, sum.capacity);
        change.size -= sum.size;
        change.capacity -= sum.capacity;
        if (meter_swap(meter, &seen, sum.allocations << 32))
            return (uint32_t)sum.allocations;
    }
}
