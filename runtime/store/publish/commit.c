#include "runtime/store/publish/commit.h"

#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/catalog/pins.h"
#include "runtime/store/publish/repack.h"

static keel_status write_commit(struct store *store, const struct manifest *manifest,
                                uint64_t oldest_kept)
{
    struct directory *directory = &store->directory;
    TRY(health_check(&directory->health));
    TRY(store_admit_format(store));
    struct intent next = {RELAXED_LOAD(&store->reserved_end), manifest->id};
    TRY(health_note(&directory->health, intent_advance(&store->intent, directory->io, next)));
    directory->names_unsynced |= history_may_add_files(&store->history, manifest);
    TRY(directory_sync_names(directory));
    catalog_delay_checkpoints(&store->catalog, pins_catalog_is_being_read(directory->io));
    return store_note_commit(
        store, catalog_publish(&store->catalog, store->history.kept.last, manifest, oldest_kept));
}

keel_status store_commit(struct store *store, uint64_t id, const struct spine_edit *edits,
                         size_t count, keel_datum blob)
{
    TRY(store_check_writable(store));
    const struct manifest *base = store->history.current;
    struct manifest *manifest = NULL;
    TRY(manifest_new(&manifest, directory_payer(&store->directory, BLOCK_SETTLED), base, edits,
                     count, blob));
    manifest->id = id;
    manifest->parent = base ? base->id : 0;
    uint64_t oldest_kept = id - min_u64(id - 1, store->keep_publications);
    repack(&manifest, store);
    keel_status status = write_commit(store, manifest, oldest_kept);
    if (status != KEEL_OK) {
        manifest_release(manifest);
        return status;
    }
    history_append(&store->history, manifest);
    while ((manifest = history_forget(&store->history, oldest_kept - 1)))
        pinned_add_publication(&store->pinned, manifest);
    (void)pinned_review(&store->pinned, store->directory.io);
    RELAXED_ADD(&store->publications, 1);
    return KEEL_OK;
}
