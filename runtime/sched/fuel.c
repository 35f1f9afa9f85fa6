#include "runtime/sched/fuel.h"

#include "alloc/seam.h"
#include "runtime/sched/backpressure.h"
#include "runtime/sched/file_turns.h"
#include "spine/failure.h"

keel_status effort_import(struct effort *effort, keel_effort theirs)
{
    if (theirs != KEEL_WORK_OWED && theirs != KEEL_WORK_IDLE)
        return FAIL(KEEL_E_ARGUMENT, "%d is not a keel_effort", (int)theirs);
    *effort = (struct effort){.idle = theirs == KEEL_WORK_IDLE};
    return KEEL_OK;
}

keel_status fuel_step(struct spent *spent, keel_spine *spine, struct effort effort)
{
    *spent = (struct spent){0};
    TRY(scheduler_check_open(scheduler_of(spine)));
    keel_status status = spine_step(spent, spine, effort);
    if (spent->fuel == 0 || status != KEEL_OK)
        scheduler_unmark_ready(spine);
    return status;
}

keel_status fuel_spend(keel_work *done, keel_spine *spine, uint64_t fuel, struct effort effort)
{
    struct spent spent;
    for (uint64_t total = 0; total < fuel; total += spent.fuel) {
        keel_status status = fuel_step(&spent, spine, effort);
        done->spent += spent.fuel;
        if (spent.fuel == 0 || status != KEEL_OK)
            return status;
    }
    done->more |= spine_has_work(spine, effort);
    return KEEL_OK;
}

keel_status fuel_help(keel_spine *spine)
{
    return fuel_step(&(struct spent){0}, spine, (struct effort){.redo = true});
}

static void check_failed(void *context, keel_spine *spine)
{
    keel_status *first = context;
    if (*first != KEEL_OK || (*first = spine_health(spine)) != KEEL_OK)
        return;
    SEAM_PAUSE(PAUSE_FAILURE_CLEARED);
    struct scheduler *scheduler = scheduler_of(spine);
    table_unmark(&scheduler->table, scheduled(spine)->slot, MARK_FAILED);
    if (spine_health(spine) == KEEL_OK)
        return;
    /* The spine has just failed again, and while it was unmarked its overdraft counted. */
    table_mark(&scheduler->table, scheduled(spine)->slot, MARK_FAILED);
    backpressure_offer_spill_room(scheduler);
    *first = spine_health(spine);
}

/* fuel_spend(), but it also stops before a merge that may have to wait its turn. */
static void take_turn(keel_work *work, keel_spine *spine, uint64_t fuel, struct effort effort)
{
    struct spent spent;
    for (uint64_t total = 0; total < fuel; total += spent.fuel) {
        keel_status status = fuel_step(&spent, spine, effort);
        work->spent += spent.fuel;
        if (spent.fuel == 0 || status != KEEL_OK)
            return;
        if (file_turns_note(spine, effort))
            break;
    }
    work->more |= spine_has_work(spine, effort);
}

/* Gives turns to the marked spines in [slot, end) while there is fuel, and notes any work left. */
static void take_turns(keel_work *work, struct scheduler *scheduler, uint32_t slot, uint32_t end,
                       uint64_t fuel, struct effort effort)
{
    struct table *table = &scheduler->table;
    enum mark mark = effort.idle ? MARK_OPEN : MARK_READY;
    for (; (slot = table_next(table, slot, mark)) < end; slot++) {
        uint64_t left = fuel - min_u64(fuel, work->spent);
        if (left == 0 && work->more)
            return;
        /* Tidying a stale mark can hide a new one for a moment, in which a worker may fall asleep.
         * So where there are workers, only they do it. */
        keel_spine *spine = table_visit(table, slot, scheduler->owner.workers ? MARK_OPEN : mark);
        if (!spine)
            continue;
        if (left != 0)
            RELAXED_STORE(&scheduler->next_slot, slot + 1);
        keel_spine *chosen = left != 0 ? file_turns_choose(spine, effort) : spine;
        take_turn(work, chosen, min_u64(left, TURN_FUEL), effort);
        work->more |= chosen != spine && !scheduler_is_closed(scheduler);
        table_leave(table, chosen);
    }
}

keel_status fuel_spend_in_turns(keel_work *done, struct scheduler *scheduler, uint64_t fuel,
                                struct effort effort)
{
    do {
        uint32_t first = RELAXED_LOAD(&scheduler->next_slot);
        done->more = false;
        take_turns(done, scheduler, first, NO_SLOT, fuel, effort);
        take_turns(done, scheduler, 0, first, fuel, effort);
    } while (done->more && done->spent < fuel);
    keel_status status = sink_health(scheduler->owner.sink);
    table_each(&scheduler->table, MARK_FAILED, check_failed, &status);
    return status;
}
