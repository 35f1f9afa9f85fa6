#include "runtime/store/publish/publish.h"

#include "alloc/probe.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/publish/completion.h"
#include "runtime/store/publish/repack.h"
#include "spine/spine.h"

#include <stdlib.h>

/* The next publication, as a change to the current one. */
struct change {
    keel_snapshot **snapshots; /* In the order of their spines' names. */
    size_t count;
    const char *dropped;
    keel_datum blob;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(snapshot_spine(*(keel_snapshot *const *)a)->shape.spine_name,
                  snapshot_spine(*(keel_snapshot *const *)b)->shape.spine_name);
}

static keel_status sort_snapshots(struct change *change, struct scratch *scratch,
                                  keel_snapshot *const *snapshots)
{
    change->snapshots = scratch_take(scratch, change->count * sizeof(keel_snapshot *));
    if (!change->snapshots)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < change->count; i++) {
        if (!snapshots[i])
            return FAIL(KEEL_E_ARGUMENT, "snapshot %zu is null", i);
        if (snapshot_spine(snapshots[i])->account.arena != scratch->payer.account->arena)
            return FAIL(KEEL_E_ARGUMENT, "snapshot %zu belongs to another runtime", i);
        if (!*keel_spine_name(snapshot_spine(snapshots[i])))
            return FAIL(KEEL_E_ARGUMENT, "snapshot %zu is of a spine without a name", i);
        change->snapshots[i] = snapshots[i];
    }
    qsort(change->snapshots, change->count, sizeof(keel_snapshot *), compare_names);
    for (size_t i = 1; i < change->count; i++)
        if (compare_names(&change->snapshots[i - 1], &change->snapshots[i]) == 0)
            return FAIL(KEEL_E_ARGUMENT, "two snapshots are of the spine '%s'",
                        keel_spine_name(snapshot_spine(change->snapshots[i])));
    return KEEL_OK;
}

/* Threads that race to publish one spine must not undo what the other was promised. */
static keel_status check_progress(const struct store *store, const keel_snapshot *snapshot)
{
    const keel_spine *spine = snapshot_spine(snapshot);
    const struct manifest_spine *published =
        manifest_find(store->history.current, keel_spine_name(spine));
    struct frontier upper = list_upper(snapshot);
    if (published && snapshot->forgets < published->forgets)
        return FAIL(KEEL_E_FRONTIER,
                    "spine '%s' is published without keys that it has forgotten since its snapshot "
                    "was taken",
                    keel_spine_name(spine));
    if (!published || frontier_at_most(manifest_upper(published), upper))
        return KEEL_OK;
    unsigned dims = spine->shape.stated.time_dims;
    return FAIL(KEEL_E_FRONTIER, "spine '%s' is published up to %s, but its snapshot ends at %s",
                keel_spine_name(spine), frontier_text(manifest_upper(published), dims).text,
                frontier_text(upper, dims).text);
}

static keel_status complete_snapshots(struct store *store, struct scratch *scratch,
                                      const struct change *change)
{
    size_t count = 0;
    for (size_t s = 0; s < change->count; s++) {
        TRY(check_progress(store, change->snapshots[s]));
        count += keel_snapshot_batch_count(change->snapshots[s]);
    }
    keel_batch **batches = scratch_take(scratch, count * sizeof(keel_batch *));
    if (!batches)
        return KEEL_E_MEMORY;
    keel_batch **next = batches;
    for (size_t s = 0; s < change->count; s++)
        for (size_t b = 0; b < keel_snapshot_batch_count(change->snapshots[s]); b++)
            *next++ = keel_snapshot_batch(change->snapshots[s], b);
    for (size_t s = 0; s < change->count; s++)
        if (change->snapshots[s]->tombstones)
            TRY(store_admit_format(store));
    return complete_batches(store, batches, count, true);
}

static keel_status add_tombstones(struct manifest *manifest, const keel_snapshot *snapshot)
{
    for (size_t t = 0; t < tombstones_count(snapshot->tombstones); t++) {
        struct manifest_tombstone entry = {snapshot->tombstones->items[t], 0};
        if (!entry.keys.is_bound)
            entry.batches = list_search(snapshot, false, frontier_passes, entry.keys.upper);
        if (entry.keys.is_bound || entry.batches != 0)
            TRY(manifest_add_tombstone(manifest, &entry));
    }
    return KEEL_OK;
}

static keel_status add_snapshot(struct manifest *manifest, const keel_snapshot *snapshot)
{
    const keel_spine *spine = snapshot_spine(snapshot);
    struct shape_record shape = shape_record_of(&spine->shape);
    size_t count = keel_snapshot_batch_count(snapshot);
    TRY(manifest_add_spine(manifest, keel_spine_name(spine), &shape, count));
    manifest->spines[manifest->count - 1].forgets = snapshot->forgets;
    for (size_t b = 0; b < count; b++) {
        const keel_batch *batch = keel_snapshot_batch(snapshot, b);
        struct manifest_batch entry = {batch->description, batch->totals.rows,
                                       batch_location_of(batch)};
        TRY(manifest_add_batch(manifest, &entry));
    }
    return add_tombstones(manifest, snapshot);
}

/* Merges the spines of `base`, which may be NULL, with the change's. */
static keel_status add_spines(struct manifest *manifest, const struct manifest *base,
                              const struct change *change)
{
    size_t next = 0;
    for (size_t s = 0; base && s < base->count; s++) {
        const struct manifest_spine *spine = &base->spines[s];
        bool keep = !change->dropped || strcmp(change->dropped, spine->name) != 0;
        for (; next < change->count; next++) {
            int order =
                strcmp(keel_spine_name(snapshot_spine(change->snapshots[next])), spine->name);
            if (order > 0)
                break;
            keep &= order != 0;
            TRY(add_snapshot(manifest, change->snapshots[next]));
        }
        if (keep)
            TRY(manifest_carry_over(manifest, spine));
    }
    for (; next < change->count; next++)
        TRY(add_snapshot(manifest, change->snapshots[next]));
    return KEEL_OK;
}

static keel_status write_commit(struct store *store, const struct manifest *manifest,
                                uint64_t oldest_kept)
{
    struct directory *directory = &store->directory;
    TRY(health_check(&directory->health));
    struct intent next = {RELAXED_LOAD(&store->reserved_end), manifest->id};
    TRY(health_note(&directory->health, intent_advance(&store->intent, directory->io, next)));
    directory->names_unsynced |= history_adds_files(&store->history, manifest);
    TRY(directory_sync_names(directory));
    return store_note_commit(store, catalog_publish(&store->catalog, manifest, oldest_kept));
}

static keel_status commit(struct store *store, const struct change *change)
{
    const struct manifest *base = store->history.current;
    struct manifest *manifest = NULL;
    TRY(manifest_new(&manifest, directory_payer(&store->directory, BLOCK_SETTLED), change->blob,
                     change->count + (base ? base->count : 0)));
    manifest->id = store->history.last + 1;
    manifest->parent = base ? base->id : 0;
    uint64_t oldest_kept = manifest->id - min_u64(manifest->id - 1, store->keep_publications);
    keel_status status = add_spines(manifest, base, change);
    if (status == KEEL_E_LIMIT)
        error_set("the publication would not reopen: %s", keel_error_message());
    if (status == KEEL_OK) {
        repack(&manifest, store);
        status = write_commit(store, manifest, oldest_kept);
    }
    if (status != KEEL_OK) {
        manifest_release(manifest);
        return status;
    }
    history_append(&store->history, manifest);
    history_forget(&store->history, oldest_kept - 1);
    RELAXED_ADD(&store->publications, 1);
    return KEEL_OK;
}

/* Leaves the lock after an attempt to commit, and tells of a success. */
static keel_status conclude(uint64_t *id, struct store *store, keel_status status)
{
    uint64_t published = store->history.last;
    if (status == KEEL_OK)
        PROBE(publish, published, store->history.current->count, store->history.current->blob.size);
    store_unlock(store);
    TRY(status);
    if (id)
        *id = published;
    store_notify(store, (keel_event){.kind = KEEL_EVENT_PUBLISHED, .id = published});
    return KEEL_OK;
}

static keel_status publish(uint64_t *id, struct store *store, struct scratch *scratch,
                           const struct change *change)
{
    store_lock(store);
    keel_status status = health_check(&store->directory.health);
    if (status == KEEL_OK)
        status = complete_snapshots(store, scratch, change);
    return conclude(id, store, status == KEEL_OK ? commit(store, change) : status);
}

keel_status store_publish(uint64_t *id, struct store *store, keel_snapshot *const *snapshots,
                          size_t count, keel_datum blob)
{
    if (!blob.data && blob.size != 0)
        return FAIL(KEEL_E_ARGUMENT, "the blob must be bytes, not an integer");
    if (blob.size > KEEL_MAX_BLOB_BYTES || count > KEEL_MAX_SPINES)
        return FAIL(KEEL_E_LIMIT, "one call publishes at most %zu spines and a blob of %zu bytes",
                    KEEL_MAX_SPINES, KEEL_MAX_BLOB_BYTES);
    struct scratch scratch;
    uint64_t buffer[128];
    scratch_init(&scratch, directory_payer(&store->directory, BLOCK_WORKSPACE), buffer,
                 sizeof buffer);
    struct change change = {.count = count, .blob = blob};
    keel_status status = sort_snapshots(&change, &scratch, snapshots);
    if (status == KEEL_OK)
        status = publish(id, store, &scratch, &change);
    scratch_clear(&scratch);
    return status;
}

keel_status store_unpublish(uint64_t *id, struct store *store, const char *name)
{
    store_lock(store);
    if (!manifest_find(store->history.current, name))
        return conclude(id, store, FAIL(KEEL_E_NOT_FOUND, "no spine '%.300s' is published", name));
    struct change change = {.dropped = name, .blob = store->history.current->blob};
    return conclude(id, store, commit(store, &change));
}

static keel_status write_batch(keel_batch **written, keel_receipt *receipt, struct store *store,
                               keel_batch *batch)
{
    TRY(health_check(&store->directory.health));
    TRY(complete_batches(store, &batch, 1, false));
    struct manifest_batch entry = {batch->description, batch->totals.rows,
                                   batch_location_of(batch)};
    struct disk_file *disk = entry.location.disk;
    if (disk) {
        disk->stays_whole = true;
        TRY(directory_sync_names(&store->directory));
        TRY(store_note_commit(store, catalog_record(&store->catalog, disk)));
        *receipt =
            (keel_receipt){.file = disk->id, .bytes = disk->bytes, .checksum = disk->checksum};
        memcpy(receipt->name, disk->final_name, sizeof disk->final_name);
    }
    if (!written)
        return KEEL_OK;
    TRY(manifest_load_batch(written, batch->block.account, batch->shape, &entry));
    (*written)->since_rank = batch->since_rank;
    (*written)->fresh = batch->fresh;
    return KEEL_OK;
}

keel_status store_write_batch(keel_batch **written, keel_receipt *receipt, struct store *store,
                              keel_batch *batch)
{
    if (batch->block.account->arena != store->directory.account->arena)
        return FAIL(KEEL_E_ARGUMENT, "the batch belongs to another runtime");
    if (batch->view)
        return FAIL(KEEL_E_ARGUMENT, "a view of a merger cannot be written");
    keel_receipt ours = {0};
    if (receipt) /* Refuses a malformed one before anything is written. */
        TRY(struct_export(receipt, &ours, sizeof ours, "keel_receipt"));
    store_lock(store);
    keel_status status = write_batch(written, &ours, store, batch);
    store_unlock(store);
    TRY(status);
    return receipt ? struct_export(receipt, &ours, sizeof ours, "keel_receipt") : KEEL_OK;
}
