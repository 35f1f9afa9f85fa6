/* The calls of <keel/store.h>, each of which hands over to the runtime's store. */
#include "runtime/runtime.h"

#include "runtime/store/publish/backup.h"
#include "runtime/store/publish/browse.h"
#include "runtime/store/publish/publish.h"

static keel_status check_has_store(const keel_runtime *runtime, const char *call)
{
    if (!runtime || !runtime_has_store(runtime))
        return FAIL(KEEL_E_ARGUMENT, "%s: %s", call,
                    runtime ? "the runtime has no store" : "`runtime` is null");
    return runtime_check_own(runtime);
}

keel_status keel_runtime_publish(uint64_t *id, keel_runtime *runtime,
                                 keel_snapshot *const *snapshots, size_t count, keel_datum blob)
{
    TRY(check_has_store(runtime, __func__));
    if (count > 0)
        REQUIRE(snapshots);
    return store_publish(id, &runtime->store, snapshots, count, blob);
}

keel_status keel_runtime_unpublish(uint64_t *id, keel_runtime *runtime, const char *name)
{
    TRY(check_has_store(runtime, __func__));
    REQUIRE(name);
    return store_unpublish(id, &runtime->store, name);
}

keel_status keel_runtime_write_batch(keel_batch **written, keel_receipt *receipt,
                                     keel_runtime *runtime, keel_batch *batch)
{
    TRY(check_has_store(runtime, __func__));
    REQUIRE(batch);
    return store_write_batch(written, receipt, &runtime->store, batch);
}

keel_status keel_runtime_recovered(uint64_t *id, keel_datum *blob, keel_runtime *runtime)
{
    TRY(check_has_store(runtime, __func__));
    if (id)
        *id = runtime->store.recovered_id;
    if (blob)
        *blob = runtime->store.recovered_blob;
    return KEEL_OK;
}

keel_status keel_runtime_map_publications(keel_runtime *runtime,
                                          keel_publication_fn *on_publication, void *context)
{
    TRY(check_has_store(runtime, __func__));
    REQUIRE(on_publication);
    store_map_publications(&runtime->store, on_publication, context);
    return KEEL_OK;
}

keel_status keel_runtime_map_published_spines(keel_runtime *runtime, uint64_t publication,
                                              keel_published_spine_fn *on_spine, void *context)
{
    TRY(check_has_store(runtime, __func__));
    REQUIRE(on_spine);
    return store_map_published_spines(&runtime->store, publication, on_spine, context);
}

keel_status keel_runtime_backup(keel_backup_info *info, keel_runtime *runtime, const char *path,
                                const keel_backup_options *options)
{
    TRY(check_has_store(runtime, __func__));
    REQUIRE(path);
    keel_backup_options settings;
    keel_backup_info ours = {0};
    TRY(struct_import(&settings, sizeof settings, options, "keel_backup_options"));
    if (info) /* Refuses a malformed one before anything is written. */
        TRY(struct_export(info, &ours, sizeof ours, "keel_backup_info"));
    TRY(store_backup(&ours, &runtime->store, path, &settings));
    return info ? struct_export(info, &ours, sizeof ours, "keel_backup_info") : KEEL_OK;
}

keel_status keel_store_restore(keel_backup_info *info, const char *backup, const char *path,
                               const keel_backup_options *options)
{
    REQUIRE(backup);
    REQUIRE(path);
    keel_backup_options settings;
    TRY(struct_import(&settings, sizeof settings, options, "keel_backup_options"));
    keel_runtime *reader = NULL;
    TRY(keel_runtime_open(&reader, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .store = backup,
                                                           .open_publication = settings.publication,
                                                           .store_access = KEEL_STORE_READ_ONLY}));
    keel_status status = keel_runtime_backup(info, reader, path, options);
    keel_runtime_close(reader);
    return status;
}
