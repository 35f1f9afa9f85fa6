#include "alloc/stripes.h"

static _Atomic size_t threads;

size_t stripes_in_use(void)
{
    return min_size(RELAXED_LOAD(&threads), STRIPES);
}

struct stripe *stripes_own(struct stripes *stripes)
{
    static _Thread_local size_t own; /* Plus one. */
    if (own == 0)
        own = RELAXED_ADD(&threads, 1) % STRIPES + 1;
    return &stripes->of[own - 1];
}

void stripes_carry(struct stripes *stripes, struct stripe *own, enum pool pool,
                   keel_footprint change)
{
    keel_footprint sum =
        word_unpack(atomic_exchange_explicit(&own->gathered[pool], 0, memory_order_relaxed));
    footprint_add(&sum, change);
    tally_add(&stripes->wide[pool], sum);
    if ((ptrdiff_t)change.allocations > 0)
        stripes_peak(stripes);
}

keel_footprint stripes_read(const struct stripes *stripes, enum pool pool)
{
    keel_footprint total = tally_read(&stripes->wide[pool]);
    for (size_t i = 0, used = stripes_in_use(); i < used; i++)
        footprint_add(&total, word_unpack(RELAXED_LOAD(&stripes->of[i].gathered[pool])));
    return footprint_at_least_zero(total);
}

keel_footprint stripes_peak(struct stripes *stripes)
{
    keel_footprint total = stripes_read(stripes, POOL_LIVE);
    footprint_add(&total, stripes_read(stripes, POOL_RETIRED));
    tally_raise(&stripes->peak, total);
    return tally_read(&stripes->peak);
}
