/* Which threads each event wakes, and which marks it sets. */
#ifndef KEEL_RUNTIME_SCHED_WAKEUPS_H
#define KEEL_RUNTIME_SCHED_WAKEUPS_H

#include "runtime/sched/scheduler.h"

void wakeups_dispatch(struct scheduler *scheduler, const keel_event *event);

/* Refuses further inserts, work and waits, and wakes the workers and every waiter. */
void wakeups_close(struct scheduler *scheduler);

#endif
