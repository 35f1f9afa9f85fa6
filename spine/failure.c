#include "spine/failure.h"

#include "alloc/rcu.h"

#include <stdio.h>

struct failure {
    struct block block;
    keel_status status;
    char message[MESSAGE_BYTES];
};

static struct failure out_of_memory = {.status = KEEL_E_MEMORY,
                                       .message = "a merge ran out of memory"};

static struct failure *failure_of(keel_spine *spine)
{
    /* Acquire: pairs with the release in spine_fail(), so the message is whole. */
    return atomic_load_explicit(&spine->failure, memory_order_acquire);
}

keel_status failure_status(keel_spine *spine)
{
    const struct failure *failure = failure_of(spine);
    return failure ? failure->status : KEEL_OK;
}

keel_footprint failure_footprint(keel_spine *spine)
{
    const struct failure *failure = failure_of(spine);
    return failure && failure != &out_of_memory ? block_footprint(&failure->block)
                                                : (keel_footprint){0};
}

keel_status spine_fail(keel_spine *spine, keel_status status)
{
    char message[MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "%s", keel_error_message());
    struct failure *failure = block_new(spine_payer(spine, BLOCK_SETTLED), sizeof *failure);
    if (failure) {
        failure->status = status;
        memcpy(failure->message, message, strlen(message) + 1);
    }
    struct failure *none = NULL;
    /* Release: pairs with the acquire in failure_of(). */
    if (atomic_compare_exchange_strong_explicit(&spine->failure, &none,
                                                failure ? failure : &out_of_memory,
                                                memory_order_release, memory_order_relaxed)) {
        keel_event event = {
            .kind = KEEL_EVENT_ERROR, .spine = spine, .status = status, .message = message};
        spine->owner->notify(spine->owner, &event);
    } else if (failure) {
        block_free(&failure->block);
    }
    return FAIL(status, "%s", message);
}

keel_status spine_health(keel_spine *spine)
{
    TRY(sink_health(spine->owner->sink));
    if (!RELAXED_LOAD(&spine->failure))
        return KEEL_OK;
    rcu_enter();
    const struct failure *failure = failure_of(spine);
    keel_status status = failure ? FAIL(failure->status, "%s", failure->message) : KEEL_OK;
    rcu_leave(&spine->account);
    return status;
}

size_t failure_overdrawn_bytes(keel_spine *spine)
{
    const struct version *version = state_enter(&spine->state);
    size_t bytes = version && failure_of(spine) ? version->list->totals.overdrawn_bytes : 0;
    state_leave(&spine->state);
    return bytes;
}

static struct failure *take_failure(keel_spine *spine)
{
    /* Acquire: as in failure_of(). */
    return atomic_exchange_explicit(&spine->failure, NULL, memory_order_acquire);
}

static void retire_failure(struct failure *failure)
{
    if (failure && failure != &out_of_memory)
        rcu_retire(&failure->block);
}

void failure_clear(keel_spine *spine)
{
    retire_failure(take_failure(spine));
}

void spine_retry(keel_spine *spine)
{
    rcu_enter();
    spine->owner->note_activity(spine->owner, spine, false);
    struct failure *failure = take_failure(spine);
    rcu_leave(&spine->account);
    retire_failure(failure);
    if (failure)
        spine_notify(spine, KEEL_EVENT_WORK, 0, 0);
}
