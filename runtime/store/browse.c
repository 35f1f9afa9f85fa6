/* The calls of <keel/store.h> that show what is published. Callbacks run outside the lock. */
#include "runtime/runtime.h"

keel_status keel_runtime_recovered(uint64_t *id, keel_datum *blob, keel_runtime *runtime)
{
    struct store *store = NULL;
    TRY(runtime_store(&store, runtime, __func__));
    if (id)
        *id = store->recovered_id;
    if (blob)
        *blob = store->recovered_blob;
    return KEEL_OK;
}

static struct manifest *retain(struct manifest *manifest)
{
    if (manifest)
        block_retain(&manifest->block);
    return manifest;
}

/* The first kept publication after `id`. It lowers `*last` to the last there is, so that a walk
 * ends even if its callback publishes. */
static struct manifest *take_next(struct store *store, uint64_t id, uint64_t *last)
{
    store_lock(store);
    *last = min_u64(*last, store->last_publication);
    struct manifest *manifest = store->kept;
    while (manifest && manifest->id <= id)
        manifest = manifest->later;
    manifest = manifest && manifest->id <= *last ? retain(manifest) : NULL;
    store_unlock(store);
    return manifest;
}

keel_status keel_runtime_map_publications(keel_runtime *runtime,
                                          keel_publication_fn *on_publication, void *context)
{
    struct store *store = NULL;
    TRY(runtime_store(&store, runtime, __func__));
    REQUIRE(on_publication);
    uint64_t id = 0;
    uint64_t last = UINT64_MAX;
    for (struct manifest *manifest; (manifest = take_next(store, id, &last));) {
        id = manifest->id;
        on_publication(context,
                       &(keel_publication_info){sizeof(keel_publication_info), id, manifest->parent,
                                                manifest->blob, manifest->count});
        manifest_release(manifest);
    }
    return KEEL_OK;
}

keel_status keel_runtime_map_published_spines(keel_runtime *runtime, uint64_t publication,
                                              keel_published_spine_fn *on_spine, void *context)
{
    struct store *store = NULL;
    TRY(runtime_store(&store, runtime, __func__));
    REQUIRE(on_spine);
    store_lock(store);
    struct manifest *manifest =
        retain(publication ? store_find(store, publication) : store->current);
    store_unlock(store);
    if (!manifest)
        return publication ? KEEL_E_NOT_FOUND : KEEL_OK;
    for (size_t s = 0; s < manifest->count; s++) {
        const struct manifest_spine *spine = &manifest->spines[s];
        keel_diff_type type;
        on_spine(context,
                 &(keel_published_spine){.struct_size = sizeof(keel_published_spine),
                                         .name = spine->name,
                                         .shape = shape_record_export(&type, &spine->shape),
                                         .upper = frontier_export(manifest_upper(spine)),
                                         .batches = spine->count,
                                         .updates = manifest_updates(spine)});
    }
    manifest_release(manifest);
    return KEEL_OK;
}
