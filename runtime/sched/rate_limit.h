/* A limit on the bytes that workers write in a second.
 *
 * Each slice that a worker writes pushes back the time at which any worker may begin another. The
 * figures order nothing, so their accesses are relaxed. */
#ifndef KEEL_RUNTIME_SCHED_RATE_LIMIT_H
#define KEEL_RUNTIME_SCHED_RATE_LIMIT_H

#include "alloc/util.h"

struct rate_limit {
    _Atomic uint64_t bytes_per_second; /* 0 for none. */
    _Atomic uint64_t free_at_ns;
    _Atomic uint64_t waited_ns; /* By all workers. */
};

/* Also forgives what is owed at the old rate. */
void rate_limit_set(struct rate_limit *limit, uint64_t bytes_per_second);

void rate_limit_charge(struct rate_limit *limit, uint64_t bytes);

/* When the next step may begin, or 0 if that is now. */
uint64_t rate_limit_due_ns(const struct rate_limit *limit);

#endif
