#include "runtime/sched/wakeups.h"

#include "runtime/sched/maintenance.h"

static void wake_waiters(void *context, keel_spine *spine)
{
    (void)context;
    eventcount_signal(&scheduled(spine)->waiters);
}

void wakeups_dispatch(struct scheduler *scheduler, const keel_event *event)
{
    keel_spine *spine = event->spine;
    switch (event->kind) {
    case KEEL_EVENT_WORK:
        scheduler_mark_ready(spine);
        break;
    case KEEL_EVENT_UPPER:
        wake_waiters(NULL, spine);
        break;
    case KEEL_EVENT_MERGE_BEGUN:
        maintenance_watch(spine);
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

void wakeups_before_callback(const keel_event *event)
{
    if (event->kind == KEEL_EVENT_WORK || event->kind == KEEL_EVENT_BATCH_ADDED ||
        event->kind == KEEL_EVENT_BATCH_DROPPED)
        wake_waiters(NULL, event->spine);
}

void wakeups_close(struct scheduler *scheduler)
{
    RELAXED_STORE(&scheduler->open_in, 0); /* The signals below publish it. */
    parking_wake_all(&scheduler->parking);
    table_each(&scheduler->table, MARK_OPEN, wake_waiters, NULL);
}
