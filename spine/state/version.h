/* A spine at one instant: its batches, holds and running merges. Immutable; an RCU root. */
#ifndef KEEL_SPINE_STATE_VERSION_H
#define KEEL_SPINE_STATE_VERSION_H

#include "spine/merge/merger.h"
#include "spine/state/holds.h"
#include "spine/state/list.h"

enum {
    MAX_MERGERS = 16,
    MAX_INPUTS = 64
};

struct merging {
    struct merger *merger;
    struct batch_range inputs;
};

struct version {
    struct block block;
    keel_snapshot *list;
    struct holds *holds;
    size_t backlog;          /* The leading batches that are not behind a hold. */
    struct batch_range owed; /* The merge to begin next, if its count is not 0. */
    uint32_t read_ratio;     /* See traffic.h; as it was when the list last changed. */
    uint32_t merger_count;
    struct merging mergers[];
};

/* Whether a merger has any of these batches. */
bool mergers_use(const struct merging *mergers, size_t count, struct batch_range batches);

/* Whether a merge could be started or advanced at once, with no thread's work repeated. */
bool version_has_work(const struct version *version);

#endif
