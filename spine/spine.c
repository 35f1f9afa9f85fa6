#include "spine/spine.h"

const char *keel_spine_name(const keel_spine *spine)
{
    return spine ? spine->shape.spine_name : NULL;
}

const keel_shape *keel_spine_shape(const keel_spine *spine)
{
    return spine ? &spine->shape.stated : NULL;
}

void *keel_spine_context(const keel_spine *spine)
{
    return spine ? spine->state.policy.filter.context : NULL;
}

static struct merge_counters *load_merged(const keel_spine *spine)
{
    /* Acquire: pairs with the release in spine_merge_counters(), so the counters start at zero. */
    return atomic_load_explicit(&spine->merged, memory_order_acquire);
}

const struct merge_counters *spine_merged(const keel_spine *spine)
{
    static const struct merge_counters none;
    const struct merge_counters *counters = load_merged(spine);
    return counters ? counters : &none;
}

struct merge_counters *spine_merge_counters(keel_spine *spine)
{
    struct merge_counters *ours = NULL;
    if (!load_merged(spine) &&
        (ours = block_new(spine_payer(spine, BLOCK_SETTLED), sizeof *ours))) {
        memset((char *)ours + sizeof ours->block, 0, sizeof *ours - sizeof ours->block);
        /* Release: pairs with the acquire in load_merged(). */
        if (!atomic_compare_exchange_strong_explicit(&spine->merged,
                                                     &(struct merge_counters *){NULL}, ours,
                                                     memory_order_release, memory_order_relaxed))
            block_free(&ours->block);
    }
    return load_merged(spine);
}

void spine_notify(keel_spine *spine, keel_event_kind kind, uint64_t id, uint64_t updates)
{
    keel_event event = {.kind = kind, .spine = spine, .id = id, .updates = updates};
    spine->owner->notify(spine->owner, &event);
}

keel_status spine_change(keel_spine *spine, edit_fn *edit, void *context)
{
    bool has_work = false;
    TRY(state_change(&has_work, &spine->state, edit, context));
    if (has_work)
        spine_notify(spine, KEEL_EVENT_WORK, 0, 0);
    return KEEL_OK;
}
