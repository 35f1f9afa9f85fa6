/* Counts the threads inside something that a close must wait for. All zero is open and empty. */
#ifndef KEEL_RUNTIME_SCHED_VISITORS_H
#define KEEL_RUNTIME_SCHED_VISITORS_H

#include "alloc/ck_wrappers.h"

struct visitors {
    _Atomic uint16_t word; /* Narrow, since each spine has two. */
};

/* Returns false once visitors_close() has begun. Lock-free, until 32,767 threads are inside. */
bool visitors_enter(struct visitors *visitors);

/* `departures` must outlast `visitors`, which may be freed as soon as its count falls. */
void visitors_leave(struct visitors *visitors, struct eventcount *departures);

/* Refuses new visitors and waits for the rest to leave. Any number of threads may call it. */
void visitors_close(struct visitors *visitors, struct eventcount *departures);

#endif
