#include "runtime/sched/wakeups.h"

#include "runtime/sched/backpressure.h"
#include "runtime/sched/maintenance.h"
#include "spine/insert.h"

static void wake_waiters(void *context, keel_spine *spine)
{
    (void)context;
    eventcount_signal(&scheduled(spine)->waiters);
    backpressure_offer_room(spine);
}

void wakeups_dispatch(struct scheduler *scheduler, const keel_event *event)
{
    keel_spine *spine = event->spine;
    switch (event->kind) {
    case KEEL_EVENT_WORK:
        scheduler_mark_ready(spine);
        break;
    case KEEL_EVENT_UPPER:
        eventcount_signal(&scheduled(spine)->waiters);
        break;
    case KEEL_EVENT_MERGE_BEGUN:
        maintenance_watch(spine);
        break;
    case KEEL_EVENT_MERGE_ENDED:
        if (spine_has_room(spine))
            backpressure_offer_room(spine);
        backpressure_offer_spill_room(scheduler);
        break;
    case KEEL_EVENT_ERROR:
        if (!spine) {
            table_each(&scheduler->table, MARK_OPEN, wake_waiters, NULL);
            break;
        }
        table_mark(&scheduler->table, scheduled(spine)->slot, MARK_FAILED);
        wake_waiters(NULL, spine);
        break;
    default:
        break;
    }
}

void wakeups_close(struct scheduler *scheduler)
{
    RELAXED_STORE(&scheduler->closed, true); /* The signals below publish it. */
    eventcount_signal(&scheduler->work_wakeups);
    table_each(&scheduler->table, MARK_OPEN, wake_waiters, NULL);
}
