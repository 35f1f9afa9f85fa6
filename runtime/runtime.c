/* Opening and closing a runtime. */
#include "runtime/runtime.h"

#include "alloc/rcu.h"
#include "alloc/thread.h"
#include "runtime/fork.h"
#include "runtime/sched/backpressure.h"
#include "runtime/sched/maintenance.h"
#include "runtime/sched/wakeups.h"
#include "runtime/store/publish/recover.h"
#include "spine/kernels/dispatch.h"

#include <stdlib.h>

enum {
    STORE_ALLOWANCE_BYTES = 8 * 1024 * 1024,
};

unsigned keel_version(void)
{
    return KEEL_VERSION;
}

keel_status keel_thread_register(void)
{
    return rcu_register();
}

/* The table stays while any spine has a block left, since a hold may still mark the spine's slot.
 */
void runtime_release(keel_runtime *runtime)
{
    /* Acquire-release: as in block_drop(). */
    if (atomic_fetch_sub_explicit(&runtime->references, 1, memory_order_acq_rel) == 1) {
        table_clear(&runtime->scheduler.table);
        block_free(&runtime->arena.account.block);
    }
}

static void release_owner(struct spine_owner *owner)
{
    runtime_release(CONTAINER_OF(owner, keel_runtime, scheduler.owner));
}

/* Threads are woken first, so that a slow callback delays only the events that follow it. */
static void notify(struct spine_owner *owner, keel_event *event)
{
    keel_runtime *runtime = CONTAINER_OF(owner, keel_runtime, scheduler.owner);
    wakeups_dispatch(&runtime->scheduler, event);
    if (runtime->events.on_event && !runtime_is_inherited(runtime)) {
        wakeups_before_callback(event);
        events_send(&runtime->events, event);
    }
    backpressure_after_event(&runtime->scheduler, event);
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
    wakeups_close(&runtime->scheduler);
    backpressure_offer_room_to_all(&runtime->scheduler);
    for (unsigned i = 0; i < started_workers; i++)
        (void)pthread_join(runtime->workers[i].thread, NULL);
    if (runtime_has_store(runtime))
        store_close(&runtime->store);
    events_close(&runtime->events, &runtime->scheduler.table);
    rcu_close(&runtime->arena);
    (void)pthread_join(runtime->maintenance, NULL);
    runtime_release(runtime);
}

static size_t limit_or(keel_byte_limit limit, size_t standard)
{
    return limit.set || limit.bytes != 0 ? limit.bytes : standard;
}

static void relay_store_event(void *owner, keel_event *event)
{
    notify(owner, event);
}

static keel_status open_store(keel_runtime *runtime, const keel_runtime_options *options)
{
    if (!options->store && (options->open_publication || options->store_access))
        return FAIL(KEEL_E_ARGUMENT, "%s is set, but there is no store",
                    options->open_publication ? "open_publication" : "store_access");
    if (!options->store)
        return KEEL_OK;
    if (options->store_access > KEEL_STORE_READ_ONLY)
        return FAIL(KEEL_E_ARGUMENT,
                    "store_access is neither KEEL_STORE_READ_WRITE nor KEEL_STORE_READ_ONLY");
    struct store_options ours = {
        .path = options->store,
        .ceiling_bytes = limit_or(options->output_ceiling, DEFAULT_CEILING_BYTES),
        .keep_publications = options->keep_publications,
        .open_publication = options->open_publication,
        .descriptors = options->store_descriptors,
        .mappings = options->store_mappings,
        .chunk_cache_bytes = limit_or(options->chunk_cache, CHUNK_CACHE_BYTES),
        .mode = options->store_access == KEEL_STORE_READ_ONLY ? STORE_READ : STORE_WRITE,
        .listener = {relay_store_event, &runtime->scheduler.owner}};
    TRY(store_open(&runtime->store, &runtime->arena.account, &ours));
    runtime->scheduler.owner.sink = &runtime->store.sink;
    return KEEL_OK;
}

/* Frees the runtime if it fails. */
static keel_status start(keel_runtime *runtime, const keel_runtime_options *options)
{
    keel_status status =
        thread_start(&runtime->maintenance, maintenance_main, &runtime->scheduler, "keel-keeper");
    if (status != KEEL_OK) {
        runtime_release(runtime);
        return status;
    }
    status = open_store(runtime, options);
    if (status != KEEL_OK) {
        stop(runtime, 0);
        return status;
    }
    for (unsigned i = 0; i < runtime->scheduler.owner.workers; i++) {
        runtime->workers[i] = (struct worker){.scheduler = &runtime->scheduler,
                                              .index = i,
                                              .on_start = options->on_worker_start,
                                              .context = options->context};
        status = worker_start(&runtime->workers[i]);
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
    TRY(fork_safe_setup(ours.store != NULL));
    TRY(rcu_register());

    size_t allowance = ours.store ? STORE_ALLOWANCE_BYTES : SIZE_MAX;
    size_t worker_bytes = ours.workers * (sizeof(struct worker) + sizeof(struct sleeper));
    struct arena *arena =
        arena_new(sizeof(keel_runtime) + worker_bytes, limit_or(ours.allowance, allowance));
    if (!arena)
        return KEEL_E_MEMORY;
    keel_runtime *opened = CONTAINER_OF(arena, keel_runtime, arena);
    opened->scheduler.owner = (struct spine_owner){.notify = notify,
                                                   .note_activity = maintenance_note_activity,
                                                   .offer_work = scheduler_offer_work,
                                                   .release = release_owner,
                                                   .kernels = kernels,
                                                   .workers = ours.workers};
    opened->scheduler.arena = arena;
    atomic_init(&opened->scheduler.open_in, system_generation);
    opened->scheduler.parking =
        (struct parking){(void *)&opened->workers[ours.workers], ours.workers};
    opened->scheduler.table.account = &arena->account;
    opened->events.on_event = ours.on_event;
    opened->events.context = ours.context;
    atomic_init(&opened->references, 1);
    TRY(start(opened, &ours));
    *runtime = opened;
    return KEEL_OK;
}

keel_status keel_runtime_trim(keel_runtime *runtime)
{
    REQUIRE(runtime);
    TRY(runtime_check_own(runtime));
    if (runtime_has_store(runtime))
        store_trim(&runtime->store);
    page_pool_trim(&runtime->arena.pages, 0);
    maintenance_collect(&runtime->scheduler);
    return KEEL_OK;
}

void keel_runtime_close(keel_runtime *runtime)
{
    if (runtime && !runtime_is_inherited(runtime))
        stop(runtime, runtime->scheduler.owner.workers);
}
