/* Jobs that a lifecycle does seldom or never, for the suites that interrupt them at every point. */
#ifndef KEEL_STRESS_ERRAND_H
#define KEEL_STRESS_ERRAND_H

#include "stress/harness/io_log.h"

/* Each works on `store`, the path that store_fresh() gave, through the suite's `io_seam`. */
struct errand {
    const char *name;
    void (*prepare)(const char *store);
    /* Sets `bounds->acknowledged` the moment that the job is promised to last. It frees all that it
     * took, even if it fails. */
    keel_status (*run)(const char *store, struct serial_bounds *bounds);
    /* Fails the suite unless the job is done whole or, if it was not acknowledged, not at all. */
    void (*check)(const char *store, const struct serial_bounds *bounds);
    /* If set, counts the path that the errand is for. A run that nothing disturbs must raise it. */
    const _Atomic uint64_t *mark;
};

/* Ends with one that has no name. */
extern const struct errand errands[];

/* Starts an empty `log`, as the seam's context, and prepares an errand. Returns the store. */
const char *errand_begin(const struct errand *errand, struct io_log *log);

#endif
