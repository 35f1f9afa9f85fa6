/* Workers take the marked spines in turn, and sleep when there is none.
 *
 * No wake-up is lost. A producer changes the spine, marks it, and rings if the mark is new. A
 * worker reads the bell before it looks for marks, so a ring after that look ends its sleep; and it
 * looks at a spine once more after unmarking it, so work whose producer found the old mark is still
 * seen. */
#include "runtime/runtime.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "alloc/system.h"

enum {
    COLLECT_AFTER_NS = 200 * 1000 * 1000,
    MAX_STOCK_BYTES = 8 * 1024 * 1024,
    STOCK_RATIO = 4, /* To the bytes in use. */
};

struct effort worker_effort(keel_spine *spine)
{
    return (struct effort){.idle = runtime_of(spine)->worker_count != 0 &&
                                   RELAXED_LOAD(&scheduled(spine)->activity) == ACTIVITY_QUIET};
}

static void unmark(keel_spine *spine)
{
    table_unmark(&runtime_of(spine)->table, scheduled(spine)->slot, MARK_READY);
    SEAM_PAUSE(PAUSE_WORK_CLEARED);
    if (spine_has_work(spine, worker_effort(spine)))
        runtime_mark_ready(spine);
}

keel_status runtime_spend(keel_work *done, keel_spine *spine, uint64_t fuel, struct effort effort)
{
    for (uint64_t total = 0; total < fuel;) {
        TRY(runtime_check_open(runtime_of(spine)));
        uint64_t spent = 0;
        keel_status status = spine_step(&spent, spine, effort);
        total += spent;
        done->spent += spent;
        if (spent == 0 || status != KEEL_OK) {
            unmark(spine);
            return status;
        }
    }
    done->more |= spine_has_work(spine, effort);
    return KEEL_OK;
}

static void park(keel_runtime *runtime, uint32_t seen)
{
    SEAM_PAUSE(PAUSE_WORKER_PARK);
    if (SEAM_MUTANT(MUTANT_LOST_WAKEUP))
        seen = eventcount_read(&runtime->work_wakeups);
    RELAXED_ADD(&runtime->parks, 1);
    PROBE(park, 0, 0, 0);
    if (runtime_is_closed(runtime) ||
        eventcount_wait(&runtime->work_wakeups, seen, clock_ns() + COLLECT_AFTER_NS))
        return;
    system_collect();
    eventcount_wait(&runtime->work_wakeups, seen, UINT64_MAX);
}

/* A fresh huge page can take milliseconds, which is better spent here than in an insert. */
static void stock_frames(struct arena *arena)
{
    keel_footprint live = footprint_at_least_zero(tally_read(&arena->stripes.wide[POOL_LIVE]));
    if (system_may_recycle())
        page_pool_stock(&arena->pages, min_size(STOCK_RATIO * live.capacity, MAX_STOCK_BYTES));
}

void *worker_main(void *worker)
{
    keel_runtime *runtime = ((struct worker *)worker)->runtime;
    struct table *table = &runtime->table;
    if (runtime->on_worker_start)
        runtime->on_worker_start(runtime->context,
                                 (unsigned)((struct worker *)worker - runtime->workers));
    for (uint32_t slot = 0;; slot++) {
        uint32_t seen = eventcount_read(&runtime->work_wakeups);
        if (runtime_is_closed(runtime))
            return NULL;
        slot = table_next(table, slot, MARK_READY);
        if (slot == NO_SLOT)
            slot = table_next(table, 0, MARK_READY);
        keel_spine *spine = slot == NO_SLOT ? NULL : table_visit(table, slot, MARK_READY);
        if (spine) {
            /* A failure is now the spine's error. */
            (void)runtime_spend(&(keel_work){0}, spine, TURN_FUEL, worker_effort(spine));
            table_leave(table, spine);
            stock_frames(&runtime->arena);
        } else if (slot == NO_SLOT) {
            park(runtime, seen);
        }
    }
}
