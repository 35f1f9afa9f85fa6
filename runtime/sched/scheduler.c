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
    return (struct effort){.idle = scheduler_of(spine)->worker_count != 0 &&
                                   RELAXED_LOAD(&scheduled(spine)->inflow) == ACTIVITY_QUIET};
}

void scheduler_mark_ready(keel_spine *spine)
{
    struct scheduler *scheduler = scheduler_of(spine);
    /* No worker sleeps while any spine is marked, so only a new mark needs a signal. */
    if (table_mark(&scheduler->table, scheduled(spine)->slot, MARK_READY) &&
        scheduler->worker_count != 0)
        eventcount_signal(&scheduler->work_wakeups);
}

void scheduler_unmark_ready(keel_spine *spine)
{
    SEAM_PAUSE(PAUSE_WORK_EXHAUSTED);
    table_unmark(&scheduler_of(spine)->table, scheduled(spine)->slot, MARK_READY);
    SEAM_PAUSE(PAUSE_WORK_CLEARED);
    if (!SEAM_MUTANT(MUTANT_NO_SECOND_LOOK) && spine_has_work(spine, scheduler_effort(spine)))
        scheduler_mark_ready(spine);
}
