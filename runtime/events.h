/* Calling the host's `on_event`. */
#ifndef KEEL_RUNTIME_EVENTS_H
#define KEEL_RUNTIME_EVENTS_H

#include <keel/event.h>

#include <stdatomic.h>

struct events {
    keel_event_fn *on_event; /* Optional. */
    void *context;
    _Atomic bool closed;
};

/* Fills in `struct_size`, and `message` if that is NULL. */
void events_send(struct events *events, keel_event *event);

/* No event is sent after this. */
void events_close(struct events *events);

#endif
