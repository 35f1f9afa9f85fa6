/* Which threads each event wakes, and which marks it sets. Nothing here calls the host. */
#ifndef KEEL_RUNTIME_SCHED_WAKEUPS_H
#define KEEL_RUNTIME_SCHED_WAKEUPS_H

#include "runtime/sched/scheduler.h"

void wakeups_dispatch(struct scheduler *scheduler, const keel_event *event);

/* An insert sends other events ahead of KEEL_EVENT_UPPER. This wakes the spine's waiters for those,
 * so that they do not wait for the host's callback. */
void wakeups_before_callback(const keel_event *event);

/* Refuses further inserts, work and waits, and wakes the workers and every waiter. */
void wakeups_close(struct scheduler *scheduler);

#endif
