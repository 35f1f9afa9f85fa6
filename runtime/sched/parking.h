/* Where workers sleep, each on an eventcount of its own, so that work wakes only as many as it can
 * use.
 *
 * A worker reads its eventcount, shows what it read, looks for work once more, and sleeps. A waker
 * makes work, and then signals a worker that shows the current count. One that shows an older count
 * has been signalled already, and one that shows none is awake: either will look again. So a waker
 * writes nothing but the signal, and leaves nothing half done if it stops.
 * stress/models/parking.pml checks this. */
#ifndef KEEL_RUNTIME_SCHED_PARKING_H
#define KEEL_RUNTIME_SCHED_PARKING_H

#include "alloc/ck_wrappers.h"
#include "alloc/util.h"

/* All zero is a worker that is awake. */
struct sleeper {
    char apart[CACHE_LINE];
    struct eventcount wakeups;
    _Atomic uint32_t parked_at; /* One more than the count that it sleeps on, or 0. */
    _Atomic uint64_t parks;
    _Atomic uint64_t woken;
};

struct parking {
    struct sleeper *sleepers;
    unsigned count;
};

/* For the worker itself. It looks for work after parking_enter(), which returns what to wait on. */
uint32_t parking_enter(struct sleeper *sleeper);
void parking_leave(struct sleeper *sleeper);

/* Wakes one more worker, if any is asleep. */
void parking_wake_one(struct parking *parking);

/* For `tasks` that wait for a thread. Workers that are already on their way count, and at most two
 * more are woken, each of which will do the same. */
void parking_wake_for(struct parking *parking, size_t tasks);

/* parking_wake_one(), which also repeats earlier signals, in case their threads have stopped. */
void parking_insist(struct parking *parking);

/* Signals every worker, asleep or not. */
void parking_wake_all(struct parking *parking);

#endif
