/* Turning a query on a snapshot or a batch into the sources of a weave. */
#ifndef KEEL_SPINE_READ_QUERY_H
#define KEEL_SPINE_READ_QUERY_H

#include "spine/list.h"
#include "spine/merge/weave.h"

/* One of the two. */
struct subject {
    keel_snapshot *snapshot;
    keel_batch *batch;
};

struct reading {
    const struct shape *shape;
    struct selection selection;
    struct frontier since; /* Sums are exact at times beyond this. */
    struct source *sources;
    size_t count;
    bool narrows_keys;
};

/* `query` may be NULL. The reading borrows from the subject and `pile`, and must not move. */
keel_status reading_init(struct reading *reading, struct pile *pile, struct subject subject,
                         const keel_query *query);

/* Fails with KEEL_E_COMPACTED unless `time` is beyond `since`. */
keel_status reading_check_time(const struct reading *reading, const keel_time *time);

static inline keel_spine *subject_spine(struct subject subject)
{
    return spine_of(subject.snapshot ? &subject.snapshot->block : &subject.batch->block);
}

static inline uint64_t subject_rows(struct subject subject)
{
    return subject.snapshot ? subject.snapshot->totals.rows : subject.batch->totals.rows;
}

#endif
