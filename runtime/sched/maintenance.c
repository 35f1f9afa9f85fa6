#include "runtime/sched/maintenance.h"

#include "alloc/rcu.h"
#include "alloc/seam.h"
#include "spine/failure.h"

enum {
    /* A nap lets retirements gather, so that they share a grace period, which interrupts every
     * core. While they are few, it is longer. */
    NAP_NS = 2 * 1000 * 1000,
    LONG_NAP_NS = 10 * 1000 * 1000,
    FEW_BLOCKS = 1024,
    TICK_NS = 50 * 1000 * 1000,
    IDLE_TICKS = 10,
    /* Enough warm frames for one stage of the largest merge, twice over. */
    CACHE_SHARE = 8,
    MIN_CACHE_BYTES = 64 * 1024 * 1024,
    MIN_FALL_BYTES = 4 * 1024 * 1024,
    FALL_SHARE = 16,
};

void maintenance_watch(keel_spine *spine)
{
    struct scheduler *scheduler = scheduler_of(spine);
    if (scheduler->owner.workers != 0 &&
        table_mark(&scheduler->table, scheduled(spine)->slot, MARK_WATCHED))
        eventcount_signal(&scheduler->arena->retire_wakeups);
}

/* A spine is quiet once a whole tick passes with no activity. A producer calls this in the read
 * section in which it changes the spine, ahead of the change, and a grace period lies between the
 * tick that finds a spine busy and the one that judges it quiet. So that later tick sees the
 * change, and finds any work that it made, even if the producer has stopped before telling the
 * workers. The grace period also orders these accesses, which can therefore be relaxed. */
void maintenance_note_activity(struct spine_owner *owner, keel_spine *spine, bool brings_rows)
{
    (void)owner;
    if (brings_rows && RELAXED_LOAD(&scheduled(spine)->inflow) != ACTIVITY_BUSY)
        RELAXED_STORE(&scheduled(spine)->inflow, ACTIVITY_BUSY);
    if (RELAXED_LOAD(&scheduled(spine)->activity) != ACTIVITY_BUSY) {
        RELAXED_STORE(&scheduled(spine)->activity, ACTIVITY_BUSY);
        maintenance_watch(spine);
    }
}

struct ticker {
    struct scheduler *scheduler;
    uint64_t next_tick_ns;
    unsigned idle_ticks;
    size_t most_bytes;     /* In use, since the last collection. */
    unsigned fallen_ticks; /* In a row, for which that was well above the bytes in use. */
    bool found_busy;       /* In this tick. */
};

/* Returns what it was. */
static uint8_t cool_down(_Atomic uint8_t *activity)
{
    uint8_t seen = RELAXED_LOAD(activity);
    if (seen != ACTIVITY_QUIET)
        atomic_compare_exchange_strong_explicit(activity, &seen, (uint8_t)(seen - 1),
                                                memory_order_relaxed, memory_order_relaxed);
    return seen;
}

static void cool(void *context, keel_spine *spine)
{
    struct ticker *ticker = context;
    struct scheduler *scheduler = ticker->scheduler;
    table_unmark(&scheduler->table, scheduled(spine)->slot, MARK_WATCHED);
    ticker->found_busy |= cool_down(&scheduled(spine)->activity) == ACTIVITY_BUSY;
    cool_down(&scheduled(spine)->inflow);
    /* Work stays under watch, so that it is finished if its thread stalls. */
    bool merging = spine_is_merging(spine) && spine_health(spine) == KEEL_OK;
    bool has_work = spine_has_work(spine, scheduler_effort(spine));
    if (RELAXED_LOAD(&scheduled(spine)->activity) != ACTIVITY_QUIET ||
        RELAXED_LOAD(&scheduled(spine)->inflow) != ACTIVITY_QUIET || merging || has_work)
        table_mark(&scheduler->table, scheduled(spine)->slot, MARK_WATCHED);
    /* A worker is woken even for an old mark, whose thread may have stopped first. */
    if (has_work) {
        table_mark(&scheduler->table, scheduled(spine)->slot, MARK_READY);
        parking_insist(&scheduler->parking);
    }
}

void maintenance_collect(struct scheduler *scheduler)
{
    system_collect();
    parking_wake_all(&scheduler->parking);
}

static bool has_fallen_for_long(struct ticker *ticker, size_t live_bytes)
{
    ticker->most_bytes = max_size(ticker->most_bytes, live_bytes);
    bool fallen =
        ticker->most_bytes - live_bytes > max_size(live_bytes / FALL_SHARE, MIN_FALL_BYTES);
    ticker->fallen_ticks = fallen ? ticker->fallen_ticks + 1 : 0;
    return ticker->fallen_ticks >= IDLE_TICKS;
}

static void size_cache(struct scheduler *scheduler, size_t live_bytes)
{
    size_t kept = max_size(live_bytes / CACHE_SHARE, MIN_CACHE_BYTES);
    /* Between ticks the cache may double, so that purging falls to this thread and not to a merge.
     */
    page_pool_limit(&scheduler->arena->pages, 2 * kept);
    page_pool_trim(&scheduler->arena->pages, kept);
}

static void tick(struct ticker *ticker)
{
    struct scheduler *scheduler = ticker->scheduler;
    SEAM_PAUSE(PAUSE_MAINTENANCE_TICK);
    ticker->found_busy = false;
    bool watching = table_each(&scheduler->table, MARK_WATCHED, cool, ticker);
    if (ticker->found_busy)
        rcu_synchronize();
    ticker->idle_ticks = page_pool_was_used(&scheduler->arena->pages) ? 0 : ticker->idle_ticks + 1;
    ticker->next_tick_ns = clock_ns() + TICK_NS;
    size_t live_bytes = stripes_read(&scheduler->arena->stripes, POOL_LIVE).capacity;
    bool idle = ticker->idle_ticks >= IDLE_TICKS;
    if (idle)
        page_pool_limit(&scheduler->arena->pages, 0);
    else
        size_cache(scheduler, live_bytes);
    bool sleeps = idle && !watching && !rcu_pending(scheduler->arena);
    if (has_fallen_for_long(ticker, live_bytes) || sleeps) {
        maintenance_collect(scheduler);
        ticker->most_bytes = live_bytes;
    }
    if (sleeps)
        ticker->next_tick_ns = UINT64_MAX;
}

void *maintenance_main(void *scheduler)
{
    struct ticker ticker = {.scheduler = scheduler};
    struct arena *arena = ticker.scheduler->arena;
    for (;;) {
        uint32_t seen = eventcount_read(&arena->retire_wakeups);
        bool closed = rcu_closed(arena);
        if (clock_ns() >= ticker.next_tick_ns && !closed)
            tick(&ticker);
        size_t pending = rcu_pending(arena);
        if (pending != 0) {
            uint64_t nap_ns = pending < FEW_BLOCKS ? LONG_NAP_NS : NAP_NS;
            eventcount_wait(&arena->retire_wakeups, seen,
                            clock_ns() + (closed ? NAP_NS / 64 : nap_ns));
            rcu_reclaim(arena);
        } else if (closed) {
            break;
        } else {
            eventcount_wait(&arena->retire_wakeups, seen, ticker.next_tick_ns);
        }
        if (ticker.next_tick_ns == UINT64_MAX)
            ticker = (struct ticker){.scheduler = scheduler};
    }
    page_pool_limit(&arena->pages, 0);
    system_collect();
    return NULL;
}
