/* What an open store does for every thread: its lock, its identities, its poison and its names. */
#include "runtime/store/store.h"

#include <inttypes.h>
#include <stdio.h>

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
    if (!latch_enter(&store->visitors))
        return;
    store->host->notify(store->host, &event);
    latch_leave(&store->visitors);
}

/* The host's callback may leave a message of its own, so this sets the poison's again. */
static void announce_poison(struct store *store)
{
    store_notify(store, (keel_event){.kind = KEEL_EVENT_ERROR,
                                     .status = RELAXED_LOAD(&store->poison),
                                     .message = store->poison_message});
    (void)store_health(store);
}

void store_unlock(struct store *store)
{
    bool announce = store->poison_unannounced;
    store->poison_unannounced = false;
    locked_store = NULL;
    (void)pthread_mutex_unlock(&store->lock);
    if (announce)
        announce_poison(store);
}

keel_status store_health(struct store *store)
{
    keel_status poison = RELAXED_LOAD(&store->poison);
    if (poison == KEEL_OK)
        return KEEL_OK;
    /* Acquire: pairs with the release in store_poison(), so that the message is whole. */
    if (atomic_load_explicit(&store->poison_explained, memory_order_acquire))
        return FAIL(poison, "%s", store->poison_message);
    return FAIL(poison, "the store has failed");
}

keel_status store_poison(struct store *store, keel_status status)
{
    keel_status none = KEEL_OK;
    if (status == KEEL_OK)
        return KEEL_OK;
    if (!atomic_compare_exchange_strong_explicit(&store->poison, &none, status,
                                                 memory_order_relaxed, memory_order_relaxed))
        return store_health(store);
    (void)snprintf(store->poison_message, sizeof store->poison_message, "%s", keel_error_message());
    /* Release: pairs with the acquire in store_health(). */
    atomic_store_explicit(&store->poison_explained, true, memory_order_release);
    if (locked_store == store)
        store->poison_unannounced = true;
    else
        announce_poison(store);
    return status;
}

keel_status store_reserve(struct store *store, uint64_t id)
{
    if (id < RELAXED_LOAD(&store->reserved_end))
        return KEEL_OK;
    TRY(store_health(store));
    uint64_t end = id + IO_SEAM(reserved_files, RESERVED_FILES);
    TRY(store_poison(store, catalog_reserve(&store->catalog, end)));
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

struct manifest *store_find(const struct store *store, uint64_t id)
{
    for (struct manifest *manifest = store->kept; manifest; manifest = manifest->later)
        if (manifest->id == id)
            return manifest;
    if (store->kept)
        error_set("there is no publication %" PRIu64 ": the store keeps %" PRIu64 " to %" PRIu64,
                  id, store->kept->id, store->last_publication);
    else
        error_set("there is no publication %" PRIu64 ": the store has none", id);
    return NULL;
}

keel_status store_adopt(struct store *store, keel_spine *spine)
{
    if (!*keel_spine_name(spine))
        return KEEL_OK;
    store_lock(store);
    keel_status status =
        roster_add(&store->roster, store_payer(store, BLOCK_SETTLED), keel_spine_name(spine));
    const struct manifest_spine *published = manifest_find(store->current, keel_spine_name(spine));
    if (status == KEEL_OK && published)
        status = manifest_restore(spine, published);
    if (status != KEEL_OK)
        roster_remove(&store->roster, keel_spine_name(spine));
    store_unlock(store);
    return status;
}

void store_disown(struct store *store, keel_spine *spine)
{
    if (!*keel_spine_name(spine))
        return;
    store_lock(store);
    roster_remove(&store->roster, keel_spine_name(spine));
    store_unlock(store);
}
