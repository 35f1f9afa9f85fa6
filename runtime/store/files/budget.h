/* A limit on how many of something a store holds at once: descriptors, or mappings. */
#ifndef KEEL_RUNTIME_STORE_FILES_BUDGET_H
#define KEEL_RUNTIME_STORE_FILES_BUDGET_H

#include "alloc/util.h"

/* Relaxed throughout, since the count guards no memory. */
struct budget {
    _Atomic size_t limit;
    _Atomic size_t used;
};

/* Takes one, unless that would leave fewer than `headroom` for others. */
static inline bool budget_take(struct budget *budget, size_t headroom)
{
    size_t used = RELAXED_LOAD(&budget->used);
    while (used + headroom < RELAXED_LOAD(&budget->limit))
        if (atomic_compare_exchange_weak_explicit(&budget->used, &used, used + 1,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

static inline void budget_overdraw(struct budget *budget)
{
    RELAXED_ADD(&budget->used, 1);
}

static inline void budget_return(struct budget *budget, size_t count)
{
    RELAXED_SUB(&budget->used, count);
}

#endif
