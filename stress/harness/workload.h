/* A sequence of updates that any thread can write and check, with no shared state and no
 * allocation.
 *
 * Round `r` adds some rows at time `r`, and retracts those of round `r - window`. Its rows are a
 * pure function of the seed and `r`, so a snapshot's frontiers say exactly what it must hold.
 *
 * A read is checked to be strictly ordered and free of zeros, and to have the same sum of
 * hash(key, val, time) * diff as that prefix. The sum is linear, so nothing needs sorting.
 *
 * A workload that `forgets` may have its key bound raised, which a snapshot reports. Its rounds
 * also add *droppable* rows, in a range of their own and with the round as their value. Nothing
 * retracts those, and their range is dropped whole. So a read must have those of every round from
 * some one on, and the least value that it shows says which. */
#ifndef KEEL_STRESS_WORKLOAD_H
#define KEEL_STRESS_WORKLOAD_H

#include "stress/harness/suite.h"

struct workload {
    uint64_t seed;
    uint64_t window;
    uint64_t rows;  /* The most that a round adds. */
    bool steady;    /* Every round adds `rows`, with uniform keys. Otherwise rounds vary. */
    bool byte_keys; /* Keys are strings of several lengths, and not integers. */
    bool forgets;
};

/* A read must have no droppable row from before round `least`, and all from `most` on. */
struct dropped_rounds {
    uint64_t least, most;
};

struct workload workload_draw(struct rng *rng, uint64_t window, uint64_t rows);

/* Options for a spine of this workload, with the checks and encodings that its seed picks. */
keel_spine_options workload_options(const struct workload *workload, const char *name);

/* Opens a batcher that holds the updates of `round`, and starts there. */
keel_status workload_batcher(keel_batcher **batcher, const struct workload *workload,
                             keel_spine *spine, uint64_t round);

/* Forms the batch of `round`, from the parts of `writers` batchers. */
keel_status workload_batch(keel_batch **batch, const struct workload *workload, keel_spine *spine,
                           uint64_t round, unsigned writers);

/* A key bound that moves up with `upper`. It lies among the keys of live rounds, or past them. */
uint64_t workload_bound_at(const struct workload *workload, uint64_t upper);

/* Each forgets, and unless it `sweeps` leaves the sweep to later work. A drop takes the droppable
 * rows of the rounds that are inserted so far. */
keel_status workload_raise_bound(const struct workload *workload, keel_spine *spine, uint64_t key,
                                 bool sweeps);
keel_status workload_drop(const struct workload *workload, keel_spine *spine, bool sweeps);
uint64_t workload_bound_of(const struct workload *workload, const keel_snapshot *snapshot);

/* Each check reads rows, and fails the suite if they are wrong. A read that Keel refuses is
 * returned. `query` may be NULL, and may set `through` or `as_of`. */
keel_status workload_check(const struct workload *workload, keel_snapshot *snapshot,
                           const keel_query *query);
keel_status workload_check_drops(const struct workload *workload, keel_snapshot *snapshot,
                                 struct dropped_rounds dropped);

/* For a batch that has forgotten nothing, and for one of a snapshot's. */
keel_status workload_check_batch(const struct workload *workload, keel_batch *batch);
keel_status workload_check_batch_of(const struct workload *workload, keel_snapshot *snapshot,
                                    size_t index);

/* These read keys of recent rounds: one by a lookup or an exact seek, or many by a join with a
 * column or a batch. Joins search for enough keys to give the spine hash tables. */
keel_status workload_check_lookup(const struct workload *workload, keel_snapshot *snapshot,
                                  struct rng *rng);
keel_status workload_check_join(const struct workload *workload, keel_spine *spine,
                                keel_snapshot *snapshot, struct rng *rng);

/* For a merger's view, of which only the order and the count are known. */
keel_status workload_check_view(const struct workload *workload, keel_batch *view);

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
