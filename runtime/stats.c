/* A runtime's figures, and those that it adds to a spine's. */
#include "spine/stats.h"

#include "alloc/heap_map.h"
#include "runtime/runtime.h"

keel_status keel_spine_get_stats(keel_spine_stats *stats, keel_spine *spine)
{
    REQUIRE(spine);
    keel_spine_stats ours = spine_statistics(spine);
    ours.slot = scheduled(spine)->slot;
    ours.stalls = RELAXED_LOAD(&scheduled(spine)->stalls);
    return struct_export(stats, &ours, sizeof ours, "keel_spine_stats");
}

static void add_outputs(void *context, keel_spine *spine)
{
    keel_runtime_stats *stats = context;
    stats->outputs_retained += RELAXED_LOAD(&spine_merged(spine)->outputs_retained);
    stats->outputs_spilled += RELAXED_LOAD(&spine_merged(spine)->outputs_spilled);
}

static uint64_t no_less_than_before(_Atomic size_t *reported, uint64_t count)
{
    peak_raise(reported, count);
    return RELAXED_LOAD(reported);
}

/* A spine that is being closed is in neither the table nor the totals, so the sum may be short. */
static void count_outputs(keel_runtime_stats *stats, keel_runtime *runtime)
{
    /* Acquire: these pair with the releases in keel_spine_close(), so a spine that is in the totals
     * is not also found in the table. */
    stats->outputs_retained =
        atomic_load_explicit(&runtime->outputs_retained, memory_order_acquire);
    stats->outputs_spilled = atomic_load_explicit(&runtime->outputs_spilled, memory_order_acquire);
    table_each(&runtime->scheduler.table, MARK_OPEN, add_outputs, stats);
    stats->outputs_retained =
        no_less_than_before(&runtime->reported_retained, stats->outputs_retained);
    stats->outputs_spilled =
        no_less_than_before(&runtime->reported_spilled, stats->outputs_spilled);
}

keel_status keel_runtime_get_stats(keel_runtime_stats *stats, keel_runtime *runtime)
{
    REQUIRE(runtime);
    const struct directory *directory = &runtime->store.directory;
    keel_runtime_stats ours = {
        .spines = RELAXED_LOAD(&runtime->scheduler.table.count),
        .workers = runtime->scheduler.owner.workers,
        .kernels = runtime->scheduler.owner.kernels->name,
        .peak = stripes_peak(&runtime->arena.stripes),
        .lease_retries = RELAXED_LOAD(&runtime->arena.allowance.retries),
        .publications = RELAXED_LOAD(&runtime->store.publications),
        .poison = health_check(&runtime->store.directory.health),
        .store_descriptors = RELAXED_LOAD(&directory->descriptors.used),
        .store_descriptor_limit = RELAXED_LOAD(&directory->descriptors.limit),
        .store_mappings = RELAXED_LOAD(&directory->mappings.used),
        .store_mapping_limit = RELAXED_LOAD(&directory->mappings.limit),
        .shared_spill_bytes = RELAXED_LOAD(&directory->shared.bytes),
        .merge_rate_limit = RELAXED_LOAD(&runtime->scheduler.rate_limit.bytes_per_second),
        .throttled_nanoseconds = RELAXED_LOAD(&runtime->scheduler.rate_limit.waited_ns),
        .catalog_bytes = RELAXED_LOAD(&runtime->store.catalog_memory),
        .set_aside_files = runtime->store.set_aside_files,
        .set_aside_bytes = runtime->store.set_aside_bytes,
    };
    if (directory->cache) {
        ours.chunk_cache_bytes = RELAXED_LOAD(&directory->cache->bytes);
        ours.chunk_cache_hits = RELAXED_LOAD(&directory->cache->hits);
        ours.chunk_cache_misses = RELAXED_LOAD(&directory->cache->misses);
    }
    const struct parking *parking = &runtime->scheduler.parking;
    for (unsigned i = 0; i < parking->count; i++) {
        ours.worker_parks += RELAXED_LOAD(&parking->sleepers[i].parks);
        ours.worker_wakeups += RELAXED_LOAD(&parking->sleepers[i].woken);
    }
    count_outputs(&ours, runtime);
    return struct_export(stats, &ours, sizeof ours, "keel_runtime_stats");
}

static void add_usage(void *context, keel_spine *spine)
{
    keel_usage *total = context;
    keel_usage part = spine_usage(spine);
    footprint_add(&total->batches, part.batches);
    footprint_add(&total->mergers, part.mergers);
    footprint_add(&total->batchers, part.batchers);
    footprint_add(&total->workspace, part.workspace);
    footprint_add(&total->overhead, part.overhead);
}

keel_status keel_runtime_get_usage(keel_usage *usage, keel_runtime *runtime)
{
    REQUIRE(runtime);
    struct arena *arena = &runtime->arena;
    keel_usage ours = {.overhead = meter_read(&arena->account.live.now),
                       .retired = stripes_read(&arena->stripes, POOL_RETIRED),
                       .cached = page_pool_cached(&arena->pages)};
    table_each(&runtime->scheduler.table, MARK_OPEN, add_usage, &ours);
    ours.total = stripes_read(&arena->stripes, POOL_LIVE);
    footprint_add(&ours.total, ours.retired);
    footprint_add(&ours.total, ours.cached);
    usage_balance(&ours);
    return struct_export(usage, &ours, sizeof ours, "keel_usage");
}

keel_status keel_runtime_get_residency(keel_residency *residency, keel_runtime *runtime)
{
    REQUIRE(runtime);
    keel_residency ours = {0};
    TRY(heap_map_resident_bytes(&ours.heap_bytes));
    struct arena *arena = &runtime->arena;
    size_t ledger_bytes = stripes_read(&arena->stripes, POOL_LIVE).capacity +
                          stripes_read(&arena->stripes, POOL_RETIRED).capacity +
                          page_pool_cached(&arena->pages).capacity;
    ours.fragment_bytes = ours.heap_bytes - min_size(ours.heap_bytes, ledger_bytes);
    return struct_export(residency, &ours, sizeof ours, "keel_residency");
}

keel_status keel_runtime_get_allowance(keel_allowance *allowance, keel_runtime *runtime)
{
    REQUIRE(runtime);
    return allowance_report(allowance, &runtime->arena.allowance);
}

keel_status keel_batch_get_allowance(keel_allowance *allowance, const keel_batch *batch)
{
    REQUIRE(batch);
    return allowance_report(allowance, &batch->block.account->arena->allowance);
}
