/* The claims on a spine, and the frontiers that they add up to. Immutable; an RCU header. */
#ifndef KEEL_SPINE_STATE_HOLDS_H
#define KEEL_SPINE_STATE_HOLDS_H

#include "alloc/block.h"
#include "spine/data/frontier.h"

#include <keel/spine.h>

struct keel_hold {
    struct block block;
    keel_spine *spine;   /* Lives as long as the account of `block`. */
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
     * the greater rank has the greater `since`. */
    uint64_t since_rank;
    size_t count;
    struct claim claims[];
};

/* Returns a set with no claims, or NULL with a message. */
struct holds *holds_new(struct account *account, struct frontier logical, uint64_t since_rank);

/* The set in which `changed` replaces its hold's claim in `old`, or is added if `is_new`. */
struct holds *holds_after(const struct holds *old, const struct claim *changed, bool is_new);

void holds_release(struct holds *holds);
void hold_release(keel_hold *hold);

/* The footprint of the set and its holds. */
keel_footprint holds_footprint(const struct holds *holds);

#endif
