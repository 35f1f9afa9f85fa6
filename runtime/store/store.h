/* A store: a directory of batch files, and the catalog that says which of them are published.
 *
 * What makes a crash safe is one order, kept for every file:
 *
 *     reserve its identity, write it, sync it, rename it, sync the directory, commit a publication
 *
 * and that a sealed file is deleted only after a durable commit that no longer needs it. So the
 * catalog never names a file that is not whole, and any other file of this store is an orphan.
 *
 * Merges and readers take no lock here. Everything that touches the catalog does. */
#ifndef KEEL_RUNTIME_STORE_STORE_H
#define KEEL_RUNTIME_STORE_STORE_H

#include "runtime/store/catalog.h"
#include "runtime/store/roster.h"
#include "runtime/store/sweeper.h"

#include <keel/store.h>

struct store_options {
    const char *path;
    size_t ceiling_bytes;
    unsigned keep_publications;
    uint64_t open_publication;
    /* Changes nothing on disk, shares the lock with others who only read, and checks no batch file
     * until it is asked for. */
    bool read_only;
};

/* Spines and files point to this, so it lives as long as their arena. */
struct store {
    struct sink sink;
    struct spine_owner *host; /* Hears of poison and publications. */
    struct account *account;
    struct io_file directory;
    uint32_t identity; /* In the name of each file. */
    unsigned keep_publications;
    uint64_t recovered_id;
    keel_datum recovered_blob;
    struct scratch constants;

    /* Threads that use the directory or the sweeper outside a call on the runtime. */
    struct latch visitors;
    struct sweeper sweeper;
    _Atomic uint64_t next_file;
    _Atomic uint64_t reserved_end;
    _Atomic uint64_t publications; /* Made since it opened. */
    _Atomic keel_status poison;
    atomic_bool poison_explained;
    char poison_message[MESSAGE_BYTES];

    pthread_mutex_t lock; /* For all that follows. */
    struct catalog catalog;
    struct manifest *kept;    /* Oldest first. */
    struct manifest *current; /* One of those, or NULL. */
    uint64_t last_publication;
    bool poison_unannounced;
    bool names_unsynced; /* A file was renamed since the directory was last synced. */
    struct roster roster;
};

static inline struct payer store_payer(const struct store *store, enum block_state state)
{
    return (struct payer){store->account, state};
}

/* `*store` is all zero, and lies in memory that lasts as long as `account`. On failure there is
 * nothing to close. */
keel_status store_open(struct store *store, struct account *account, struct spine_owner *host,
                       const struct store_options *options);

/* Deletes the files that no publication needs, and unlocks the directory. Those that are mapped can
 * still be read. */
void store_close(struct store *store);

/* Claims the name of a new spine, and gives it what is published under that name. */
keel_status store_adopt(struct store *store, keel_spine *spine);

/* Frees the name, if it was claimed. Also after store_close(). */
void store_disown(struct store *store, keel_spine *spine);

/* Takes an identity for a new file, with or without the lock. */
keel_status store_identify(uint64_t *id, struct store *store);

/* Makes sure that the catalog has reserved `id`. Under the lock. */
keel_status store_reserve(struct store *store, uint64_t id);

/* Takes the outcome of writing. Returns a failure as the store's first, which it may now be. */
keel_status store_poison(struct store *store, keel_status status);

/* The first failure, with its message. */
keel_status store_health(struct store *store);

static inline bool store_is_poisoned(const struct store *store)
{
    return RELAXED_LOAD(&store->poison) != KEEL_OK;
}

void store_lock(struct store *store);

/* Also tells the host of poison that arose under the lock, so that its callback may call Keel. */
void store_unlock(struct store *store);

void store_notify(struct store *store, keel_event event);

/* A kept publication, or NULL with a message. Under the lock. */
struct manifest *store_find(const struct store *store, uint64_t id);

#endif
