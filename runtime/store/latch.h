/* Counts the users of something that has to be closed. It starts with one, its owner; once the last
 * has left, nobody can enter again. */
#ifndef KEEL_RUNTIME_STORE_LATCH_H
#define KEEL_RUNTIME_STORE_LATCH_H

#include "alloc/util.h"

struct latch {
    _Atomic uint32_t users;
};

static inline bool latch_enter(struct latch *latch)
{
    /* Acquire: pairs with latch_leave(), so whoever is refused sees all that the users did. */
    uint32_t seen = atomic_load_explicit(&latch->users, memory_order_acquire);
    while (seen != 0)
        if (atomic_compare_exchange_weak_explicit(&latch->users, &seen, seen + 1,
                                                  memory_order_acquire, memory_order_acquire))
            return true;
    return false;
}

/* Returns whether this was the last user. */
static inline bool latch_leave(struct latch *latch)
{
    /* Acquire-release: pairs with itself, so the last to leave has seen every other's use. */
    return atomic_fetch_sub_explicit(&latch->users, 1, memory_order_acq_rel) == 1;
}

static inline bool latch_is_shut(const struct latch *latch)
{
    /* Acquire: as in latch_enter(). */
    return atomic_load_explicit(&latch->users, memory_order_acquire) == 0;
}

#endif
