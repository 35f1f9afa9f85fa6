/* A runtime, assembled from an arena, a scheduler and perhaps a store. */
#ifndef KEEL_RUNTIME_RUNTIME_H
#define KEEL_RUNTIME_RUNTIME_H

#include "runtime/events.h"
#include "runtime/sched/worker.h"
#include "runtime/store/publish/store.h"

struct keel_runtime {
    struct arena arena;
    struct scheduler scheduler;
    struct events events;
    _Atomic size_t references; /* The host's handle, and each spine that has a block left. */
    _Atomic uint64_t outputs_retained; /* By spines that have been closed. */
    _Atomic uint64_t outputs_spilled;
    _Atomic size_t reported_retained; /* The most that keel_runtime_get_stats() has shown. */
    _Atomic size_t reported_spilled;
    struct store store; /* See runtime_has_store(). */
    pthread_t maintenance;
    struct worker workers[]; /* And then their sleepers. */
};

static inline keel_runtime *runtime_of(const keel_spine *spine)
{
    return CONTAINER_OF(spine->owner, keel_runtime, scheduler.owner);
}

static inline bool runtime_has_store(const keel_runtime *runtime)
{
    return runtime->scheduler.owner.sink != NULL;
}

/* An inherited runtime has no threads here, and its files and locks are another process's. */
static inline bool runtime_is_inherited(const keel_runtime *runtime)
{
    return arena_is_inherited(&runtime->arena);
}

static inline keel_status runtime_check_own(const keel_runtime *runtime)
{
    return runtime_is_inherited(runtime) ? scheduler_refusal(&runtime->scheduler) : KEEL_OK;
}

void runtime_release(keel_runtime *runtime);

#endif
