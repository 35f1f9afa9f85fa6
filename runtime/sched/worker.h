/* Workers take the marked spines in turn, and sleep when there is none. */
#ifndef KEEL_RUNTIME_SCHED_WORKER_H
#define KEEL_RUNTIME_SCHED_WORKER_H

#include "runtime/sched/scheduler.h"

#include <pthread.h>

struct worker {
    struct scheduler *scheduler;
    unsigned index;
    void (*on_start)(void *context, unsigned index); /* Optional. */
    void *context;
    pthread_t thread;
};

/* Starts `thread`, which ends once the scheduler is closed. The caller joins it. */
keel_status worker_start(struct worker *worker);

#endif
