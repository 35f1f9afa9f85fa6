/* Stops one thread of the process, at a pause point or at a random instant, and says where.
 *
 * Nothing here locks or allocates while a thread is stopped. */
#ifndef KEEL_STRESS_STOPPER_H
#define KEEL_STRESS_STOPPER_H

#include "alloc/seam.h"
#include "stress/kit/suite.h"

/* A thread's stack, from the instruction at which it was interrupted outwards. */
struct trace {
    pthread_t thread;
    int depth;
    void *frames[48];
};

/* Takes the seam's pause hook, and SIGUSR1 and SIGUSR2. */
void stopper_install(void);

/* For `on_worker_start`, since Keel's threads begin with every signal blocked. */
void stopper_admit(void *context, unsigned worker);

/* Each returns once a thread is stopped. The caller is never the one. */
const struct trace *stop_at_point(enum pause_point point);
const struct trace *stop_at_random(struct rng *rng);
const struct trace *stop_keeper(void);

/* Returns once the stopped thread is on its way again. Its trace lasts until the next stop. */
void stop_end(void);

/* Where a running thread is now. Empty if it takes no signal for a second. */
struct trace trace_of(pthread_t thread);

/* Whether any frame is in a file, or in an exported function, whose name has this in it. */
bool trace_has(const struct trace *trace, const char *name);
bool in_allocator(const struct trace *trace);

void trace_print(const struct trace *trace, const char *title);

/* Sleeps while `*word` is `value`, or wakes those who do. Safe in a signal handler. */
void word_wait(_Atomic uint32_t *word, uint32_t value);
void word_set(_Atomic uint32_t *word, uint32_t value);

#endif
