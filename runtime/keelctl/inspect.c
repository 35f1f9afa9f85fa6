#include "runtime/keelctl/keelctl.h"
#include "runtime/store/catalog/catalog_copy.h"

struct holder {
    struct arena arena;
    struct store store;
};

keel_status inspection_open(struct inspection *inspection)
{
    TRY(keel_runtime_open(&inspection->runtime, NULL));
    inspection->arena = arena_new(sizeof(struct holder), SIZE_MAX);
    if (!inspection->arena)
        return KEEL_E_MEMORY;
    losses_init(&inspection->losses, &inspection->arena->account);
    struct store *store = &CONTAINER_OF(inspection->arena, struct holder, arena)->store;
    TRY(store_open(
        store, &inspection->arena->account,
        &(struct store_options){
            .path = inspection->path,
            .open_publication = inspection->publication,
            .chunk_cache_bytes = CHUNK_CACHE_BYTES,
            .mode = STORE_INSPECT,
            .damage = {inspection->salvages ? losses_add_message : NULL, &inspection->losses}}));
    inspection->store = store;
    inspection->saw_writer = catalog_has_writer(store->directory.io);
    return history_select(&inspection->selected, &store->history, inspection->publication);
}

/* Beside a writer, the directory is ahead of the catalog that was read, and nothing is lost. */
keel_status inspection_survey(struct findings *findings, const struct inspection *inspection)
{
    TRY(orphans_survey(findings, inspection->store));
    if (inspection->saw_writer || catalog_has_writer(inspection->store->directory.io))
        *findings = (struct findings){.catalog_is_whole = true};
    return KEEL_OK;
}

void inspection_close(struct inspection *inspection)
{
    keel_runtime_close(inspection->runtime);
    losses_free(&inspection->losses);
    if (inspection->store)
        store_close(inspection->store);
    if (inspection->arena)
        block_free(&inspection->arena->account.block);
}

keel_status inspection_open_spine(keel_spine **spine, const struct inspection *inspection,
                                  const struct manifest_spine *published)
{
    keel_diff_type type;
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .name = published->name,
                                  .shape = shape_record_stand_in(&type, &published->shape)};
    keel_status status = keel_spine_open(spine, inspection->runtime, &options);
    if (status == KEEL_E_ARGUMENT || status == KEEL_E_LIMIT)
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is damaged: %s", keel_error_message());
    return status;
}
