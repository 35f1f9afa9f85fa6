#include "runtime/events.h"

void events_send(struct events *events, keel_event *event)
{
    struct visitors *callbacks =
        event->spine ? &scheduled(event->spine)->callbacks : &events->callbacks;
    if (!visitors_enter(callbacks))
        return;
    event->struct_size = sizeof *event;
    if (!event->message)
        event->message = event->status == KEEL_OK ? "" : keel_error_message();
    events->on_event(events->context, event);
    visitors_leave(callbacks, &events->departures);
}

void events_close_spine(struct events *events, keel_spine *spine)
{
    visitors_close(&scheduled(spine)->callbacks, &events->departures);
}

static void close_spine(void *events, keel_spine *spine)
{
    events_close_spine(events, spine);
}

void events_close(struct events *events, struct table *table)
{
    visitors_close(&events->callbacks, &events->departures);
    table_each(table, MARK_OPEN, close_spine, events);
}
