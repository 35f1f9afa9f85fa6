/* The operations that the concurrent suites run on a shared spine. Each checks what it sees.
 *
 * Operations take no lock and allocate only through Keel, so they add no blocking of their own.
 * Each accepts KEEL_E_CLOSED once the spine is marked as closing. */
#ifndef KEEL_STRESS_OPERATIONS_H
#define KEEL_STRESS_OPERATIONS_H

#include "stress/harness/workload.h"

/* A spine, and the workload that every thread races to write into it. */
struct shared_spine {
    keel_spine *spine;
    struct workload workload;
    uint64_t hold_offset;          /* Holds are placed this far past the upper frontier. */
    _Atomic uint64_t acknowledged; /* An upper frontier that some finished insert has reached. */
    _Atomic bool closing;
    /* What has been forgotten, so that readers know how much they may and must lack. */
    _Atomic uint64_t bound;
    _Atomic uint64_t drops_begun, drops_ended;
    _Atomic uint64_t upper_before_drop, upper_after_drop;
};

enum stat {
    STAT_INSERT,
    STAT_COMMIT,
    STAT_REFUSAL,
    STAT_READ,
    STAT_JOIN,
    STAT_EXCHANGE,
    STAT_WALK,
    STAT_VIEW,
    STAT_HOLD,
    STAT_SPINE,
    STAT_BOUND,
    STAT_DROP,
    STAT_UNSWEPT,
    STATS
};

/* The state of one thread that runs operations. */
struct client {
    struct rng rng;
    unsigned tolerated; /* Further statuses that an insert may return. */
    uint64_t stats[STATS];
};

void shared_spine_open(struct shared_spine *shared, keel_runtime *runtime, struct workload workload,
                       const char *name, size_t backlog_limit);

/* Adds the spine's counters, or the client's, to the suite's tallies. */
void shared_spine_tally(struct shared_spine *shared);
void client_tally(const struct client *client);

keel_spine_stats shared_spine_stats(struct shared_spine *shared);
uint64_t shared_spine_upper(struct shared_spine *shared);

/* Tries to insert or commit the next round, and then lets the frontiers follow. True if it
 * inserted. */
bool op_insert(struct client *client, struct shared_spine *shared);

/* Reads a snapshot, whole or in part. */
void op_read(struct client *client, struct shared_spine *shared);

/* Joins some keys, or a batch of them, with a snapshot. */
void op_join(struct client *client, struct shared_spine *shared);

/* Walks the batches and mergers, and returns a checked view of a merger, or NULL. */
keel_batch *op_walk(struct client *client, struct shared_spine *shared);

/* Opens a hold, moves it, and sees that what it claims stays readable. */
void op_hold(struct client *client, struct shared_spine *shared);

/* Each does nothing unless the workload forgets. op_drop() makes `count` calls. */
void op_raise_bound(struct client *client, struct shared_spine *shared);
void op_drop(struct client *client, struct shared_spine *shared, unsigned count);

/* Pays fuel, settles or compacts. */
void op_work(struct client *client, struct shared_spine *shared);

/* Calls each function that reports the spine's usage, holds or statistics. */
void op_measure(struct shared_spine *shared);

#endif
