#include "runtime/sched/rate_limit.h"

/* Time not used counts for this long, so oversleeping costs nothing. */
enum {
    BURST_NS = 10 * 1000 * 1000
};

void rate_limit_set(struct rate_limit *limit, uint64_t bytes_per_second)
{
    RELAXED_STORE(&limit->bytes_per_second, bytes_per_second);
    RELAXED_STORE(&limit->free_at_ns, 0);
}

void rate_limit_charge(struct rate_limit *limit, uint64_t bytes)
{
    uint64_t rate = RELAXED_LOAD(&limit->bytes_per_second);
    if (rate == 0 || bytes == 0)
        return;
    uint64_t cost_ns = (uint64_t)((double)bytes * 1e9 / (double)rate);
    uint64_t earliest_ns = clock_ns() - BURST_NS;
    uint64_t seen = RELAXED_LOAD(&limit->free_at_ns);
    while (!atomic_compare_exchange_weak_explicit(&limit->free_at_ns, &seen,
                                                  max_u64(seen, earliest_ns) + cost_ns,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    /* A charge at a rate that has just been replaced must not outlast it. */
    if (RELAXED_LOAD(&limit->bytes_per_second) != rate)
        RELAXED_STORE(&limit->free_at_ns, 0);
}

uint64_t rate_limit_due_ns(const struct rate_limit *limit)
{
    uint64_t due_ns =
        RELAXED_LOAD(&limit->bytes_per_second) != 0 ? RELAXED_LOAD(&limit->free_at_ns) : 0;
    return due_ns != 0 && due_ns > clock_ns() ? due_ns : 0;
}
