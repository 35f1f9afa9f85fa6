/* Keel as an engine of the rows on a live spine: its public API, default options, no workers. */
#ifndef BENCH_KEEL_LIVE_H
#define BENCH_KEEL_LIVE_H

#include "harness/live.h"

#include <keel/keel.h>

/* What the engine's `self` points to. */
struct table {
    enum live_read read;
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *hold;
    keel_snapshot *snapshot; /* NULL until the first read. */
    keel_join *join;
    keel_datum keys[LIVE_ROUND_SIZE], vals[LIVE_ROUND_SIZE]; /* For a round of texts. */
};

extern const struct live_engine keel_live;

/* The engine's `open`, with other options. It sets the spine's name and shape. */
struct table *table_open(const struct live_setup *setup, keel_runtime_options runtime,
                         keel_spine_options spine);

#endif
