/* Opening spines in a runtime, feeding them, and freeing them. */
#include "runtime/runtime.h"

#include "alloc/probe.h"
#include "spine/stats.h"

/* With no workers, an insert pays for this many passes over its rows. Merging an update takes one
 * for each tier and three for churn, so this keeps up with any spine that fits a machine. */
enum {
    FUEL_PER_ROW = 16,
    FUEL_PER_BATCH = 256
};

keel_status keel_spine_open(keel_spine **spine, keel_runtime *runtime,
                            const keel_spine_options *options)
{
    REQUIRE(spine);
    REQUIRE(runtime);
    keel_spine_options ours;
    TRY(struct_import(&ours, sizeof ours, options, "keel_spine_options"));
    struct spine_config config = {
        ours.name,   ours.shape, ours.backlog_limit, ours.strong_check, ours.compact_encoding,
        ours.context};
    keel_spine *opened = NULL;
    keel_status status = spine_new(&opened, sizeof(struct scheduled_spine), &runtime->arena,
                                   &runtime->host, &config);
    if (!opened)
        return status;
    RELAXED_ADD(&runtime->references, 1);
    if (status == KEEL_OK && runtime->host.sink)
        status = store_adopt(&runtime->store, opened);
    if (status == KEEL_OK) {
        status = table_add(&runtime->table, opened);
        if (status != KEEL_OK && runtime->host.sink)
            store_disown(&runtime->store, opened);
    }
    if (status == KEEL_OK)
        *spine = opened;
    else
        spine_free(opened, false);
    return status;
}

void keel_spine_close(keel_spine *spine)
{
    if (!spine)
        return;
    keel_runtime *runtime = runtime_of(spine);
    table_remove(&runtime->table, spine);
    if (runtime->host.sink)
        store_disown(&runtime->store, spine);
    RELAXED_ADD(&runtime->outputs_retained, RELAXED_LOAD(&spine->merged.outputs_retained));
    RELAXED_ADD(&runtime->outputs_spilled, RELAXED_LOAD(&spine->merged.outputs_spilled));
    RELAXED_ADD(&runtime->references, 1);
    spine_free(spine, true);
    runtime_offer_spill_room(runtime);
    runtime->host.release(&runtime->host);
}

keel_status keel_spine_get_stats(keel_spine_stats *stats, keel_spine *spine)
{
    REQUIRE(spine);
    keel_spine_stats ours = spine_statistics(spine);
    ours.slot = scheduled(spine)->slot;
    ours.stalls = RELAXED_LOAD(&scheduled(spine)->stalls);
    return struct_export(stats, &ours, sizeof ours, "keel_spine_stats");
}

keel_status keel_spine_finish(keel_spine *spine)
{
    REQUIRE(spine);
    TRY(spine_finish(spine));
    runtime_offer_room(spine);
    return KEEL_OK;
}

static keel_status try_insert(keel_spine *spine, keel_batch *batch)
{
    TRY(runtime_check_open(runtime_of(spine)));
    TRY(spine_health(spine));
    return spine_insert(spine, batch);
}

/* The batch is in, so a merge that fails here is the next call's error. */
static void pay_fuel(keel_spine *spine, uint64_t rows)
{
    uint64_t fuel = rows * FUEL_PER_ROW + FUEL_PER_BATCH;
    if (runtime_of(spine)->worker_count == 0 && spine_has_work(spine, (struct effort){0}))
        (void)runtime_spend(&(keel_work){0}, spine, fuel, (struct effort){0});
}

static void count_stall(keel_spine *spine)
{
    RELAXED_ADD(&scheduled(spine)->stalls, 1);
    PROBE(stall, spine->shape.spine_name, 0, 0);
}

static keel_status help(keel_spine *spine)
{
    return runtime_spend(&(keel_work){0}, spine, 1, (struct effort){.redo = true});
}

keel_status keel_spine_insert(keel_spine *spine, keel_batch *batch)
{
    REQUIRE(spine);
    REQUIRE(batch);
    uint64_t rows = batch->totals.rows;
    keel_status status = try_insert(spine, batch);
    if (status == KEEL_E_WOULD_BLOCK)
        count_stall(spine);
    while (status == KEEL_E_WOULD_BLOCK) {
        TRY(help(spine));
        if (spine_has_room(spine))
            status = try_insert(spine, batch);
    }
    TRY(status);
    pay_fuel(spine, rows);
    /* One slice now and then, as the bound nears, spares a long stall at it. */
    if (runtime_of(spine)->worker_count != 0 && spine_is_pressed(spine))
        (void)runtime_spend(&(keel_work){0}, spine, 1, (struct effort){.brief = true});
    /* Past the bound on overdraft, a writer spills its own. */
    while (runtime_is_overdrawn(runtime_of(spine)) && spine_is_overdrawn(spine) &&
           help(spine) == KEEL_OK) {
    }
    return KEEL_OK;
}

static keel_status insert_within_bounds(keel_spine *spine, keel_batch *batch)
{
    keel_runtime *runtime = runtime_of(spine);
    bool may_overdraw = batch->overdrawn || batch->shape != &spine->shape;
    if (!may_overdraw || !runtime_is_overdrawn(runtime))
        return try_insert(spine, batch);
    TRY(runtime_check_open(runtime));
    TRY(spine_health(spine));
    return FAIL(KEEL_E_WOULD_BLOCK,
                "the batch does not fit the allowance, and others wait to spill");
}

keel_status keel_spine_try_insert(keel_spine *spine, keel_batch *batch)
{
    REQUIRE(spine);
    REQUIRE(batch);
    uint64_t rows = batch->totals.rows;
    keel_status status = insert_within_bounds(spine, batch);
    if (status == KEEL_E_WOULD_BLOCK) {
        count_stall(spine);
        /* Acquire-release: these pair with take_wish(). Room that came before them is seen by the
         * second try, and room that comes after them is announced. */
        atomic_exchange_explicit(&scheduled(spine)->wants_room, true, memory_order_acq_rel);
        atomic_exchange_explicit(&runtime_of(spine)->wants_spills, true, memory_order_acq_rel);
        status = insert_within_bounds(spine, batch);
    }
    TRY(status);
    pay_fuel(spine, rows);
    return KEEL_OK;
}
