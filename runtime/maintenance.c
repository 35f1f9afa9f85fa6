/* The keeper is the one thread that every runtime has. It frees retired headers, tells the workers
 * of spines that have gone quiet, and gives idle memory back. With none of that to do, it sleeps
 * with no timer; any change to a spine retires a version, which wakes it. */
#include "runtime/runtime.h"

#include "alloc/rcu.h"

enum {
    NAP_NS = 2 * 1000 * 1000, /* Lets retirements gather, so that they share a grace period. */
    TICK_NS = 50 * 1000 * 1000,
    IDLE_TICKS = 10,
    /* Enough warm frames for one stage of the largest merge, twice over. */
    CACHE_SHARE = 8,
    MIN_CACHE_BYTES = 64 * 1024 * 1024,
};

void maintenance_watch(keel_spine *spine)
{
    keel_runtime *runtime = runtime_of(spine);
    if (runtime->worker_count != 0 &&
        table_mark(&runtime->table, scheduled(spine)->slot, MARK_RESTLESS))
        eventcount_signal(&runtime->arena.retire_wakeups);
}

/* A spine is quiet once a whole tick passes with no stir. Activity is only a hint, so it is
 * relaxed: a stir that finds the spine busy comes at least a tick before it is judged quiet. */
void maintenance_note_activity(struct spine_owner *host, keel_spine *spine)
{
    (void)host;
    if (RELAXED_LOAD(&scheduled(spine)->activity) != ACTIVITY_BUSY) {
        RELAXED_STORE(&scheduled(spine)->activity, ACTIVITY_BUSY);
        maintenance_watch(spine);
    }
}

static void cool(void *context, keel_spine *spine)
{
    keel_runtime *runtime = context;
    table_unmark(&runtime->table, scheduled(spine)->slot, MARK_RESTLESS);
    uint8_t activity = RELAXED_LOAD(&scheduled(spine)->activity);
    if (activity != ACTIVITY_QUIET)
        atomic_compare_exchange_strong_explicit(&scheduled(spine)->activity, &activity,
                                                (uint8_t)(activity - 1), memory_order_relaxed,
                                                memory_order_relaxed);
    /* A merge stays under watch, so that it is finished if its thread stalls. */
    if (RELAXED_LOAD(&scheduled(spine)->activity) != ACTIVITY_QUIET ||
        (spine_is_merging(spine) && spine_health(spine) == KEEL_OK))
        table_mark(&runtime->table, scheduled(spine)->slot, MARK_RESTLESS);
    /* It rings even for an old mark, whose thread may have stopped before ringing. */
    if (spine_has_work(spine, worker_effort(spine))) {
        table_mark(&runtime->table, scheduled(spine)->slot, MARK_READY);
        eventcount_signal(&runtime->work_wakeups);
    }
}

struct keeper {
    keel_runtime *runtime;
    uint64_t next_tick_ns;
    unsigned idle_ticks;
    size_t frames_taken;
};

static void size_cache(keel_runtime *runtime)
{
    size_t share = stripes_read(&runtime->arena.stripes, POOL_LIVE).capacity / CACHE_SHARE;
    size_t kept = max_size(share, MIN_CACHE_BYTES);
    /* Between ticks it may double, so that purging falls to this thread and not to a merge. */
    page_pool_limit(&runtime->arena.pages, 2 * kept);
    page_pool_trim(&runtime->arena.pages, kept);
}

static void tick(struct keeper *keeper)
{
    keel_runtime *runtime = keeper->runtime;
    size_t taken = RELAXED_LOAD(&runtime->arena.pages.taken);
    bool restless = table_each(&runtime->table, MARK_RESTLESS, cool, runtime);
    keeper->idle_ticks = taken == keeper->frames_taken ? keeper->idle_ticks + 1 : 0;
    keeper->frames_taken = taken;
    keeper->next_tick_ns = clock_ns() + TICK_NS;
    if (keeper->idle_ticks < IDLE_TICKS) {
        size_cache(runtime);
        return;
    }
    page_pool_limit(&runtime->arena.pages, 0);
    if (!restless && !rcu_pending(&runtime->arena))
        keeper->next_tick_ns = UINT64_MAX;
}

void *maintenance_main(void *runtime)
{
    struct keeper keeper = {.runtime = runtime};
    struct arena *arena = &keeper.runtime->arena;
    for (;;) {
        uint32_t seen = eventcount_read(&arena->retire_wakeups);
        bool closed = rcu_closed(arena);
        if (clock_ns() >= keeper.next_tick_ns && !closed)
            tick(&keeper);
        if (rcu_pending(arena)) {
            eventcount_wait(&arena->retire_wakeups, seen,
                            clock_ns() + (closed ? NAP_NS / 64 : NAP_NS));
            rcu_reclaim(arena);
        } else if (closed) {
            break;
        } else {
            eventcount_wait(&arena->retire_wakeups, seen, keeper.next_tick_ns);
        }
        if (keeper.next_tick_ns == UINT64_MAX)
            keeper = (struct keeper){.runtime = runtime};
    }
    page_pool_limit(&arena->pages, 0);
    return NULL;
}
