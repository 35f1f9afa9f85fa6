#include "runtime/events.h"

#include "alloc/util.h"

void events_send(struct events *events, keel_event *event)
{
    if (!events->on_event || RELAXED_LOAD(&events->closed))
        return;
    event->struct_size = sizeof *event;
    if (!event->message)
        event->message = event->status == KEEL_OK ? "" : keel_error_message();
    events->on_event(events->context, event);
}

void events_close(struct events *events)
{
    RELAXED_STORE(&events->closed, true);
}
