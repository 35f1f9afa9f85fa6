/* What follows from an event: marks, wake-ups, and the host's callback. */
#include "runtime/runtime.h"

bool runtime_is_overdrawn(keel_runtime *runtime)
{
    return placement_is_overdrawn(runtime->host.sink, &runtime->arena.allowance);
}

void runtime_mark_ready(keel_spine *spine)
{
    keel_runtime *runtime = runtime_of(spine);
    /* No worker sleeps while any spine is marked, so only a new mark needs the bell. */
    if (table_mark(&runtime->table, scheduled(spine)->slot, MARK_READY) &&
        runtime->worker_count != 0)
        eventcount_signal(&runtime->work_wakeups);
}

/* This exchange and the one in keel_spine_try_insert() are ordered one way or the other, and pair
 * as acquire-release: either the writer sees the room, or this thread sees the wish. */
static bool take_wish(_Atomic bool *wish)
{
    return atomic_exchange_explicit(wish, false, memory_order_acq_rel);
}

void runtime_offer_room(keel_spine *spine)
{
    if (take_wish(&scheduled(spine)->wants_room))
        spine_notify(spine, KEEL_EVENT_ROOM, 0, 0);
}

static void offer_room(void *context, keel_spine *spine)
{
    (void)context;
    runtime_offer_room(spine);
}

static void wake(void *context, keel_spine *spine)
{
    eventcount_signal(&scheduled(spine)->waiters);
    offer_room(context, spine);
}

void runtime_wake_all(keel_runtime *runtime)
{
    table_each(&runtime->table, MARK_OPEN, wake, NULL);
}

void runtime_offer_spill_room(keel_runtime *runtime)
{
    if (runtime->host.sink && !runtime_is_overdrawn(runtime) && take_wish(&runtime->wants_spills))
        table_each(&runtime->table, MARK_OPEN, offer_room, NULL);
}

static void react(keel_runtime *runtime, const keel_event *event)
{
    keel_spine *spine = event->spine;
    switch (event->kind) {
    case KEEL_EVENT_WORK:
        runtime_mark_ready(spine);
        break;
    case KEEL_EVENT_UPPER:
        eventcount_signal(&scheduled(spine)->waiters);
        break;
    case KEEL_EVENT_MERGE_BEGUN:
        maintenance_watch(spine);
        break;
    case KEEL_EVENT_MERGE_ENDED:
        if (spine_has_room(spine))
            runtime_offer_room(spine);
        runtime_offer_spill_room(runtime);
        break;
    case KEEL_EVENT_ERROR:
        if (!spine) {
            runtime_wake_all(runtime);
            break;
        }
        table_mark(&runtime->table, scheduled(spine)->slot, MARK_FAILED);
        wake(NULL, spine);
        break;
    default:
        break;
    }
}

void runtime_notify(struct spine_owner *host, keel_event *event)
{
    keel_runtime *runtime = CONTAINER_OF(host, keel_runtime, host);
    if (runtime->on_event && !RELAXED_LOAD(&runtime->silent)) {
        event->struct_size = sizeof *event;
        if (!event->message)
            event->message = event->status == KEEL_OK ? "" : keel_error_message();
        runtime->on_event(runtime->context, event);
    }
    react(runtime, event);
}
