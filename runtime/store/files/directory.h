/* A store's directory, and what all the files in it share. */
#ifndef KEEL_RUNTIME_STORE_FILES_DIRECTORY_H
#define KEEL_RUNTIME_STORE_FILES_DIRECTORY_H

#include "alloc/block.h"
#include "runtime/store/files/health.h"
#include "runtime/store/files/io.h"
#include "runtime/store/files/sweeper.h"
#include "runtime/store/files/use_count.h"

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
    bool names_unsynced; /* A file was renamed since the last sync. Under the store's lock. */
};

static inline struct payer directory_payer(const struct directory *directory,
                                           enum block_state state)
{
    return (struct payer){directory->account, state};
}

/* Opens and locks the directory, which a writer makes if it is absent. Borrows `path`. Close the
 * directory even on failure. */
keel_status directory_open(struct directory *directory, const char *path, bool read_only);
void directory_close(struct directory *directory);

/* Makes the directory's own name durable. */
keel_status directory_sync_parent(const struct directory *directory);

/* Makes the renames since the last call durable. A failure poisons the store. */
keel_status directory_sync_names(struct directory *directory);

#endif
