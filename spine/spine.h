/* A spine, assembled from parts that each have an owner below this file.
 *
 * The struct is the account of all the spine's blocks, so it lasts until the last of them is freed,
 * and with it the shape that they point to. A spine starts no thread and opens no file: it has an
 * owner to tell of events, and may have a sink to spill to. */
#ifndef KEEL_SPINE_SPINE_H
#define KEEL_SPINE_SPINE_H

#include "spine/state/state.h"

#include <keel/event.h>

/* What a runtime hands its spines. It lives as long as their arena. */
struct spine_owner {
    /* Gets every event, and fills in `struct_size`. Called outside read sections. */
    void (*notify)(struct spine_owner *owner, keel_event *event);
    /* Called for each change that the host makes, and says whether it `brings_rows`. Call it in the
     * edit, so that the owner finds the work even if this thread then stops. */
    void (*note_activity)(struct spine_owner *owner, keel_spine *spine, bool brings_rows);
    /* Called by a thread that is about to merge, and leaves `tasks` that others could take. */
    void (*offer_work)(struct spine_owner *owner, size_t tasks);
    /* Called when the last block of a closed spine is freed. */
    void (*release)(struct spine_owner *owner);
    struct sink *sink; /* NULL without a store. */
    const struct kernels *kernels;
    unsigned workers;
};

/* See keel_spine_stats. */
struct insert_counters {
    _Atomic uint64_t batches;
    _Atomic uint64_t updates;
    _Atomic uint64_t raw_bytes;
    _Atomic uint64_t diff_wraps; /* In batchers. */
};

/* The peaks that neither the account nor the state can see for itself. */
struct usage_peaks {
    struct tally pinned;
    struct tally overhead;
};

struct keel_spine {
    struct account account;
    struct state state;
    _Atomic(struct failure *) failure;
    struct shape shape;
    struct spine_owner *owner;
    _Atomic(struct merge_counters *) merged; /* NULL until the first merge. */
    struct usage_peaks peaks;
    struct insert_counters inserted;
    struct traffic traffic;
};

/* Readers load the version and the shape. What inserts and merges write, the owner's own fields
 * after this struct included, is a line away on either side. */
_Static_assert(offsetof(keel_spine, state.version) >=
                   offsetof(keel_spine, account.in[BLOCK_RETIRED].peak) + CACHE_LINE - 8,
               "the ledger shares a line with the version");
_Static_assert(offsetof(keel_spine, inserted) >= offsetof(keel_spine, owner) + CACHE_LINE - 8,
               "counters share a line with the shape");

/* The spine that a snapshot was taken from, which may be closed. */
static inline keel_spine *snapshot_spine(const keel_snapshot *snapshot)
{
    return CONTAINER_OF(snapshot->shape, keel_spine, shape);
}

static inline struct payer spine_payer(keel_spine *spine, enum block_state state)
{
    return (struct payer){&spine->account, state};
}

/* All zero if the spine has never merged. */
const struct merge_counters *spine_merged(const keel_spine *spine);

/* The counters that a new merger adds to, or NULL with a message. */
struct merge_counters *spine_merge_counters(keel_spine *spine);

void spine_notify(keel_spine *spine, keel_event_kind kind, uint64_t id, uint64_t updates);

/* state_change(), and then KEEL_EVENT_WORK if that left any. */
keel_status spine_change(keel_spine *spine, edit_fn *edit, void *context);

#endif
