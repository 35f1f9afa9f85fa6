#include "runtime/sched/visitors.h"

#include "alloc/util.h"

enum {
    CLOSED = 1 << 15,
    FULL = CLOSED - 1
};

bool visitors_enter(struct visitors *visitors)
{
    for (;;) {
        uint16_t seen = RELAXED_LOAD(&visitors->word);
        if (seen & CLOSED)
            return false;
        if (seen != FULL &&
            atomic_compare_exchange_weak_explicit(&visitors->word, &seen, (uint16_t)(seen + 1),
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    }
}

void visitors_leave(struct visitors *visitors, struct eventcount *departures)
{
    /* Release: pairs with the acquire in visitors_close(). */
    if (atomic_fetch_sub_explicit(&visitors->word, 1, memory_order_release) == CLOSED + 1)
        eventcount_signal(departures);
}

void visitors_close(struct visitors *visitors, struct eventcount *departures)
{
    atomic_fetch_or_explicit(&visitors->word, CLOSED, memory_order_relaxed);
    for (;;) {
        uint32_t seen = eventcount_read(departures);
        /* Acquire: pairs with the release in visitors_leave(), so every visit is over. */
        if (atomic_load_explicit(&visitors->word, memory_order_acquire) == CLOSED)
            return;
        eventcount_wait(departures, seen, UINT64_MAX);
    }
}
