/* Keel as an engine of the harness, through its public API alone. */
#ifndef BENCH_KEEL_ENGINE_H
#define BENCH_KEEL_ENGINE_H

#include "harness/harness.h"

#include <keel/keel.h>
#include <pthread.h>

/* What the engine's `self` points to. */
struct subject {
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *hold;
    keel_snapshot *snapshot; /* Taken by the first read. */
    pthread_mutex_t *mutex;  /* If set, held around each call that changes the spine. */
    char *store;
    uint64_t upper;
};

extern const struct engine keel_engine;

/* Dies with Keel's message unless `status` is KEEL_OK. */
void must(keel_status status);

/* Take and release the subject's mutex, if it has one. */
void subject_lock(struct subject *subject);
void subject_unlock(struct subject *subject);

/* The engine's lookup, on any snapshot. */
uint64_t snapshot_lookup(keel_snapshot *snapshot, const uint64_t *keys, size_t count);

#endif
