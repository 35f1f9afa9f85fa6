#include "runtime/sched/backpressure.h"

bool backpressure_is_overdrawn(struct scheduler *scheduler)
{
    return placement_is_overdrawn(scheduler->owner.sink, &scheduler->arena->allowance);
}

void backpressure_request_room(keel_spine *spine)
{
    /* Acquire-release: these pair with take_request(). */
    atomic_exchange_explicit(&scheduled(spine)->wants_room, true, memory_order_acq_rel);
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

void backpressure_offer_spill_room(struct scheduler *scheduler)
{
    if (scheduler->owner.sink && !backpressure_is_overdrawn(scheduler) &&
        take_request(&scheduler->wants_spills))
        table_each(&scheduler->table, MARK_OPEN, offer_room, NULL);
}
