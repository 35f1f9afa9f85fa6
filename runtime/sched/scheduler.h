/* What the files of this folder share: the spines of one runtime, and how its workers are woken.
 *
 * No wake-up is lost. A producer changes a spine, marks it ready, and wakes one worker if the mark
 * is new. No worker goes to sleep while it sees a mark, and a thread that takes a slice wakes
 * others for the work that it leaves. Whoever unmarks a spine looks at it once more, so work whose
 * producer found the old mark is still seen. If a producer stops before its signal, or the worker
 * after it, maintenance.c finds the work. stress/models/parking.pml checks this, without the
 * wake-ups that only add speed: those for an old mark, and for work that is left. */
#ifndef KEEL_RUNTIME_SCHED_SCHEDULER_H
#define KEEL_RUNTIME_SCHED_SCHEDULER_H

#include "runtime/sched/parking.h"
#include "runtime/sched/rate_limit.h"
#include "runtime/sched/table.h"
#include "spine/work.h"

struct scheduler {
    struct spine_owner owner;
    struct arena *arena;
    struct parking parking;
    /* The system_generation in which it is open, or 0 once it is closed. So one comparison also
     * finds it closed in the child of a fork(). */
    _Atomic unsigned open_in;
    _Atomic bool wants_spills;  /* Some insert was refused for overdraft. */
    _Atomic uint32_t next_slot; /* Where fuel_spend_in_turns() goes on. */
    struct rate_limit rate_limit;
    struct table table;
};

static inline struct scheduler *scheduler_of(const keel_spine *spine)
{
    return CONTAINER_OF(spine->owner, struct scheduler, owner);
}

static inline bool scheduler_is_closed(struct scheduler *scheduler)
{
    return RELAXED_LOAD(&scheduler->open_in) != system_generation;
}

/* Returns KEEL_E_CLOSED, with a message that says why. */
keel_status scheduler_refusal(const struct scheduler *scheduler);

static inline keel_status scheduler_check_open(struct scheduler *scheduler)
{
    return scheduler_is_closed(scheduler) ? scheduler_refusal(scheduler) : KEEL_OK;
}

/* The effort that a worker gives a spine: idle merges too, once no rows have come for a while. */
struct effort scheduler_effort(keel_spine *spine);

/* Marks a spine as having work, and wakes a worker. */
void scheduler_mark_ready(keel_spine *spine);

/* A spine owner's `offer_work`. */
void scheduler_offer_work(struct spine_owner *owner, size_t tasks);

/* Takes the mark off a spine whose work has run out, unless more has come meanwhile. */
void scheduler_unmark_ready(keel_spine *spine);

#endif
