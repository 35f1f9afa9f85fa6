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
    return spine ? spine->context : NULL;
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
