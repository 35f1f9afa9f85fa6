/* One host's whole life as a sequence of steps, for the suites that interrupt it.
 *
 * It opens a runtime and two spines, and goes round: seal, insert, move a hold, merge, read. With a
 * store it also writes batches, publishes, closes and recovers. A step that fails can be taken
 * again, and with no workers the same seed makes the same calls. */
#ifndef KEEL_STRESS_JOURNEY_H
#define KEEL_STRESS_JOURNEY_H

#include "stress/kit/history.h"

enum {
    JOURNEY_LANES = 2
};

/* Publications carry a serial number. Recovery must find one between these two. */
struct promise {
    _Atomic uint64_t acknowledged;
    _Atomic uint64_t attempted;
};

struct journey_plan {
    uint64_t seed; /* Journeys that share a store must share this. */
    uint64_t rounds;
    unsigned workers;
    size_t blob_bytes; /* The most padding in a publication's blob. */
    const char *store; /* Or NULL. */
    struct promise *promise;
};

/* What a publication's blob starts with. */
struct milestone {
    uint64_t serial;
    uint64_t uppers[JOURNEY_LANES];
};

struct journey {
    struct journey_plan plan;
    size_t step;
    uint64_t rounds_done;
    keel_runtime *runtime;
    struct milestone published;
    struct lane {
        struct history history;
        keel_spine *spine;
        keel_hold *hold;
        keel_batch *batch; /* Sealed, and not yet inserted. */
        uint64_t upper;
    } lanes[JOURNEY_LANES];
};

/* Also draws the units of work, and how the store groups batches into files. */
void journey_start(struct journey *journey, struct journey_plan plan);

/* Takes steps until one fails, and returns its status, or until the journey is over. */
keel_status journey_go(struct journey *journey);

/* Lets merges that failed start again, and checks that the spines hold all that was inserted. */
void journey_check(struct journey *journey);

/* Frees everything, at any step. */
void journey_end(struct journey *journey);

/* Opens the plan's store, checks that it has one whole publication that keeps the promise, and
 * returns its serial number. A journey checks the same whenever it opens. */
uint64_t journey_recover(struct journey_plan plan);

#endif
