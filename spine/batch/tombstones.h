/* Range tombstones: keys that the host has forgotten, and that batches may still store. A set of
 * them is immutable, and an RCU header.
 *
 * A tombstone hides its keys in the batches that end at or before its `upper`, which are those that
 * the spine had when it was made. Every merge leaves hidden rows out of its whole result, so a
 * batch that ends later has only rows that came later. The key bound is a tombstone whose `upper`
 * is the empty frontier, and so hides rows in every batch. */
#ifndef KEEL_SPINE_BATCH_TOMBSTONES_H
#define KEEL_SPINE_BATCH_TOMBSTONES_H

#include "spine/batch/run.h"
#include "spine/data/frontier.h"

enum {
    MAX_DROPPED_RANGES = 64,
    MAX_TOMBSTONES = MAX_DROPPED_RANGES + 1,
    MAX_VISIBLE_RANGES = MAX_TOMBSTONES + 1,
};

struct tombstone {
    keel_datum from;
    keel_datum before;
    struct frontier upper;
    uint64_t serial; /* Counts a spine's calls that forget. */
    bool endless;    /* `before` is not used. */
    bool is_bound;
};

struct tombstones {
    struct block block;
    uint64_t serial; /* The greatest. */
    size_t count;
    struct tombstone items[]; /* The bound first, and then in order of `from`. */
};

/* Makes the set of `old`, which may be NULL, with `added`. A bound replaces the last. */
keel_status tombstones_with(struct tombstones **set, struct account *account,
                            const struct shape *shape, const struct tombstones *old,
                            const struct tombstone *added);

/* Makes the set without the dropped ranges up to `serial`, which is NULL if it is empty. */
keel_status tombstones_after(struct tombstones **set, const struct tombstones *old,
                             uint64_t serial);

struct tombstones *tombstones_retain(struct tombstones *set);
void tombstones_release(struct tombstones *set);

/* These three also take NULL, as the empty set. */
const struct tombstone *tombstones_bound(const struct tombstones *set);
size_t tombstones_dropped_ranges(const struct tombstones *set);

/* The rows of `run` that are not hidden, in a batch that ends at `upper`. There are at most one
 * more ranges than tombstones. Reads only the chunks in which a tombstone begins or ends. */
keel_status tombstones_visible(struct run_range *ranges, size_t *count,
                               const struct tombstones *set, const struct shape *shape,
                               const struct run *run, struct frontier upper);

static inline size_t tombstones_count(const struct tombstones *set)
{
    return set ? set->count : 0;
}

static inline keel_datum least_key(const struct shape *shape)
{
    return shape_is_bytes(shape, FIELD_KEY) ? datum_bytes("", 0) : datum_int(0);
}

#endif
