/* The rows on a store: what an engine reads from the device, writes to it and keeps on it, and the
 * time that takes. Their inputs and checks are those of the rows on a live spine. */
#ifndef BENCH_STORE_H
#define BENCH_STORE_H

#include "live.h"

enum store_compression {
    STORE_UNCOMPRESSED,
    STORE_LZ4,
    STORE_ZSTD, /* Level 1. */
};

struct store_setup {
    struct live_setup live;
    enum store_compression compression;
    size_t memory_bytes; /* For updates and caches. Filters and indexes are resident besides. */
};

/* What is measured. A failure ends the process through die(). */
struct store_engine {
    /* Opens what `directory` has, if anything. */
    void *(*open)(const struct store_setup *setup, const char *directory);
    const struct live_engine *live; /* All but its `open`. */
    /* Makes all that is inserted durable. */
    void (*sync)(void *self);
    /* Ends an ingest. */
    void (*settle)(void *self);
    /* Waits until no thread has work left, so that what is measured next pays for none of it. NULL
     * if there are no such threads. */
    void (*quiesce)(void *self);
};

/* Runs the rows that the command line names, and prints their results. */
int store_main(int argc, char **argv, const struct store_engine *engine);

#endif
