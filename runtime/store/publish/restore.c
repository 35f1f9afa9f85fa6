#include "runtime/store/publish/restore.h"

#include "spine/lifecycle.h"

keel_status restore_spine(keel_spine *spine, const struct manifest_spine *published)
{
    struct shape_record shape = shape_record_of(&spine->shape);
    if (!shape_record_equal(&shape, &published->shape))
        return FAIL(KEEL_E_ARGUMENT, "spine '%s' was published with the shape (%s), not (%s)",
                    published->name, shape_record_text(&published->shape).text,
                    shape_record_text(&shape).text);
    if (published->count == 0)
        return KEEL_OK;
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
    if (status == KEEL_OK)
        status = spine_restore(spine, batches, made);
    while (made > 0)
        keel_batch_release(batches[--made]);
    scratch_clear(&scratch);
    return status;
}

keel_status store_adopt(struct store *store, keel_spine *spine)
{
    if (!*keel_spine_name(spine))
        return KEEL_OK;
    store_lock(store);
    keel_status status =
        open_names_add(&store->open_names, directory_payer(&store->directory, BLOCK_SETTLED),
                       keel_spine_name(spine));
    const struct manifest_spine *published =
        manifest_find(store->history.current, keel_spine_name(spine));
    if (status == KEEL_OK && published)
        status = restore_spine(spine, published);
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
