#include "runtime/sched/worker.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "alloc/system.h"
#include "alloc/thread.h"
#include "runtime/sched/file_turns.h"
#include "runtime/sched/fuel.h"

#include <stdio.h>

enum {
    COLLECT_AFTER_NS = 200 * 1000 * 1000,
    RATE_WAIT_NS = 50 * 1000 * 1000, /* At a time, so that a long wait shows in the statistics. */
    MAX_STOCK_BYTES = 8 * 1024 * 1024,
    STOCK_RATIO = 4, /* To the bytes in use. */
};

static void sleep_on(struct sleeper *sleeper, uint32_t seen)
{
    RELAXED_ADD(&sleeper->parks, 1);
    PROBE(park, 0, 0, 0);
    if (!eventcount_wait(&sleeper->wakeups, seen, clock_ns() + COLLECT_AFTER_NS)) {
        system_collect();
        eventcount_wait(&sleeper->wakeups, seen, UINT64_MAX);
    }
    RELAXED_ADD(&sleeper->woken, 1);
}

static void park(struct scheduler *scheduler, struct sleeper *sleeper)
{
    uint32_t seen = parking_enter(sleeper);
    bool sleeps = table_next(&scheduler->table, 0, MARK_READY) == NO_SLOT;
    SEAM_PAUSE(PAUSE_WORKER_PARK);
    if (SEAM_MUTANT(MUTANT_LOST_WAKEUP))
        seen = eventcount_read(&sleeper->wakeups);
    if (sleeps && !scheduler_is_closed(scheduler))
        sleep_on(sleeper, seen);
    parking_leave(sleeper);
}

/* A fresh huge page can take milliseconds, which is better spent here than in an insert. */
static void stock_frames(struct arena *arena)
{
    keel_footprint live = footprint_at_least_zero(tally_read(&arena->stripes.wide[POOL_LIVE]));
    if (system_may_recycle())
        page_pool_stock(&arena->pages, min_size(STOCK_RATIO * live.capacity, MAX_STOCK_BYTES));
}

/* A failure becomes the spine's error. */
static void take_turn(struct scheduler *scheduler, keel_spine *spine)
{
    struct effort effort = scheduler_effort(spine);
    struct spent spent;
    for (uint64_t total = 0; total < TURN_FUEL; total += spent.fuel) {
        keel_status status = fuel_step(&spent, spine, effort);
        rate_limit_charge(&scheduler->rate_limit, spent.written_bytes);
        if (status != KEEL_OK || spent.fuel == 0 || file_turns_note(spine, effort) ||
            rate_limit_due_ns(&scheduler->rate_limit) != 0)
            return;
    }
}

/* Returns whether it had to. A new limit ends the wait, and so does closing. */
static bool wait_for_rate(struct scheduler *scheduler, struct sleeper *sleeper, uint32_t seen)
{
    uint64_t due_ns = rate_limit_due_ns(&scheduler->rate_limit);
    if (due_ns == 0)
        return false;
    uint64_t start_ns = clock_ns();
    eventcount_wait(&sleeper->wakeups, seen, min_u64(due_ns, start_ns + RATE_WAIT_NS));
    RELAXED_ADD(&scheduler->rate_limit.waited_ns, clock_ns() - start_ns);
    return true;
}

static void *worker_main(void *argument)
{
    const struct worker *worker = argument;
    struct scheduler *scheduler = worker->scheduler;
    struct table *table = &scheduler->table;
    struct sleeper *sleeper = &scheduler->parking.sleepers[worker->index];
    if (worker->on_start)
        worker->on_start(worker->context, worker->index);
    for (uint32_t slot = 0;; slot++) {
        uint32_t seen = eventcount_read(&sleeper->wakeups);
        if (scheduler_is_closed(scheduler))
            return NULL;
        slot = table_next(table, slot, MARK_READY);
        if (slot == NO_SLOT)
            slot = table_next(table, 0, MARK_READY);
        if (slot != NO_SLOT && wait_for_rate(scheduler, sleeper, seen)) {
            slot--;
            continue;
        }
        keel_spine *spine = slot == NO_SLOT ? NULL : table_visit(table, slot, MARK_READY);
        if (spine) {
            spine = file_turns_choose(spine, scheduler_effort(spine));
            take_turn(scheduler, spine);
            table_leave(table, spine);
            stock_frames(scheduler->arena);
        } else if (slot == NO_SLOT) {
            park(scheduler, sleeper);
        }
    }
}

keel_status worker_start(struct worker *worker)
{
    char name[32];
    (void)snprintf(name, sizeof name, worker->index < 1000 ? "keel-worker-%u" : "keel-worker%u",
                   worker->index);
    return thread_start(&worker->thread, worker_main, worker, name);
}
