/* The pointer to a spine's current version, and the one way to change it.
 *
 * A change edits a draft of the current version and installs the result with one compare-and-swap,
 * all inside a read section, so the old address cannot have been reused. Only the *current* version
 * owns references to its list, holds and mergers: the winner of a swap drops those that it left
 * out, after retiring the old version. A reader that finds a count of zero has an old version, and
 * loads the pointer again. */
#ifndef KEEL_SPINE_STATE_STATE_H
#define KEEL_SPINE_STATE_STATE_H

#include "alloc/rcu.h"
#include "spine/state/policy.h"

struct state {
    _Atomic uint64_t version_retries; /* See keel_spine_stats. */
    _Atomic uint64_t reference_retries;
    struct tally peak_batches;
    _Atomic(struct version *) version; /* NULL once the spine is freed. */
    struct account *account;
    struct policy policy;
};

/* Reads as the old version did, until it is edited with the calls below. */
struct draft {
    keel_snapshot *list;
    struct holds *holds;
    size_t backlog;
    struct merge_budget budget; /* Whoever edits one of these two sets `changed`. */
    struct sweep sweep;
    size_t merger_count;
    struct merging mergers[MAX_MERGERS];
    const struct version *old;
    struct list_replacement *replacement;
    struct merger *ended;
    bool changed;
    bool stale;
};

/* Runs inside a read section, once for each attempt. */
typedef keel_status edit_fn(struct draft *draft, void *context);

/* Applies `edit` atomically; if it edits nothing, nothing is installed. KEEL_E_CLOSED once the
 * spine is freed. Sets `*has_work` if it installed a version that has. */
keel_status state_change(bool *has_work, struct state *state, edit_fn *edit, void *context);

/* Takes a reference to a header of the old version. If this fails, return KEEL_OK: the edit will be
 * run again. */
bool draft_pin(struct draft *draft, struct block *header);

/* Each draft may change its list once, with one of these. draft_swap() is for the result of a
 * merger that has ended, and `tombstones` may be NULL. Each takes its own reference. */
keel_status draft_splice(struct draft *draft, struct batch_range replaced, keel_batch *batch);
keel_status draft_swap(struct draft *draft, struct batch_range inputs, const struct merger *merger,
                       keel_batch *result);
keel_status draft_set_tombstones(struct draft *draft, struct tombstones *tombstones);

/* Once for each draft. Takes over the reference, and fails on NULL. */
keel_status draft_set_holds(struct draft *draft, struct holds *holds);

/* The version's reference to a merger that begins must already be counted. */
void draft_begin_merger(struct draft *draft, struct merger *merger, struct batch_range inputs);

/* Returns where its inputs are; none, if it has already ended. */
struct batch_range draft_end_merger(struct draft *draft, struct merger *merger);

/* Sets `*list` to a new reference to the current list, unless that is `known`. */
keel_status state_take_list(keel_snapshot **list, struct state *state, const keel_snapshot *known);

/* Installs a spine's first version, or drops its last. state_start() takes over both references,
 * and fails if either is NULL. */
keel_status state_start(struct state *state, keel_snapshot *list, struct holds *holds);
void state_stop(struct state *state);

/* Enters a read section and returns the current version, or NULL if the spine is freed. */
static inline const struct version *state_enter(struct state *state)
{
    rcu_enter();
    /* Acquire: pairs with the release in install(), so all that the version points to is whole. */
    return atomic_load_explicit(&state->version, memory_order_acquire);
}

static inline void state_leave(struct state *state)
{
    rcu_leave(state->account);
}

static inline keel_status state_gone(void)
{
    return FAIL(KEEL_E_CLOSED, "the spine is closed");
}

#endif
