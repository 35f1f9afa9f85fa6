#include "runtime/sched/backpressure.h"

#include "alloc/seam.h"
#include "spine/failure.h"
#include "spine/insert.h"

static void add_unspillable(void *bytes, keel_spine *spine)
{
    *(size_t *)bytes += failure_overdrawn_bytes(spine);
}

bool backpressure_is_overdrawn(struct scheduler *scheduler)
{
    struct sink *sink = scheduler->owner.sink;
    const struct allowance *allowance = &scheduler->arena->allowance;
    if (!sink || !placement_is_overdrawn(sink, allowance, 0))
        return false;
    size_t unspillable_bytes = 0;
    table_each(&scheduler->table, MARK_FAILED, add_unspillable, &unspillable_bytes);
    return placement_is_overdrawn(sink, allowance, unspillable_bytes);
}

void backpressure_request_room(keel_spine *spine)
{
    /* Acquire-release: these pair with take_request(). The spine's comes first, so that whoever
     * takes the runtime's finds it. */
    atomic_exchange_explicit(&scheduled(spine)->wants_room, true, memory_order_acq_rel);
    SEAM_PAUSE(PAUSE_ROOM_REQUESTED);
    atomic_exchange_explicit(&scheduler_of(spine)->wants_spills, true, memory_order_acq_rel);
}

static bool take_request(_Atomic bool *request)
{
    /* Acquire-release: pairs with backpressure_request_room(). The two exchanges are ordered one
     * way or the other, so either the writer sees the room, or this thread sees the request. */
    return atomic_exchange_explicit(request, false, memory_order_acq_rel);
}

void backpressure_offer_room(keel_spine *spine)
{
    if (take_request(&scheduled(spine)->wants_room))
        spine_notify(spine, KEEL_EVENT_ROOM, 0, 0);
}

static void offer_room(void *context, keel_spine *spine)
{
    (void)context;
    backpressure_offer_room(spine);
}

void backpressure_offer_room_to_all(struct scheduler *scheduler)
{
    table_each(&scheduler->table, MARK_OPEN, offer_room, NULL);
}

void backpressure_offer_spill_room(struct scheduler *scheduler)
{
    if (scheduler->owner.sink && !backpressure_is_overdrawn(scheduler) &&
        take_request(&scheduler->wants_spills))
        backpressure_offer_room_to_all(scheduler);
}

/* A writer also hears of room after an error, so that its next try can return that error. */
void backpressure_after_event(struct scheduler *scheduler, const keel_event *event)
{
    bool failed = event->kind == KEEL_EVENT_ERROR;
    if (!failed && event->kind != KEEL_EVENT_MERGE_ENDED)
        return;
    if (!event->spine)
        backpressure_offer_room_to_all(scheduler);
    else if (failed || spine_has_room(event->spine))
        backpressure_offer_room(event->spine);
    backpressure_offer_spill_room(scheduler);
}
