#include "runtime/store/publish/store.h"

#include "runtime/store/catalog/catalog_write.h"

/* So many that a merge all but never has to write to the catalog. */
#define RESERVED_FILES ((uint64_t)1 << 32)

static _Thread_local const struct store *locked_store;

void store_lock(struct store *store)
{
    (void)pthread_mutex_lock(&store->lock);
    locked_store = store;
}

void store_notify(struct store *store, keel_event event)
{
    if (!use_count_enter(&store->directory.visitors))
        return;
    store->listener.notify(store->listener.context, &event);
    use_count_leave(&store->directory.visitors);
}

/* The host's callback may leave a message of its own, so this sets the poison's again. */
static void announce_poison(struct store *store)
{
    store_notify(store, (keel_event){.kind = KEEL_EVENT_ERROR,
                                     .status = RELAXED_LOAD(&store->directory.health.poison),
                                     .message = store->directory.health.message});
    (void)health_check(&store->directory.health);
}

static void on_poison(struct health *health)
{
    struct store *store = CONTAINER_OF(health, struct store, directory.health);
    if (locked_store == store)
        store->poison_unannounced = true;
    else
        announce_poison(store);
}

void store_init(struct store *store, struct account *account, struct store_listener listener)
{
    store->directory.io.fd = store->directory.spare_fd = -1;
    store->directory.account = account;
    store->directory.health.on_poison = on_poison;
    store->listener = listener;
    store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    scratch_init(&store->constants, directory_payer(&store->directory, BLOCK_SETTLED), NULL, 0);
    scratch_init(&store->catalog_bytes, directory_payer(&store->directory, BLOCK_WORKSPACE), NULL,
                 0);
}

void store_unlock(struct store *store)
{
    directory_renew_spare(&store->directory);
    RELAXED_STORE(&store->catalog_memory, catalog_memory(&store->catalog));
    bool announce = store->poison_unannounced;
    store->poison_unannounced = false;
    locked_store = NULL;
    (void)pthread_mutex_unlock(&store->lock);
    if (announce)
        announce_poison(store);
}

void store_trim(struct store *store)
{
    chunk_cache_clear(store->directory.cache);
    store_lock(store);
    catalog_trim(&store->catalog);
    store_unlock(store);
}

keel_status store_check_writable(struct store *store)
{
    if (store->read_only)
        return FAIL(KEEL_E_CLOSED, "the store is open for reading only");
    return health_check(&store->directory.health);
}

keel_status store_note_commit(struct store *store, keel_status status)
{
    return status == IO_E_FULL ? KEEL_E_IO : health_poison(&store->directory.health, status);
}

keel_status store_reserve(struct store *store, uint64_t id)
{
    if (id < RELAXED_LOAD(&store->reserved_end))
        return KEEL_OK;
    TRY(health_check(&store->directory.health));
    uint64_t end = id + IO_SEAM(reserved_files, RESERVED_FILES);
    TRY(store_note_commit(store, catalog_reserve(&store->catalog, end)));
    RELAXED_STORE(&store->reserved_end, end);
    return KEEL_OK;
}

keel_status store_identify(uint64_t *id, struct store *store)
{
    *id = RELAXED_ADD(&store->next_file, 1);
    if (*id < RELAXED_LOAD(&store->reserved_end) || locked_store == store)
        return store_reserve(store, *id);
    store_lock(store);
    keel_status status = store_reserve(store, *id);
    store_unlock(store);
    return status;
}

_Static_assert(CATALOG_VERSION == FORMAT_VERSION, "the catalog must admit the files");

keel_status store_admit_format(struct store *store)
{
    if (!store->catalog.outdated)
        return KEEL_OK;
    TRY(health_check(&store->directory.health));
    return store_note_commit(store, catalog_upgrade(&store->catalog, store->history.kept));
}
