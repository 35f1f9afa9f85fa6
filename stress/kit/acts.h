/* What the threads of the concurrent suites do to a shared spine. Each act checks what it sees.
 *
 * Acts take no lock and allocate only through Keel, so they add no blocking of their own. Each
 * accepts KEEL_E_CLOSED once the track is marked as closing. */
#ifndef KEEL_STRESS_ACTS_H
#define KEEL_STRESS_ACTS_H

#include "stress/kit/history.h"

/* A spine, and the history that every thread races to write into it. */
struct track {
    keel_spine *spine;
    struct history history;
    uint64_t lead;                 /* Holds are placed this far past the upper frontier. */
    _Atomic uint64_t acknowledged; /* An upper frontier that some finished insert has reached. */
    _Atomic bool closing;
};

enum deed {
    DEED_INSERT,
    DEED_REFUSAL,
    DEED_READ,
    DEED_WALK,
    DEED_VIEW,
    DEED_HOLD,
    DEED_SPINE,
    DEEDS
};

/* One thread's own. */
struct actor {
    struct rng rng;
    unsigned tolerated; /* Further statuses that an insert may return. */
    uint64_t deeds[DEEDS];
};

void track_open(struct track *track, keel_runtime *runtime, struct history history,
                const char *name, size_t backlog_limit);

/* Adds the spine's counters, or the actor's deeds, to the suite's tallies. */
void track_tally(struct track *track);
void actor_tally(const struct actor *actor);

keel_spine_stats track_stats(struct track *track);
uint64_t track_upper(struct track *track);

/* Tries to insert the next round, and then lets the frontiers follow. Returns whether it did. */
bool act_insert(struct actor *actor, struct track *track);

/* Reads a snapshot, whole or in part. */
void act_read(struct actor *actor, struct track *track);

/* Walks the batches and mergers, and returns a checked view of a merger, or NULL. */
keel_batch *act_walk(struct actor *actor, struct track *track);

/* Opens a hold, moves it, and sees that what it claims stays readable. */
void act_hold(struct actor *actor, struct track *track);

/* Pays fuel, settles or compacts. */
void act_work(struct actor *actor, struct track *track);

/* Calls everything that reports figures. */
void act_measure(struct track *track);

#endif
