/* Gates that freeze threads at the seam's pause points.
 *
 *     gate_close(PAUSE_SLICE_BUILT, 0, 1);
 *     ... start a thread, or wake a worker ...
 *     gate_await(PAUSE_SLICE_BUILT, 1);
 *     ... see what the others can do meanwhile ...
 *     gate_open(PAUSE_SLICE_BUILT);
 *
 * An open gate costs a relaxed load and add, so it orders nothing. There is one set of gates for
 * the process, and it leaves `seam.context` alone. */
#ifndef KEEL_TESTS_GATE_H
#define KEEL_TESTS_GATE_H

#include "alloc/seam.h"

/* Install and remove only while no runtime is open. Installing opens every gate and zeroes the
 * arrivals. */
void gate_install(void);
void gate_remove(void);

/* What gate_install() puts in `seam.pause`, for a hook that does more. */
void gate_pause(void *context, enum pause_point point);

/* Lets `skip` arrivals pass and freezes the next `threads`. The caller itself always passes. */
void gate_close(enum pause_point point, uint64_t skip, unsigned threads);

/* Waits until `threads` are frozen at `point`. False if they are not after a minute. */
bool gate_await(enum pause_point point, unsigned threads);

/* gate_await() with a timeout, for a point that might not be reached. */
bool gate_await_for(enum pause_point point, unsigned threads, uint64_t timeout_ns);

/* Lets the frozen threads go on, and freezes as many again. */
void gate_step(enum pause_point point);

/* Lets the frozen threads go on, and later ones pass. */
void gate_open(enum pause_point point);
void gate_open_all(void);

/* How many times any thread has come to `point`. */
uint64_t gate_arrivals(enum pause_point point);

#endif
