#include "runtime/spines.h"

#include "runtime/sched/backpressure.h"
#include "runtime/sched/fuel.h"
#include "runtime/sched/maintenance.h"
#include "runtime/store/publish/restore.h"
#include "spine/lifecycle.h"

keel_status keel_spine_open(keel_spine **spine, keel_runtime *runtime,
                            const keel_spine_options *options)
{
    REQUIRE(spine);
    REQUIRE(runtime);
    return spines_open(spine, runtime, options, NULL, NULL);
}

keel_status spines_open(keel_spine **spine, keel_runtime *runtime,
                        const keel_spine_options *options, spine_fill_fn *fill, void *context)
{
    TRY(runtime_check_own(runtime));
    keel_spine_options ours;
    TRY(struct_import(&ours, sizeof ours, options, "keel_spine_options"));
    struct spine_config config = {
        ours.name,    ours.shape,  ours.backlog_limit, ours.strong_check, ours.compact_encoding,
        ours.context, ours.filter, ours.compression};
    keel_spine *opened = NULL;
    keel_status status = spine_new(&opened, sizeof(struct scheduled_spine), &runtime->arena,
                                   &runtime->scheduler.owner, &config);
    if (!opened)
        return status;
    RELAXED_ADD(&runtime->references, 1);
    if (status == KEEL_OK && runtime_has_store(runtime))
        status = store_adopt(&runtime->store, opened);
    if (status == KEEL_OK) {
        status = fill ? fill(opened, context) : KEEL_OK;
        if (status == KEEL_OK)
            status = table_add(&runtime->scheduler.table, opened);
        if (status != KEEL_OK && runtime_has_store(runtime))
            store_disown(&runtime->store, opened);
    }
    /* A recovered spine may owe a sweep. */
    if (status == KEEL_OK && spine_has_work(opened, (struct effort){0})) {
        maintenance_watch(opened);
        scheduler_mark_ready(opened);
    }
    if (status == KEEL_OK)
        *spine = opened;
    else
        spine_free(opened, false);
    return status;
}

void keel_spine_close(keel_spine *spine)
{
    if (spine && !runtime_is_inherited(runtime_of(spine)))
        spines_close(spine, true);
}

void spines_close(keel_spine *spine, bool releases_type)
{
    keel_runtime *runtime = runtime_of(spine);
    events_close_spine(&runtime->events, spine);
    table_remove(&runtime->scheduler.table, spine);
    if (runtime_has_store(runtime))
        store_disown(&runtime->store, spine);
    /* Release: these pair with the acquires in count_outputs(). */
    atomic_fetch_add_explicit(&runtime->outputs_retained,
                              RELAXED_LOAD(&spine_merged(spine)->outputs_retained),
                              memory_order_release);
    atomic_fetch_add_explicit(&runtime->outputs_spilled,
                              RELAXED_LOAD(&spine_merged(spine)->outputs_spilled),
                              memory_order_release);
    RELAXED_ADD(&runtime->references, 1);
    spine_free(spine, releases_type);
    backpressure_offer_spill_room(&runtime->scheduler);
    runtime_release(runtime);
}

keel_status keel_runtime_map_spines(keel_runtime *runtime, keel_spine_fn *on_spine, void *context)
{
    REQUIRE(runtime);
    REQUIRE(on_spine);
    table_each(&runtime->scheduler.table, MARK_OPEN, on_spine, context);
    return KEEL_OK;
}

keel_status keel_runtime_limit_merge_rate(keel_runtime *runtime, uint64_t bytes_per_second)
{
    REQUIRE(runtime);
    TRY(runtime_check_own(runtime));
    if (bytes_per_second != 0 && bytes_per_second < KEEL_MIN_MERGE_RATE)
        return FAIL(KEEL_E_ARGUMENT,
                    "a merge rate must be 0, for no limit, or at least %d bytes a second",
                    KEEL_MIN_MERGE_RATE);
    rate_limit_set(&runtime->scheduler.rate_limit, bytes_per_second);
    parking_wake_all(&runtime->scheduler.parking);
    return KEEL_OK;
}

keel_status keel_runtime_work(keel_work *done, keel_runtime *runtime, uint64_t fuel,
                              keel_effort effort)
{
    REQUIRE(runtime);
    TRY(runtime_check_own(runtime));
    struct effort ours;
    TRY(effort_import(&ours, effort));
    keel_work work = {0};
    keel_status status = fuel_spend_in_turns(&work, &runtime->scheduler, fuel, ours);
    if (done)
        *done = work;
    return status;
}
