/* The steps of a host from open to close, for the suites that interrupt them.
 *
 * A lifecycle opens a runtime and two spines, and repeats: seal, insert and move a hold, or commit;
 * merge, forget, read, join. With a store it also writes batches, publishes, unpublishes, closes,
 * recovers, rolls back backs up and is read by a second runtime; and with workers, two threads race
 * to publish. A step that fails can be taken again, and with no workers the same seed makes the
 * same calls.
 *
 * One of the spines forgets. What it has forgotten by the end of a round follows from its upper
 * frontier, so that is known after any recovery. */
#ifndef KEEL_STRESS_LIFECYCLE_H
#define KEEL_STRESS_LIFECYCLE_H

#include "stress/harness/workload.h"

enum {
    LIFECYCLE_SPINES = 2
};

/* Recovery must find a publication whose id is between these two. */
struct serial_bounds {
    _Atomic uint64_t acknowledged;
    _Atomic uint64_t attempted;
};

struct lifecycle_plan {
    uint64_t seed; /* Lifecycles that share a store must share this. */
    uint64_t rounds;
    unsigned workers;
    size_t blob_bytes; /* The most padding in a publication's blob. */
    const char *store; /* Or NULL. */
    struct serial_bounds *bounds;
};

/* What a publication's blob starts with. */
struct blob_header {
    /* The publication's id. Or the id before it: if the publication took the second spine out and
     * kept the blob, or was the later of two that raced. */
    uint64_t serial;
    uint64_t uppers[LIFECYCLE_SPINES];
    uint64_t raced;
    uint64_t uppers_if_first[LIFECYCLE_SPINES]; /* In a race. */
};

struct lifecycle {
    struct lifecycle_plan plan;
    size_t step;
    uint64_t rounds_done;
    keel_runtime *runtime;
    keel_runtime *reader; /* Only reads the store. It may outlast `runtime`. */
    uint64_t last_id;
    uint64_t published[LIFECYCLE_SPINES]; /* The uppers in the current publication. */
    bool may_unpublish;
    struct spine_state {
        struct workload workload;
        keel_spine *spine;
        keel_hold *hold;
        keel_batch *batch;     /* Sealed, and not yet inserted. */
        keel_batcher *batcher; /* In its place, filled and not yet committed. */
        uint64_t upper;
        uint64_t bound;
        uint64_t dropped; /* The upper frontier at the last drop. */
    } spines[LIFECYCLE_SPINES];
};

/* Sets up a lifecycle. Draws the sizes of Keel's units of work, and how the store groups batches
 * into files. */
void lifecycle_start(struct lifecycle *lifecycle, struct lifecycle_plan plan);

/* Takes steps until one fails, and returns its status, or until the lifecycle is over. */
keel_status lifecycle_run(struct lifecycle *lifecycle);

/* Lets merges that failed start again, and checks that the spines hold all that was inserted. */
void lifecycle_check(struct lifecycle *lifecycle);

/* Frees everything, at any step. */
void lifecycle_end(struct lifecycle *lifecycle);

/* Opens the plan's store, checks that it has one whole publication within `plan.bounds`, and
 * returns its id. A lifecycle checks the same whenever it opens. */
uint64_t lifecycle_recover(struct lifecycle_plan plan);

#endif
