/* What all of a runtime's threads would write for every block, split so that they do not share it.
 *
 * Each thread has a stripe, which it shares only once there are more threads than stripes. The
 * runtime's bytes are the wide tallies plus what has gathered in every stripe. */
#ifndef KEEL_ALLOC_STRIPES_H
#define KEEL_ALLOC_STRIPES_H

#include "alloc/ck_wrappers.h"
#include "alloc/ledger.h"

enum {
    STRIPES = 128
};

enum pool {
    POOL_LIVE,
    POOL_RETIRED,
    POOLS
};

struct stripe {
    _Atomic uint64_t gathered[POOLS];
    /* See rcu.c. */
    struct stack retire_list;
    _Atomic size_t retiring;
    _Atomic(struct stack_entry *) ripe;
    char apart[CACHE_LINE];
};

struct stripes {
    char apart[CACHE_LINE];
    struct stripe of[STRIPES];
    struct tally wide[POOLS];
    struct tally peak;
};

/* The calling thread's stripe. */
struct stripe *stripes_own(struct stripes *stripes);

/* The leading stripes that any thread has been given. */
size_t stripes_in_use(void);

void stripes_carry(struct stripes *stripes, struct stripe *own, enum pool pool,
                   keel_footprint change);

/* `sign` is 1 or -1. */
SPECIALISED void stripes_change(struct stripes *stripes, struct stripe *own, enum pool pool,
                                int sign, keel_footprint part)
{
    uint64_t seen = RELAXED_LOAD(&own->gathered[pool]);
    uint64_t word = seen + (uint64_t)sign * word_of(part);
    if (!word_took(word, part) ||
        !atomic_compare_exchange_strong_explicit(&own->gathered[pool], &seen, word,
                                                 memory_order_relaxed, memory_order_relaxed))
        stripes_carry(stripes, own, pool, sign < 0 ? footprint_negated(part) : part);
}

keel_footprint stripes_read(const struct stripes *stripes, enum pool pool);

/* The peak of live and retired bytes together. It is taken now and whenever a rise is carried, so
 * it may have missed up to twice GATHERED_BYTES for each stripe and pool. */
keel_footprint stripes_peak(struct stripes *stripes);

#endif
