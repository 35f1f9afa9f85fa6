/* What the programs of this folder share. */
#ifndef KEEL_STRESS_PERF_SUPPORT_H
#define KEEL_STRESS_PERF_SUPPORT_H

#include <keel/keel.h>

#include <pthread.h>

enum {
    MAX_THREADS = 256
};

/* Ends the process unless `status` is KEEL_OK. */
void must(keel_status status);

/* Ends the process if it cannot. */
pthread_t start_thread(void *(*run)(void *context), void *context);

/* Zero unless `text` is a number up to `most`. */
unsigned number(const char *text, unsigned most);

/* A bijection that scatters consecutive numbers. */
static inline uint64_t key_of(uint64_t serial)
{
    return serial * UINT64_C(0x9e3779b97f4a7c15);
}

#endif
