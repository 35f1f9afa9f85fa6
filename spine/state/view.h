/* Some batches of a version as the policy sees them: a sequence of runs, oldest first. */
#ifndef KEEL_SPINE_STATE_VIEW_H
#define KEEL_SPINE_STATE_VIEW_H

#include "spine/state/version.h"

enum {
    VIEW_RUNS = 2 * MAX_INPUTS /* A longer backlog is worked through from its oldest end. */
};

struct view_run {
    const struct part *part; /* For an empty batch, one with no rows. */
    const keel_batch *batch;
    uint32_t index; /* Of the batch. */
    bool busy;
};

struct view {
    const struct version *version;
    const struct shape *shape;
    size_t count;
    size_t unseen; /* At least this many more. */
    struct view_run runs[VIEW_RUNS];
};

#define NO_PICK ((struct pick){.action = ACTION_NONE})

/* Views the oldest `batches`. */
void view_init(struct view *view, const struct version *version, size_t batches);

/* A merge of up to MAX_INPUTS of the runs, from `first`, and of the rest of their epochs if those
 * fit. Where order matters and that would take a part of one epoch together with another, it is a
 * merge of that epoch alone. */
struct pick view_pick(const struct view *view, size_t first, size_t count, enum charge charge);

#endif
