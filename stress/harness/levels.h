/* Samples of what a process and its store use, and the verdict on whether that has levelled off. */
#ifndef KEEL_STRESS_LEVELS_H
#define KEEL_STRESS_LEVELS_H

#include "stress/harness/suite.h"

enum level {
    LEVEL_DISK,
    LEVEL_DESCRIPTORS,
    LEVEL_MAPPINGS,
    LEVEL_RESIDENT,
    LEVELS
};

enum {
    MOST_SAMPLES = 1024
};

/* Spread evenly over a run of any length. All zero is empty. */
struct levels {
    uint64_t samples[LEVELS][MOST_SAMPLES];
    size_t count;
    uint64_t offered;
    unsigned halvings;
};

/* Offers a sample of this process, and of the store at store_path(). */
void levels_sample(struct levels *levels, keel_runtime *runtime);

/* Fails if a level's median in the last quarter of the samples is well above that in the second.
 * With `disk_only`, the samples may be of many processes. */
void levels_check(struct levels *levels, bool disk_only);

#endif
