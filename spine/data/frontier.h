/* Times under the product order, and antichains of them.
 *
 * Integers under the product order form a distributive lattice, so advancing a time to a frontier
 * (the meet of its joins with the elements) is its join with one time: the frontier's `floor`. Each
 * coordinate can therefore be advanced as a column, with a maximum. */
#ifndef KEEL_SPINE_DATA_FRONTIER_H
#define KEEL_SPINE_DATA_FRONTIER_H

#include <keel/data.h>

/* Borrows its elements. Unused coordinates are zero, so nothing here needs to know how many. */
struct frontier {
    const keel_time *times;
    size_t count;
};

struct description {
    struct frontier lower;
    struct frontier upper;
    struct frontier since;
};

/* Time zero, which every time is beyond. */
extern const struct frontier frontier_start;

static inline bool time_at_most(const keel_time *a, const keel_time *b)
{
    return a->at[0] <= b->at[0] && a->at[1] <= b->at[1] && a->at[2] <= b->at[2] &&
           a->at[3] <= b->at[3];
}

static inline bool time_beyond(const keel_time *time, struct frontier frontier)
{
    for (size_t i = 0; i < frontier.count; i++)
        if (time_at_most(&frontier.times[i], time))
            return true;
    return false;
}

bool wide_frontier_at_most(struct frontier a, struct frontier b);

/* Whether `b` is at or past `a`: every time beyond `b` is beyond `a`. */
static inline bool frontier_at_most(struct frontier a, struct frontier b)
{
    return a.count == 1 && b.count == 1 ? time_at_most(a.times, b.times)
                                        : wide_frontier_at_most(a, b);
}

bool frontier_equal(struct frontier a, struct frontier b);

static inline bool frontier_passes(struct frontier edge, struct frontier bound)
{
    return !frontier_at_most(edge, bound);
}

/* The least of each coordinate; zero for the empty frontier. */
keel_time frontier_floor(struct frontier frontier);

/* Whether a batch may store `time`, given the floor of its `since`. An advanced time may pass
 * `upper`: it is enough that some time which advances to it does not. */
static inline bool description_allows(const struct description *description, const keel_time *floor,
                                      keel_time time)
{
    if (!time_beyond(&time, description->lower))
        return false;
    for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++)
        if (time.at[d] <= floor->at[d])
            time.at[d] = 0;
    return !time_beyond(&time, description->upper);
}

/* Whether times that were advanced to `since` still tell which side of `cut` they came from. */
bool frontier_separates(struct frontier cut, struct frontier since);

/* Adds `time` to the sorted antichain `times[0..count)`, which has room for one more. Returns the
 * new count. */
size_t antichain_insert(keel_time *times, size_t count, const keel_time *time);

/* frontier_copy() writes a sorted antichain of up to frontier_bytes() at `*storage`, which is
 * aligned to 8, and moves that pointer on. */
size_t frontier_bytes(struct frontier frontier);
struct frontier frontier_copy(keel_time **storage, struct frontier frontier);
size_t description_bytes(const struct description *description);
struct description description_copy(keel_time *storage, const struct description *description);

/* Checks what the host passed as `what`. The result borrows from `*theirs`. */
keel_status time_import(const keel_time *time, unsigned dims, const char *what);
keel_status frontier_import(struct frontier *frontier, const keel_frontier *theirs, unsigned dims,
                            const char *what);
keel_description description_export(const struct description *description);
keel_frontier frontier_export(struct frontier frontier);

static inline bool frontier_is_set(const keel_frontier *theirs)
{
    return theirs->count != 0 || theirs->times;
}

/* For messages: `frontier_text(f, dims).text` lives to the end of the full expression. */
struct frontier_text {
    char text[200];
};
struct frontier_text frontier_text(struct frontier frontier, unsigned dims);
struct frontier_text time_text(const keel_time *time, unsigned dims);

#endif
