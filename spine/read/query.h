/* Turning a query on a snapshot or a batch into the sources of a merge stream. */
#ifndef KEEL_SPINE_READ_QUERY_H
#define KEEL_SPINE_READ_QUERY_H

#include "spine/state/list.h"
#include "spine/stream/merge_stream.h"

/* What is read: a snapshot, or else a batch. */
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
    uint64_t rows;           /* In the whole subject. */
    struct traffic *traffic; /* NULL for a batch. */
    struct position *starts; /* Of each source's range; NULL if all are whole runs. */
    uint8_t start;           /* A KEEL_START_*. */
    bool narrows_keys;
    bool in_files; /* Some of the subject is. */
    bool selects;  /* Some rows may be left out for their times. */
};

/* `query` may be NULL. The reading borrows from the subject and `scratch`, and must not move. */
keel_status reading_init(struct reading *reading, struct scratch *scratch, struct subject subject,
                         const keel_query *query);

/* Fails with KEEL_E_COMPACTED unless `time` is beyond `since`. */
keel_status reading_check_time(const struct reading *reading, const keel_time *time);

static inline struct position reading_start(const struct reading *reading, size_t source)
{
    return reading->starts ? reading->starts[source] : (struct position){0, 0};
}

static inline const struct shape *subject_shape(struct subject subject)
{
    return subject.snapshot ? subject.snapshot->shape : subject.batch->shape;
}

/* Who pays for a reader's scratch space. */
static inline struct payer subject_payer(struct subject subject)
{
    const struct block *block = subject.snapshot ? &subject.snapshot->block : &subject.batch->block;
    return (struct payer){block->account, BLOCK_SETTLED};
}

#endif
