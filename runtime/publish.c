/* The calls of <keel/store.h>, each of which hands over to the runtime's store. */
#include "runtime/runtime.h"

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
