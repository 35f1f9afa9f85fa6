#include "runtime/store/publish/publish.h"

#include "alloc/probe.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/publish/commit.h"
#include "runtime/store/publish/completion.h"
#include "spine/spine.h"

#include <stdlib.h>

/* The next publication, as a change to the current one. */
struct change {
    keel_snapshot **snapshots; /* In the order of their spines' names. */
    size_t count;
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
    return complete_batches(store, batches, count, true);
}

static void draft_tombstones(struct manifest_spine *draft, const keel_snapshot *snapshot)
{
    for (size_t t = 0; t < tombstones_count(snapshot->tombstones); t++) {
        struct manifest_tombstone entry = {snapshot->tombstones->items[t], 0};
        if (!entry.keys.is_bound)
            entry.batches = list_search(snapshot, false, frontier_passes, entry.keys.upper);
        if (entry.keys.is_bound || entry.batches != 0)
            draft->tombstones[draft->tombstone_count++] = entry;
    }
}

/* Leaves `*edited` NULL if the current publication has the snapshot already. */
static keel_status describe_snapshot(struct manifest_spine **edited, struct store *store,
                                     struct scratch *scratch, const keel_snapshot *snapshot)
{
    const keel_spine *spine = snapshot_spine(snapshot);
    struct manifest_spine draft = {.name = keel_spine_name(spine),
                                   .shape = shape_record_of(&spine->shape),
                                   .count = keel_snapshot_batch_count(snapshot),
                                   .forgets = snapshot->forgets};
    draft.batches = scratch_take(scratch, draft.count * sizeof *draft.batches);
    draft.tombstones =
        scratch_take(scratch, tombstones_count(snapshot->tombstones) * sizeof *draft.tombstones);
    if (!draft.batches || !draft.tombstones)
        return KEEL_E_MEMORY;
    for (size_t b = 0; b < draft.count; b++)
        draft.batches[b] = manifest_batch_of(keel_snapshot_batch(snapshot, b));
    draft_tombstones(&draft, snapshot);
    const struct manifest_spine *published = manifest_find(store->history.current, draft.name);
    manifest_spine_number(&draft, published);
    if (published && published->forgets == draft.forgets && manifest_spine_equal(published, &draft))
        return KEEL_OK;
    keel_status status =
        manifest_spine_new(edited, directory_payer(&store->directory, BLOCK_SETTLED), &draft);
    if (status == KEEL_E_LIMIT)
        error_set("the publication would not reopen: %s", keel_error_message());
    return status;
}

static keel_status commit_snapshots(struct store *store, struct scratch *scratch,
                                    const struct change *change)
{
    struct spine_edit *edits = scratch_take(scratch, change->count * sizeof *edits);
    keel_status status = edits ? KEEL_OK : KEEL_E_MEMORY;
    size_t count = 0;
    for (size_t s = 0; status == KEEL_OK && s < change->count; s++) {
        struct manifest_spine *spine = NULL;
        status = describe_snapshot(&spine, store, scratch, change->snapshots[s]);
        if (spine)
            edits[count++] = (struct spine_edit){spine->name, spine};
    }
    if (status == KEEL_OK)
        status =
            store_commit(store, history_last_id(&store->history) + 1, edits, count, change->blob);
    while (count > 0)
        manifest_spine_release(edits[--count].spine);
    return status;
}

/* Leaves the lock after an attempt to commit, and tells of a success. */
static keel_status conclude(uint64_t *id, struct store *store, keel_status status)
{
    uint64_t published = history_last_id(&store->history);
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
    keel_status status = store_check_writable(store);
    if (status == KEEL_OK)
        status = complete_snapshots(store, scratch, change);
    return conclude(id, store,
                    status == KEEL_OK ? commit_snapshots(store, scratch, change) : status);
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
    return conclude(id, store,
                    store_commit(store, history_last_id(&store->history) + 1,
                                 &(struct spine_edit){name, NULL}, 1,
                                 store->history.current->blob));
}

static keel_status write_batch(keel_batch **written, keel_receipt *receipt, struct store *store,
                               keel_batch *batch)
{
    TRY(store_check_writable(store));
    TRY(complete_batches(store, &batch, 1, false));
    struct manifest_batch entry = manifest_batch_of(batch);
    struct disk_file *disk = entry.location.disk;
    if (disk) {
        disk->stays_whole = true;
        TRY(store_admit_format(store));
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
