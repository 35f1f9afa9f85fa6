/* A store's directory, and what all the files in it share. */
#ifndef KEEL_RUNTIME_STORE_FILES_DIRECTORY_H
#define KEEL_RUNTIME_STORE_FILES_DIRECTORY_H

#include "alloc/block.h"
#include "runtime/store/files/budget.h"
#include "runtime/store/files/health.h"
#include "runtime/store/files/io.h"
#include "runtime/store/files/sweeper.h"
#include "runtime/store/files/use_count.h"
#include "spine/chunk/chunk_cache.h"

enum {
    /* Charged from the start: the directory, the catalog, its log, the sweeper's eventfd, the
     * spare, and one file for whoever holds the store's lock. */
    DIRECTORY_DESCRIPTORS = 6
};

/* The files that spills share; see shared_spill.h. */
struct shared_spills {
    _Atomic(struct open_share *) open;
    atomic_bool replacing;       /* A thread is making the next file. */
    _Atomic uint64_t bytes;      /* In all such files, */
    _Atomic uint64_t live_bytes; /* and of those, what is still in use. */
};

/* Files point to this, so it lives as long as `account`. */
struct directory {
    struct io_file io;
    uint32_t identity; /* The store's, in the name of each file. */
    struct account *account;
    struct health health;
    /* Threads that use the descriptor or the sweeper outside a call on the store. Zero unless the
     * store is open for writing. */
    struct use_count visitors;
    struct sweeper sweeper;
    struct budget descriptors;
    struct budget mappings;
    struct shared_spills shared;
    struct chunk_cache *cache; /* While the store is open. */

    /* Under the store's lock. */
    bool names_unsynced; /* A name has changed that the next commit relies on. */
    bool wants_spare;
    int spare_fd; /* Held only to be closed when the process has no other descriptor left. */
};

static inline struct payer directory_payer(const struct directory *directory,
                                           enum block_state state)
{
    return (struct payer){directory->account, state};
}

/* Opens the directory, which a writer locks, and makes if it is absent. Borrows `path`. Close the
 * directory even on failure. */
keel_status directory_open(struct directory *directory, const char *path, bool read_only);
void directory_close(struct directory *directory);

/* io_open() for the holder of the store's lock, who may use up the spare descriptor. */
keel_status directory_open_file(struct io_file *file, struct directory *directory, const char *name,
                                int flags);

/* Opens the spare descriptor if it is wanted and missing, and the process has one to give. */
void directory_renew_spare(struct directory *directory);

/* Makes the directory's own name durable. */
keel_status directory_sync_parent(const struct directory *directory);

/* Makes the renames since the last call durable. A failure poisons the store. */
keel_status directory_sync_names(struct directory *directory);

#endif
