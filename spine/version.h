/* A spine at one instant, and the one way to change it.
 *
 * A change edits a draft of the current version and installs the result with one compare-and-swap,
 * all inside a read section, so the old address cannot have been reused. Only the *current* version
 * owns references to its list, holds and mergers: the winner of a swap drops those that it left
 * out, after retiring the old version. A reader that finds a count of zero has an old version, and
 * loads the pointer again. */
#ifndef KEEL_SPINE_VERSION_H
#define KEEL_SPINE_VERSION_H

#include "alloc/rcu.h"
#include "spine/holds.h"
#include "spine/list.h"

enum {
    MAX_MERGERS = 16,
    MAX_INPUTS = 64
};

/* Adjacent batches, by position in the list. */
struct span {
    size_t first;
    size_t count;
};

struct merging {
    struct merger *merger;
    struct span inputs;
};

struct version {
    struct block block;
    keel_snapshot *list;
    struct holds *holds;
    size_t backlog;   /* The leading batches that are not behind a hold. */
    struct span owed; /* The merge to begin next, if its count is not 0. */
    size_t merger_count;
    struct merging mergers[];
};

/* Reads as the old version did, until it is edited with the calls below. */
struct draft {
    keel_snapshot *list;
    struct holds *holds;
    size_t backlog;
    size_t merger_count;
    struct merging mergers[MAX_MERGERS];
    const struct version *old;
    struct succession *succession;
    struct merger *ended;
    bool changed;
    bool stale;
};

/* Runs inside a read section, once for each attempt. */
typedef keel_status edit_fn(struct draft *draft, void *context);

/* Applies `edit` atomically; if it edits nothing, nothing is installed. KEEL_E_CLOSED once the
 * spine is freed. */
keel_status version_change(keel_spine *spine, edit_fn *edit, void *context);

/* Takes a reference to a header of the old version. If this fails, return KEEL_OK: the edit will be
 * run again. */
bool draft_pin(struct draft *draft, struct block *header);

/* Once for each draft. draft_set_holds() takes over the reference, and fails on NULL. */
keel_status draft_splice(struct draft *draft, struct span replaced, keel_batch *batch);
keel_status draft_set_holds(struct draft *draft, struct holds *holds);

/* The version's reference to a merger that begins must already be counted. */
void draft_begin_merger(struct draft *draft, struct merger *merger, struct span inputs);

/* Returns where its inputs are; none, if it has already ended. */
struct span draft_end_merger(struct draft *draft, struct merger *merger);

/* Whether a merger has any of these batches. */
bool mergers_use(const struct merging *mergers, size_t count, struct span batches);

/* Installs a spine's first version, or drops its last. version_start() takes over both references,
 * and fails if either is NULL. */
keel_status version_start(keel_spine *spine, keel_snapshot *list, struct holds *holds);
void version_stop(keel_spine *spine);

/* Enters a read section and returns the current version, or NULL if the spine is freed. */
static inline const struct version *version_enter(keel_spine *spine)
{
    rcu_enter();
    /* Acquire: pairs with the release in install(), so all that the version points to is whole. */
    return atomic_load_explicit(&spine->version, memory_order_acquire);
}

static inline void version_leave(keel_spine *spine)
{
    rcu_leave(&spine->account);
}

static inline keel_status version_gone(void)
{
    return FAIL(KEEL_E_CLOSED, "the spine is closed");
}

#endif
