/* Opening and closing a store. Nothing is written or deleted until the whole catalog has been read
 * and the files of the chosen publication have been checked. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_RECOVER_H
#define KEEL_RUNTIME_STORE_PUBLISH_RECOVER_H

#include "runtime/store/publish/store.h"

enum store_mode {
    STORE_WRITE,
    STORE_READ, /* Changes nothing on disk, and is safe beside a writer. */
    /* The same, but keeps the catalog open, and checks no batch file until it is asked for. */
    STORE_INSPECT,
};

enum {
    CHUNK_CACHE_BYTES = 32 * 1024 * 1024 /* By default. */
};

struct store_options {
    const char *path;
    size_t ceiling_bytes;
    unsigned keep_publications;
    uint64_t open_publication;
    size_t descriptors; /* Each budget is zero for its default. */
    size_t mappings;
    size_t chunk_cache_bytes;
    enum store_mode mode;
    struct damage_listener damage; /* Only with STORE_INSPECT. No publication may be left. */
    struct store_listener listener;
};

/* `*store` is all zero, and lies in memory that lasts as long as `account`. On failure there is
 * nothing to close. */
keel_status store_open(struct store *store, struct account *account,
                       const struct store_options *options);

/* Deletes the files that no publication or reader needs, and unlocks the directory. Those that are
 * mapped can still be read. */
void store_close(struct store *store);

#endif
