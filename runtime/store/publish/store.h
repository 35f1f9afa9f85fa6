/* A store: a directory of batch files, and the catalog that says which of them are published.
 *
 * What makes a crash safe is one order, kept for every file:
 *
 *     reserve its identity, write it, sync it, rename it, sync the directory, commit a publication
 *
 * and that a complete file is deleted only after a durable commit that no longer needs it. So the
 * catalog never names a file that is not whole.
 *
 * Merges and readers take no lock here. Everything that touches the catalog does. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_STORE_H
#define KEEL_RUNTIME_STORE_PUBLISH_STORE_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/history.h"
#include "runtime/store/catalog/intent.h"
#include "runtime/store/publish/open_names.h"
#include "runtime/store/publish/pinned.h"
#include "spine/merge/placement.h"
#include <keel/event.h>

/* Who hears of the store's events. `notify` fills in `struct_size`, and may be NULL if the store is
 * only read. */
struct store_listener {
    void (*notify)(void *context, keel_event *event);
    void *context;
};

/* Spines and files point into this, so it lives as long as their arena. */
struct store {
    struct sink sink;
    struct directory directory;
    struct store_listener listener;
    bool read_only;
    unsigned keep_publications;
    uint64_t recovered_id;
    keel_datum recovered_blob;
    uint64_t set_aside_files; /* As the store was opened. */
    uint64_t set_aside_bytes;
    struct scratch constants; /* Holds the recovered blob, and the directory's path. */
    _Atomic uint64_t next_file;
    _Atomic uint64_t reserved_end;
    _Atomic uint64_t publications; /* Made since the store was opened. */
    _Atomic size_t catalog_memory; /* As of the last unlocking. */

    pthread_mutex_t lock; /* For all that follows. */
    struct catalog catalog;
    struct vfs_copy catalog_copy; /* What `catalog` reads, if the store is only read. */
    struct scratch catalog_bytes;
    struct history history;
    struct pinned pinned;
    struct intent intent;
    struct open_names open_names;
    /* Since the files were last surveyed for repacking, if they have been. */
    uint64_t dropped_bytes;
    bool surveyed;
    bool poison_unannounced;
    bool closed; /* Under the lock, since spines are split and closed while it closes. */
};

/* Sets up a store that is all zero, without touching the disk. */
void store_init(struct store *store, struct account *account, struct store_listener listener);

void store_lock(struct store *store);

/* Also announces poison that arose under the lock, so that the host's callback may call Keel. */
void store_unlock(struct store *store);

/* Empties its caches. Takes the lock. */
void store_trim(struct store *store);

/* Tells the listener, unless the store is closed. Not under the lock. */
void store_notify(struct store *store, keel_event event);

/* Refuses a store that is only read, or gives its poison. */
keel_status store_check_writable(struct store *store);

/* Takes the outcome of a write to the catalog. Every failure but a full disk is poison. */
keel_status store_note_commit(struct store *store, keel_status status);

/* Converts a catalog of format 1, before anything in the store uses format 2. So wherever a crash
 * falls, an earlier release either refuses the store or meets only what it can read. Under the
 * lock. */
keel_status store_admit_format(struct store *store);

/* Takes an identity for a new file, with or without the lock. */
keel_status store_identify(uint64_t *id, struct store *store);

/* Makes sure that the catalog has reserved `id`. Under the lock. */
keel_status store_reserve(struct store *store, uint64_t id);

#endif
