/* Calling the host's `on_event`, and seeing that no call outlasts a close. */
#ifndef KEEL_RUNTIME_EVENTS_H
#define KEEL_RUNTIME_EVENTS_H

#include "runtime/sched/table.h"

struct events {
    keel_event_fn *on_event; /* Optional. */
    void *context;
    struct visitors callbacks; /* For events with no spine. Each spine counts its own. */
    struct eventcount departures;
};

/* Needs `on_event`. Fills in `struct_size`, and `message` if that is NULL. */
void events_send(struct events *events, keel_event *event);

/* Each returns once no callback is running or can begin: for one spine, or for the runtime and all
 * the spines in `table`. So close a spine's events before it leaves the table. */
void events_close_spine(struct events *events, keel_spine *spine);
void events_close(struct events *events, struct table *table);

#endif
