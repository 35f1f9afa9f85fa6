#include "runtime/store/publish/restore.h"

#include "spine/lifecycle.h"

#include <keel/read.h>

static keel_status restore_tombstones(struct tombstones **set, keel_spine *spine,
                                      const struct manifest_spine *published)
{
    for (size_t t = 0; t < published->tombstone_count; t++) {
        struct tombstone tombstone = published->tombstones[t].keys;
        size_t batches = published->tombstones[t].batches;
        tombstone.upper = batches != 0 ? published->batches[batches - 1].description.upper
                                       : (struct frontier){NULL, 0};
        tombstone.serial = max_u64(published->forgets, 1);
        struct tombstones *larger = NULL;
        TRY(tombstones_with(&larger, &spine->account, &spine->shape, *set, &tombstone));
        tombstones_release(*set);
        *set = larger;
    }
    return KEEL_OK;
}

keel_status restore_spine(keel_spine *spine, const struct manifest_spine *published)
{
    struct shape_record shape = shape_record_of(&spine->shape);
    if (!shape_record_equal(&shape, &published->shape))
        return FAIL(KEEL_E_ARGUMENT, "spine '%s' was published with the shape (%s), not (%s)",
                    published->name, shape_record_text(&published->shape).text,
                    shape_record_text(&shape).text);
    struct scratch scratch;
    uint64_t buffer[64];
    scratch_init(&scratch, spine_payer(spine, BLOCK_WORKSPACE), buffer, sizeof buffer);
    keel_batch **batches = scratch_take(&scratch, published->count * sizeof(keel_batch *));
    keel_status status = batches ? KEEL_OK : KEEL_E_MEMORY;
    size_t made = 0;
    while (status == KEEL_OK && made < published->count) {
        status = manifest_load_batch(&batches[made], &spine->account, &spine->shape,
                                     &published->batches[made]);
        made += status == KEEL_OK;
    }
    struct tombstones *tombstones = NULL;
    if (status == KEEL_OK)
        status = restore_tombstones(&tombstones, spine, published);
    if (status == KEEL_OK)
        status = spine_restore(spine, batches, made, tombstones, published->forgets);
    tombstones_release(tombstones);
    while (made > 0)
        keel_batch_release(batches[--made]);
    scratch_clear(&scratch);
    return status;
}

static bool has_compressed_chunk(const keel_batch *batch)
{
    for (uint32_t p = 0; p < batch->part_count; p++)
        for (uint32_t c = 0; c < batch->parts[p].run->count; c++)
            if (chunk_is_compressed(batch->parts[p].run->entries[c].chunk))
                return true;
    return false;
}

/* A host that has not asked for compression may count on the longer loan. */
static keel_status check_uncompressed(keel_spine *spine)
{
    keel_snapshot *snapshot = NULL;
    TRY(keel_snapshot_take(&snapshot, spine));
    bool compressed = false;
    for (size_t b = 0; b < keel_snapshot_batch_count(snapshot); b++)
        compressed |= has_compressed_chunk(keel_snapshot_batch(snapshot, b));
    keel_snapshot_release(snapshot);
    if (compressed)
        return FAIL(
            KEEL_E_ARGUMENT,
            "spine '%s' was published with compression, so it must be opened with that option",
            keel_spine_name(spine));
    return KEEL_OK;
}

keel_status store_adopt(struct store *store, keel_spine *spine)
{
    if (!*keel_spine_name(spine))
        return KEEL_OK;
    store_lock(store);
    if (store->closed) {
        store_unlock(store);
        return FAIL(KEEL_E_CLOSED, "the runtime is closed");
    }
    keel_status status =
        open_names_add(&store->open_names, directory_payer(&store->directory, BLOCK_SETTLED),
                       keel_spine_name(spine));
    const struct manifest_spine *published =
        status == KEEL_OK ? manifest_find(store->history.current, keel_spine_name(spine)) : NULL;
    if (published)
        status = restore_spine(spine, published);
    if (status == KEEL_OK && published && spine->shape.compression == KEEL_COMPRESSION_NONE)
        status = check_uncompressed(spine);
    if (status != KEEL_OK)
        open_names_remove(&store->open_names, keel_spine_name(spine));
    store_unlock(store);
    return status;
}

void store_disown(struct store *store, keel_spine *spine)
{
    if (!*keel_spine_name(spine))
        return;
    store_lock(store);
    open_names_remove(&store->open_names, keel_spine_name(spine));
    store_unlock(store);
}
