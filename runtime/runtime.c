/* Opening and closing a runtime, and its figures. */
#include "runtime/runtime.h"

#include "alloc/rcu.h"
#include "alloc/system.h"
#include "alloc/thread.h"
#include "spine/kernels/dispatch.h"
#include "spine/stats.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    STORE_ALLOWANCE_BYTES = 8 * 1024 * 1024,
    OUTPUT_CEILING_BYTES = 128 * 1024,
};

unsigned keel_version(void)
{
    return KEEL_VERSION;
}

/* The table stays while any spine's cell does, since a hold may still mark its slot. */
static void release(struct spine_owner *host)
{
    keel_runtime *runtime = CONTAINER_OF(host, keel_runtime, host);
    /* Acquire-release: as in block_drop(). */
    if (atomic_fetch_sub_explicit(&runtime->references, 1, memory_order_acq_rel) == 1) {
        table_clear(&runtime->table);
        block_free(&runtime->arena.account.block);
    }
}

static keel_status choose_kernels(const struct kernels **kernels, bool scalar)
{
    const char *setting = getenv("KEEL_KERNEL");
    *kernels = scalar ? &kernels_scalar : kernels_best();
    if (!setting || !*setting || strcmp(setting, kernels_best()->name) == 0)
        return KEEL_OK;
    if (strcmp(setting, kernels_scalar.name) != 0)
        return FAIL(KEEL_E_ARGUMENT,
                    "KEEL_KERNEL is \"%.64s\"; this machine runs \"scalar\" or \"%s\"", setting,
                    kernels_best()->name);
    *kernels = &kernels_scalar;
    return KEEL_OK;
}

static void stop(keel_runtime *runtime, unsigned started_workers)
{
    RELAXED_STORE(&runtime->closed, true); /* The bells publish it. */
    eventcount_signal(&runtime->work_wakeups);
    runtime_wake_all(runtime);
    for (unsigned i = 0; i < started_workers; i++)
        (void)pthread_join(runtime->workers[i].thread, NULL);
    if (runtime->host.sink)
        store_close(&runtime->store);
    RELAXED_STORE(&runtime->silent, true);
    rcu_close(&runtime->arena);
    (void)pthread_join(runtime->keeper, NULL);
    release(&runtime->host);
}

static size_t limit_or(keel_byte_limit limit, size_t standard)
{
    return limit.set || limit.bytes != 0 ? limit.bytes : standard;
}

static keel_status open_store(keel_runtime *runtime, const keel_runtime_options *options)
{
    if (!options->store)
        return options->open_publication
                   ? FAIL(KEEL_E_ARGUMENT, "open_publication is set, but there is no store")
                   : KEEL_OK;
    struct store_options ours = {.path = options->store,
                                 .ceiling_bytes =
                                     limit_or(options->output_ceiling, OUTPUT_CEILING_BYTES),
                                 .keep_publications = options->keep_publications,
                                 .open_publication = options->open_publication};
    TRY(store_open(&runtime->store, &runtime->arena.account, &runtime->host, &ours));
    runtime->host.sink = &runtime->store.sink;
    return KEEL_OK;
}

keel_status runtime_store(struct store **store, keel_runtime *runtime, const char *call)
{
    if (!runtime || !runtime->host.sink)
        return FAIL(KEEL_E_ARGUMENT, "%s: %s", call,
                    runtime ? "the runtime has no store" : "`runtime` is null");
    *store = &runtime->store;
    return KEEL_OK;
}

/* Frees the runtime if it fails. */
static keel_status start(keel_runtime *runtime, const keel_runtime_options *options)
{
    keel_status status = thread_start(&runtime->keeper, maintenance_main, runtime, "keel-keeper");
    if (status != KEEL_OK) {
        release(&runtime->host);
        return status;
    }
    status = open_store(runtime, options);
    if (status != KEEL_OK) {
        stop(runtime, 0);
        return status;
    }
    for (unsigned i = 0; i < runtime->worker_count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, i < 1000 ? "keel-worker-%u" : "keel-worker%u", i);
        struct worker *worker = &runtime->workers[i];
        worker->runtime = runtime;
        status = thread_start(&worker->thread, worker_main, worker, name);
        if (status != KEEL_OK) {
            stop(runtime, i);
            return status;
        }
    }
    return KEEL_OK;
}

keel_status keel_runtime_open(keel_runtime **runtime, const keel_runtime_options *options)
{
    REQUIRE(runtime);
    keel_runtime_options ours;
    TRY(struct_import(&ours, sizeof ours, options, "keel_runtime_options"));
    if (ours.workers > KEEL_MAX_WORKERS)
        return FAIL(KEEL_E_LIMIT, "%u workers are more than the limit of %d", ours.workers,
                    KEEL_MAX_WORKERS);
    const struct kernels *kernels = NULL;
    TRY(choose_kernels(&kernels, ours.scalar_kernels));
    TRY(system_load());

    size_t allowance = ours.store ? STORE_ALLOWANCE_BYTES : SIZE_MAX;
    struct arena *arena = arena_new(sizeof(keel_runtime) + ours.workers * sizeof(struct worker),
                                    limit_or(ours.allowance, allowance));
    if (!arena)
        return KEEL_E_MEMORY;
    keel_runtime *opened = CONTAINER_OF(arena, keel_runtime, arena);
    opened->table.account = &arena->account;
    opened->host = (struct spine_owner){.notify = runtime_notify,
                                        .note_activity = maintenance_note_activity,
                                        .release = release,
                                        .kernels = kernels};
    opened->on_worker_start = ours.on_worker_start;
    opened->on_event = ours.on_event;
    opened->context = ours.context;
    opened->worker_count = ours.workers;
    atomic_init(&opened->references, 1);
    TRY(start(opened, &ours));
    *runtime = opened;
    return KEEL_OK;
}

void keel_runtime_close(keel_runtime *runtime)
{
    if (runtime)
        stop(runtime, runtime->worker_count);
}

keel_status keel_runtime_map_spines(keel_runtime *runtime, keel_spine_fn *on_spine, void *context)
{
    REQUIRE(runtime);
    REQUIRE(on_spine);
    table_each(&runtime->table, MARK_OPEN, on_spine, context);
    return KEEL_OK;
}

static void add_outputs(void *context, keel_spine *spine)
{
    keel_runtime_stats *stats = context;
    stats->outputs_retained += RELAXED_LOAD(&spine->merged.outputs_retained);
    stats->outputs_spilled += RELAXED_LOAD(&spine->merged.outputs_spilled);
}

keel_status keel_runtime_get_stats(keel_runtime_stats *stats, keel_runtime *runtime)
{
    REQUIRE(runtime);
    struct sink *sink = runtime->host.sink;
    keel_runtime_stats ours = {
        .spines = RELAXED_LOAD(&runtime->table.count),
        .workers = runtime->worker_count,
        .kernels = runtime->host.kernels->name,
        .peak = stripes_peak(&runtime->arena.stripes),
        .worker_parks = RELAXED_LOAD(&runtime->parks),
        .lease_retries = RELAXED_LOAD(&runtime->arena.allowance.retries),
        .outputs_retained = RELAXED_LOAD(&runtime->outputs_retained),
        .outputs_spilled = RELAXED_LOAD(&runtime->outputs_spilled),
        .publications = RELAXED_LOAD(&runtime->store.publications),
        .poison = sink ? sink->health(sink) : KEEL_OK,
    };
    table_each(&runtime->table, MARK_OPEN, add_outputs, &ours);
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
    table_each(&runtime->table, MARK_OPEN, add_usage, &ours);
    ours.total = stripes_read(&arena->stripes, POOL_LIVE);
    footprint_add(&ours.total, ours.retired);
    footprint_add(&ours.total, ours.cached);
    usage_balance(&ours);
    return struct_export(usage, &ours, sizeof ours, "keel_usage");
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
