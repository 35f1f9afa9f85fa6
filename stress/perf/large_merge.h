/* A spine with one large merge to make. */
#ifndef KEEL_STRESS_PERF_LARGE_MERGE_H
#define KEEL_STRESS_PERF_LARGE_MERGE_H

#include <keel/keel.h>

struct large_merge {
    keel_spine *spine;
    keel_hold *hold;
    uint64_t runs;
    uint64_t updates;
};

/* Inserts `runs` batches, whose keys are mixed at random, behind a hold. */
struct large_merge large_merge_open(keel_runtime *runtime, uint64_t runs, uint64_t updates);

/* Moves the hold. */
void large_merge_allow(struct large_merge *merge);

/* Ends the process unless the spine is now one run. */
void large_merge_close(struct large_merge *merge);

#endif
