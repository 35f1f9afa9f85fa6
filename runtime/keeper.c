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

void keeper_watch(keel_spine *spine)
{
    keel_runtime *runtime = runtime_of(spine);
    if (runtime->worker_count != 0 && table_mark(&runtime->table, spine->seat.slot, MARK_RESTLESS))
        bell_ring(&runtime->arena.retire_bell);
}

/* A spine is quiet once a whole tick passes with no stir. Activity is only a hint, so it is
 * relaxed: a stir that finds the spine busy comes at least a tick before it is judged quiet. */
void keeper_stir(struct spine_host *host, keel_spine *spine)
{
    (void)host;
    if (RELAXED_LOAD(&spine->seat.activity) != ACTIVITY_BUSY) {
        RELAXED_STORE(&spine->seat.activity, ACTIVITY_BUSY);
        keeper_watch(spine);
    }
}

static void cool(void *context, keel_spine *spine)
{
    keel_runtime *runtime = context;
    table_unmark(&runtime->table, spine->seat.slot, MARK_RESTLESS);
    uint8_t activity = RELAXED_LOAD(&spine->seat.activity);
    if (activity != ACTIVITY_QUIET)
        atomic_compare_exchange_strong_explicit(&spine->seat.activity, &activity,
                                                (uint8_t)(activity - 1), memory_order_relaxed,
                                                memory_order_relaxed);
    /* A merge stays under watch, so that it is finished if its thread stalls. */
    if (RELAXED_LOAD(&spine->seat.activity) != ACTIVITY_QUIET ||
        (spine_is_merging(spine) && spine_health(spine) == KEEL_OK))
        table_mark(&runtime->table, spine->seat.slot, MARK_RESTLESS);
    /* It rings even for an old mark, whose thread may have stopped before ringing. */
    if (spine_has_work(spine, worker_effort(spine))) {
        table_mark(&runtime->table, spine->seat.slot, MARK_READY);
        bell_ring(&runtime->work_bell);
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
    frames_limit(&runtime->arena.frames, 2 * kept);
    frames_trim(&runtime->arena.frames, kept);
}

static void tick(struct keeper *keeper)
{
    keel_runtime *runtime = keeper->runtime;
    size_t taken = RELAXED_LOAD(&runtime->arena.frames.taken);
    bool restless = table_each(&runtime->table, MARK_RESTLESS, cool, runtime);
    keeper->idle_ticks = taken == keeper->frames_taken ? keeper->idle_ticks + 1 : 0;
    keeper->frames_taken = taken;
    keeper->next_tick_ns = clock_ns() + TICK_NS;
    if (keeper->idle_ticks < IDLE_TICKS) {
        size_cache(runtime);
        return;
    }
    frames_limit(&runtime->arena.frames, 0);
    if (!restless && !rcu_pending(&runtime->arena))
        keeper->next_tick_ns = UINT64_MAX;
}

void *keeper_main(void *runtime)
{
    struct keeper keeper = {.runtime = runtime};
    struct arena *arena = &keeper.runtime->arena;
    for (;;) {
        uint32_t rung = bell_read(&arena->retire_bell);
        bool closed = rcu_closed(arena);
        if (clock_ns() >= keeper.next_tick_ns && !closed)
            tick(&keeper);
        if (rcu_pending(arena)) {
            bell_wait(&arena->retire_bell, rung, clock_ns() + (closed ? NAP_NS / 64 : NAP_NS));
            rcu_reclaim(arena);
        } else if (closed) {
            break;
        } else {
            bell_wait(&arena->retire_bell, rung, keeper.next_tick_ns);
        }
        if (keeper.next_tick_ns == UINT64_MAX)
            keeper = (struct keeper){.runtime = runtime};
    }
    frames_limit(&arena->frames, 0);
    return NULL;
}
