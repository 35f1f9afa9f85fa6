/* A runtime's state, shared by the files of this directory. */
#ifndef KEEL_RUNTIME_RUNTIME_H
#define KEEL_RUNTIME_RUNTIME_H

#include "runtime/store/store.h"
#include "runtime/table.h"
#include "spine/failure.h"
#include "spine/insert.h"
#include "spine/lifecycle.h"
#include "spine/work.h"

#include <pthread.h>

/* How lately a spine was inserted into, or had a hold moved; see keeper.c. */
enum activity {
    ACTIVITY_QUIET,
    ACTIVITY_COOLING,
    ACTIVITY_BUSY
};

/* The fuel that one spine gets before the next has its turn. */
enum {
    TURN_FUEL = 32768
};

struct worker {
    keel_runtime *runtime;
    pthread_t thread;
};

struct keel_runtime {
    struct arena arena;
    struct table table;
    struct spine_owner host;
    void (*on_worker_start)(void *context, unsigned worker);
    keel_event_fn *on_event;
    void *context;
    unsigned worker_count;
    _Atomic bool closed;
    _Atomic bool silent;        /* Its threads have sent their last event. */
    _Atomic size_t references;  /* The host's handle, and each spine's cell. */
    _Atomic bool wants_spills;  /* Some insert was refused for overdraft. */
    _Atomic uint32_t next_slot; /* Where keel_runtime_work() goes on. */
    _Atomic uint64_t parks;
    _Atomic uint64_t outputs_retained; /* By spines that have been freed. */
    _Atomic uint64_t outputs_spilled;
    struct eventcount work_wakeups;
    struct store store; /* In use if `host.sink` is set. */
    pthread_t keeper;
    struct worker workers[];
};

static inline keel_runtime *runtime_of(const keel_spine *spine)
{
    return CONTAINER_OF(spine->owner, keel_runtime, host);
}

static inline bool runtime_is_closed(keel_runtime *runtime)
{
    return RELAXED_LOAD(&runtime->closed);
}

static inline keel_status runtime_check_open(keel_runtime *runtime)
{
    return runtime_is_closed(runtime) ? FAIL(KEEL_E_CLOSED, "the runtime is closed") : KEEL_OK;
}

/* The store for the public function `call`, which needs one. */
keel_status runtime_store(struct store **store, keel_runtime *runtime, const char *call);

/* Tells the host of an event, and wakes whoever waits for it. `event->message` may be left NULL. */
void runtime_notify(struct spine_owner *host, keel_event *event);

/* Marks a spine as having work, and wakes the workers if that is news. */
void runtime_mark_ready(keel_spine *spine);

/* If an insert was refused, tells the host to try again. It may be refused for another reason. */
void runtime_offer_room(keel_spine *spine);

/* Wakes every thread that waits on any spine. */
void runtime_wake_all(keel_runtime *runtime);

/* Whether inserted batches that wait for a file have reached their bound. */
bool runtime_is_overdrawn(keel_runtime *runtime);

/* If they are under it again, tells the writers that were refused. */
void runtime_offer_spill_room(keel_runtime *runtime);

/* Steps a spine until `fuel` is spent, adding to `done`. Unmarks it if its work runs out. */
keel_status runtime_spend(keel_work *done, keel_spine *spine, uint64_t fuel, struct effort effort);

/* The effort that a worker gives a spine: idle merges too, once it is quiet. */
struct effort worker_effort(keel_spine *spine);
void *worker_main(void *worker);

void maintenance_note_activity(struct spine_owner *host, keel_spine *spine);
void maintenance_watch(keel_spine *spine);
void *maintenance_main(void *runtime);

#endif
