/* Counts the users of something that has to be closed. The count starts at one, for the owner;
 * once the last user has left, nobody can enter again. */
#ifndef KEEL_RUNTIME_STORE_FILES_USE_COUNT_H
#define KEEL_RUNTIME_STORE_FILES_USE_COUNT_H

#include "alloc/util.h"

struct use_count {
    _Atomic uint32_t users;
};

static inline bool use_count_enter(struct use_count *count)
{
    /* Acquire: pairs with use_count_leave(), so whoever is refused sees all that the users did. */
    uint32_t seen = atomic_load_explicit(&count->users, memory_order_acquire);
    while (seen != 0)
        if (atomic_compare_exchange_weak_explicit(&count->users, &seen, seen + 1,
                                                  memory_order_acquire, memory_order_acquire))
            return true;
    return false;
}

/* Returns whether this was the last user. */
static inline bool use_count_leave(struct use_count *count)
{
    /* Acquire-release: pairs with itself, so the last to leave has seen every other's use. */
    return atomic_fetch_sub_explicit(&count->users, 1, memory_order_acq_rel) == 1;
}

static inline bool use_count_is_zero(const struct use_count *count)
{
    /* Acquire: as in use_count_enter(). */
    return atomic_load_explicit(&count->users, memory_order_acquire) == 0;
}

#endif
