/* Filling a new spine with ranges of keys from other spines' snapshots. */
#ifndef KEEL_SPINE_ORIGINS_H
#define KEEL_SPINE_ORIGINS_H

#include "spine/spine.h"

enum {
    MAX_ORIGINS = 2
};

struct origins {
    keel_snapshot *snapshots[MAX_ORIGINS]; /* With one upper frontier, and no key in common. */
    size_t count;
    const keel_datum *from; /* Each optional. */
    const keel_datum *before;
    keel_snapshot *filled; /* Set to a reference to what the spine was given. */
};

/* For a spine that no other thread has seen. It gets a batch for each interval between the
 * boundaries that the origins share. Their chunks stay charged to them. */
keel_status spine_fill_from(keel_spine *spine, struct origins *origins);

/* Charges a snapshot's chunks to its own spine. */
void snapshot_claim_chunks(const keel_snapshot *snapshot);

#endif
