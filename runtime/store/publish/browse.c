#include "runtime/store/publish/browse.h"

/* The first kept publication after `id`. It lowers `*last` to the last there is, so that a walk
 * ends even if its callback publishes. */
static struct manifest *take_next(struct store *store, uint64_t id, uint64_t *last)
{
    store_lock(store);
    *last = min_u64(*last, history_last_id(&store->history));
    struct manifest *manifest = store->history.kept.first;
    while (manifest && manifest->id <= id)
        manifest = manifest->later;
    manifest = manifest && manifest->id <= *last ? manifest_retain(manifest) : NULL;
    store_unlock(store);
    return manifest;
}

void store_map_publications(struct store *store, keel_publication_fn *on_publication, void *context)
{
    uint64_t id = 0;
    uint64_t last = UINT64_MAX;
    for (struct manifest *manifest; (manifest = take_next(store, id, &last));) {
        id = manifest->id;
        on_publication(context,
                       &(keel_publication_info){sizeof(keel_publication_info), id, manifest->parent,
                                                manifest->blob, manifest->count});
        manifest_release(manifest);
    }
}

keel_status store_map_published_spines(struct store *store, uint64_t publication,
                                       keel_published_spine_fn *on_spine, void *context)
{
    store_lock(store);
    struct manifest *manifest = manifest_retain(
        publication ? history_find(&store->history, publication) : store->history.current);
    store_unlock(store);
    if (!manifest)
        return publication ? KEEL_E_NOT_FOUND : KEEL_OK;
    struct manifest_walk walk = {.manifest = manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));) {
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
