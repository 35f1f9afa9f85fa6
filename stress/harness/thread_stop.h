/* Stops one thread of the process, at a pause point or at a random instant, and says where.
 *
 * Nothing here locks or allocates while a thread is stopped. */
#ifndef KEEL_STRESS_THREAD_STOP_H
#define KEEL_STRESS_THREAD_STOP_H

#include "alloc/seam.h"
#include "stress/harness/suite.h"

/* A thread's stack, from the instruction at which it was interrupted outwards. */
struct stack_trace {
    pthread_t thread;
    int depth;
    void *frames[48];
};

/* Sets the seam's pause hook, and handlers for SIGUSR1 and SIGUSR2. */
void thread_stop_install(void);

/* Unblocks those two signals. For `on_worker_start`, since Keel's threads begin with every signal
 * blocked. */
void thread_stop_unblock(void *context, unsigned worker);

/* Each stops a thread other than the caller, and returns that thread's stack. */
const struct stack_trace *stop_at_point(enum pause_point point);
const struct stack_trace *stop_at_random(struct rng *rng);
const struct stack_trace *stop_maintenance(void);

/* Returns once the stopped thread is on its way again. Its trace lasts until the next stop. */
void stop_end(void);

/* Where a running thread is now. Empty if it takes no signal for a second. */
struct stack_trace stack_trace_of(pthread_t thread);

/* Whether any frame is in a file, or in an exported function, whose name has this in it. */
bool stack_trace_has(const struct stack_trace *trace, const char *name);
bool in_allocator(const struct stack_trace *trace);

void stack_trace_print(const struct stack_trace *trace, const char *title);

/* Sleeps while `*word` is `value`, or wakes those who do. Safe in a signal handler. */
void futex_wait(_Atomic uint32_t *word, uint32_t value);
void futex_set(_Atomic uint32_t *word, uint32_t value);

#endif
