/* A spine's cell: one atomic pointer to its version, and what never changes.
 *
 * The cell is the account of all the spine's blocks, so whatever outlives the spine can still find
 * its shape. A spine starts no thread and opens no file; it reaches upward through its `host`. */
#ifndef KEEL_SPINE_SPINE_H
#define KEEL_SPINE_SPINE_H

#include "spine/batch/batch.h"

#include <keel/event.h>
#include <keel/spine.h>

/* What a runtime hands its spines. It lives as long as their arena. */
struct spine_host {
    /* Gets every event, and fills in `struct_size`. Called outside read sections. */
    void (*notify)(struct spine_host *host, keel_event *event);
    /* An insert or a hold has changed the spine, so it is not quiet. */
    void (*stir)(struct spine_host *host, keel_spine *spine);
    /* The last trace of one of its spines is gone. */
    void (*release)(struct spine_host *host);
    struct sink *sink; /* NULL without a store. */
    const struct kernels *kernels;
};

struct spine_config {
    const char *name;
    keel_shape shape;
    size_t backlog_limit;
    bool strong_check;
    bool compact_encoding;
    void *context;
};

/* See keel_spine_stats. */
struct spine_counters {
    _Atomic uint64_t inserted_batches;
    _Atomic uint64_t inserted_updates;
    _Atomic uint64_t merges;
    _Atomic uint64_t merged_updates;
    _Atomic uint64_t merge_nanoseconds;
    _Atomic uint64_t chunks_moved;
    _Atomic uint64_t stalls;
    _Atomic uint64_t checks_passed;
    _Atomic uint64_t checks_skipped;
    _Atomic uint64_t checks_failed;
    _Atomic uint64_t diff_wraps;
    _Atomic uint64_t outputs_retained;
    _Atomic uint64_t outputs_spilled;
    _Atomic uint64_t version_retries;
    _Atomic uint64_t reference_retries;
    _Atomic uint64_t slices_helped;
    _Atomic uint64_t slices_discarded;
};

/* The runtime's part of the cell. */
struct spine_seat {
    _Atomic uint32_t visitors; /* Threads that found the spine through the runtime. */
    uint32_t slot;
    struct bell bell; /* Rings for keel_spine_wait(). */
    _Atomic uint8_t activity;
    _Atomic bool wants_room;
};

struct keel_spine {
    struct account account;
    struct spine_counters counters;
    struct tally peak_batches;
    struct tally peak_mergers;
    struct tally peak_pinned;
    struct tally peak_overhead;
    struct spine_seat seat;
    /* Readers poll from here on, so it is kept away from the counters above. */
    _Atomic(struct version *) version; /* NULL once the spine is freed. */
    _Atomic(struct failure *) failure;
    struct spine_host *host;
    struct shape shape;
    size_t backlog_limit;
    void *context;
    const char *name; /* "" if it has none. */
};

static inline keel_spine *spine_of(const struct block *block)
{
    return CONTAINER_OF(block->account, keel_spine, account);
}

static inline struct payer spine_payer(keel_spine *spine, enum block_state state)
{
    return (struct payer){&spine->account, state};
}

/* The host's `release` is owed from the moment this sets `*spine`, even if it then fails; in that
 * case, call spine_free(). */
keel_status spine_new(keel_spine **spine, struct arena *arena, struct spine_host *host,
                      const struct spine_config *config);

/* Gives a new spine, which no other thread has seen, the batches of a publication. They must chain
 * from time zero. Its logical frontier becomes their greatest `since`. Takes its own references. */
keel_status spine_restore(keel_spine *spine, keel_batch *const *batches, size_t count);

/* Drops every batch, merger and claim, and lets go of the cell. No thread may be merging. Unless
 * `opened`, the host's diff type is not released. */
void spine_free(keel_spine *spine, bool opened);

/* Appends `batch` and takes the caller's reference, or returns KEEL_E_WOULD_BLOCK at the backlog's
 * bound. */
keel_status spine_insert(keel_spine *spine, keel_batch *batch);

/* Whether the backlog is under its bound, whether it is in the last quarter of that, and whether
 * `time` is no longer beyond the upper frontier. */
bool spine_has_room(keel_spine *spine);
bool spine_is_pressed(keel_spine *spine);
bool spine_has_passed(keel_spine *spine, const keel_time *time);

/* Makes the upper frontier empty. */
keel_status spine_finish(keel_spine *spine);

void spine_notify(keel_spine *spine, keel_event_kind kind, uint64_t id, uint64_t updates);

/* Records this thread's message as the spine's error, unless it has one. Returns `status`. */
keel_status spine_fail(keel_spine *spine, keel_status status);

/* The spine's error or its store's, with the message. */
keel_status spine_health(keel_spine *spine);
void spine_retry(keel_spine *spine);

#endif
