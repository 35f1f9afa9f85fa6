/* The loads that `contention` measures. They use only the public API. */
#ifndef KEEL_STRESS_PERF_LOADS_H
#define KEEL_STRESS_PERF_LOADS_H

#include "support.h"

#include <stdatomic.h>

/* One thread's part. Aligned, so that the harness itself shares no cache line. */
struct actor {
    _Alignas(128) struct stage *stage;
    struct actor *neighbour;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *own_hold;
    keel_hold *neighbour_hold;
    keel_snapshot *snapshot;
    uint64_t serial;
    _Atomic uint64_t upper; /* Of `spine`. Relaxed: a hold may be moved to any time. */
};

struct stage {
    const struct load *load;
    const char *store;
    pthread_mutex_t *mutex; /* If set, every call that touches shared state is made under it. */
    keel_runtime *runtime;
    unsigned threads;
    unsigned workers;
    struct actor actors[MAX_THREADS + 1]; /* The last in use is the background writer's. */
};

struct load {
    const char *name;
    void (*operate)(struct actor *actor);
    bool reads; /* Of the spine of a background writer; otherwise each thread has its own. */
    bool limited;
};

/* NULL if there is no such load. */
const struct load *load_named(const char *name);

void stage_open(struct stage *stage);
void stage_close(struct stage *stage);

/* One round of the background writer. */
void stage_feed(struct stage *stage);

#endif
