/* The maintenance thread, which every runtime has. It frees retired headers, tells the workers of
 * spines that have gone quiet and of work that nobody announced, and gives idle memory back. With
 * none of that to do, it sleeps with no timer; any change to a spine retires a version, which wakes
 * it. */
#ifndef KEEL_RUNTIME_SCHED_MAINTENANCE_H
#define KEEL_RUNTIME_SCHED_MAINTENANCE_H

#include "runtime/sched/scheduler.h"

/* Has the next tick visit a spine. */
void maintenance_watch(keel_spine *spine);

/* A spine owner's `note_activity`. */
void maintenance_note_activity(struct spine_owner *owner, keel_spine *spine, bool brings_rows);

/* Gives back the freed blocks of this thread and of threads that have ended. Wakes the workers,
 * which give back theirs when they have parked again. */
void maintenance_collect(struct scheduler *scheduler);

/* The thread's function. It returns after rcu_close(), once nothing is left to free. */
void *maintenance_main(void *scheduler);

#endif
