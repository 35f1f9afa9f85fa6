/* The claims on a spine, and the frontiers that they add up to. Immutable; an RCU header. */
#ifndef KEEL_SPINE_HOLDS_H
#define KEEL_SPINE_HOLDS_H

#include "spine/spine.h"

struct keel_hold {
    struct block block;
    _Atomic bool closed; /* Its claim is left out of the next change. */
    char name[];
};

struct claim {
    keel_hold *hold;
    struct frontier logical;
    struct frontier physical;
};

struct holds {
    struct block block;
    /* The meet of the claims. Each only advances, and stays put when nothing claims it. */
    struct frontier logical;
    struct frontier physical;
    /* Counts the moves of `logical`. A merged batch records it, so that of two batches the one with
     * the greater horizon has the greater `since`. */
    uint64_t horizon;
    size_t count;
    struct claim claims[];
};

/* Returns a set with no claims, or NULL with a message. */
struct holds *holds_new(keel_spine *spine, struct frontier logical, uint64_t horizon);
void holds_release(struct holds *holds);

/* The set and its holds. */
keel_footprint holds_footprint(const struct holds *holds);

#endif
