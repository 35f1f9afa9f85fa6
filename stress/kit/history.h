/* A history that any thread can write and check, with no shared state and no allocation.
 *
 * Round `r` adds some rows at time `r`, and retracts those of round `r - window`. Its rows are a
 * pure function of the seed and `r`, so a snapshot's frontiers say exactly what it must hold.
 *
 * A read is checked to be strictly ordered and free of zeros, and to have the same sum of
 * hash(key, val, time) * diff as that prefix. The sum is linear, so nothing needs sorting. */
#ifndef KEEL_STRESS_HISTORY_H
#define KEEL_STRESS_HISTORY_H

#include "stress/kit/suite.h"

struct history {
    uint64_t seed;
    uint64_t window;
    uint64_t rows;  /* The most that a round adds. */
    bool steady;    /* Every round adds that many, with uniform keys. Otherwise rounds vary. */
    bool byte_keys; /* Keys are strings of several lengths, and not integers. */
};

struct history history_draw(struct rng *rng, uint64_t window, uint64_t rows);

/* Options for a spine of this history, with the checks and encodings that its seed picks. */
keel_spine_options history_options(const struct history *history, const char *name);

/* Forms the batch of `round`, from the parts of `writers` batchers. */
keel_status history_batch(keel_batch **batch, const struct history *history, keel_spine *spine,
                          uint64_t round, unsigned writers);

/* Each reads, and fails the suite if what it gets is wrong. A read that Keel refuses is returned.
 * `query` may be NULL, and may set `through` or `as_of`. */
keel_status history_check(const struct history *history, keel_snapshot *snapshot,
                          const keel_query *query);
keel_status history_check_lookup(const struct history *history, keel_snapshot *snapshot,
                                 struct rng *rng);
keel_status history_check_batch(const struct history *history, keel_batch *batch);

/* For a merger's view, of which only the order and the count are known. */
keel_status history_check_view(const struct history *history, keel_batch *view);

static inline uint64_t upper_of(const keel_snapshot *snapshot)
{
    return keel_snapshot_description(snapshot).upper.first.at[0];
}

static inline uint64_t since_of(const keel_snapshot *snapshot)
{
    return keel_snapshot_description(snapshot).since.first.at[0];
}

static inline uint64_t minus_or_zero(uint64_t value, uint64_t amount)
{
    return value > amount ? value - amount : 0;
}

#endif
