#include "runtime/sched/scheduler.h"

#include "alloc/seam.h"

keel_status scheduler_refusal(const struct scheduler *scheduler)
{
    return FAIL(KEEL_E_CLOSED, "the runtime %s",
                arena_is_inherited(scheduler->arena)
                    ? "was opened before a fork(), in another process"
                    : "is closed");
}

struct effort scheduler_effort(keel_spine *spine)
{
    return (struct effort){.idle = scheduler_of(spine)->owner.workers != 0 &&
                                   RELAXED_LOAD(&scheduled(spine)->inflow) == ACTIVITY_QUIET};
}

void scheduler_mark_ready(keel_spine *spine)
{
    struct scheduler *scheduler = scheduler_of(spine);
    /* Some worker stays awake while any spine is marked, but it may be in a long step. */
    if (table_mark(&scheduler->table, scheduled(spine)->slot, MARK_READY))
        parking_wake_one(&scheduler->parking);
    else
        parking_wake_for(&scheduler->parking, 1);
}

void scheduler_offer_work(struct spine_owner *owner, size_t tasks)
{
    parking_wake_for(&CONTAINER_OF(owner, struct scheduler, owner)->parking, tasks);
}

void scheduler_unmark_ready(keel_spine *spine)
{
    SEAM_PAUSE(PAUSE_WORK_EXHAUSTED);
    table_unmark(&scheduler_of(spine)->table, scheduled(spine)->slot, MARK_READY);
    SEAM_PAUSE(PAUSE_WORK_CLEARED);
    if (!SEAM_MUTANT(MUTANT_NO_SECOND_LOOK) && spine_has_work(spine, scheduler_effort(spine)))
        scheduler_mark_ready(spine);
}
