/* Times and frontiers, straight from their definitions. None of this calls Keel's own. */
#ifndef KEEL_TESTS_ANTICHAIN_H
#define KEEL_TESTS_ANTICHAIN_H

#include <keel/data.h>

#define ANTICHAIN_MAX 16

struct antichain {
    size_t count;
    keel_time at[ANTICHAIN_MAX];
};

/* The product order, and the lexicographic order in which rows are sorted. */
bool time_le(keel_time left, keel_time right);
int time_compare(keel_time left, keel_time right);
keel_time time_join(keel_time left, keel_time right);

/* The meet of the joins of `time` with each element; `time` itself if there is none. */
keel_time time_advance(keel_time time, const struct antichain *since);

bool antichain_beyond(const struct antichain *frontier, keel_time time);

/* Whether every time beyond `later` is beyond `earlier`. */
bool antichain_at_most(const struct antichain *earlier, const struct antichain *later);
bool antichain_equal(const struct antichain *left, const struct antichain *right);

/* Adds `time` unless it is dominated, and drops what it dominates. There must be room. */
void antichain_add(struct antichain *frontier, keel_time time);

/* Conversions. An antichain copies its frontier; a frontier borrows from its antichain. */
struct antichain antichain_from(keel_frontier frontier);
keel_frontier antichain_lend(const struct antichain *frontier);

#endif
