/* Work and waits on the host's own threads. */
#include "runtime/runtime.h"

static keel_status import_effort(struct effort *effort, keel_effort theirs)
{
    if (theirs != KEEL_WORK_OWED && theirs != KEEL_WORK_IDLE)
        return FAIL(KEEL_E_ARGUMENT, "%d is not a keel_effort", (int)theirs);
    *effort = (struct effort){.idle = theirs == KEEL_WORK_IDLE};
    return KEEL_OK;
}

keel_status keel_spine_work(keel_work *done, keel_spine *spine, uint64_t fuel, keel_effort effort)
{
    REQUIRE(spine);
    struct effort ours;
    TRY(import_effort(&ours, effort));
    keel_work work = {0};
    keel_status status = runtime_spend(&work, spine, fuel, ours);
    if (done)
        *done = work;
    return status;
}

static void check_failed(void *context, keel_spine *spine)
{
    keel_status *first = context;
    if (*first != KEEL_OK)
        return;
    struct table *table = &runtime_of(spine)->table;
    table_unmark(table, scheduled(spine)->slot, MARK_FAILED);
    *first = spine_health(spine);
    if (*first != KEEL_OK)
        table_mark(table, scheduled(spine)->slot, MARK_FAILED);
}

/* Gives turns to the marked spines in [slot, end) while there is fuel, and notes any work left. */
static void take_turns(keel_work *work, keel_runtime *runtime, uint32_t slot, uint32_t end,
                       uint64_t fuel, struct effort effort)
{
    struct table *table = &runtime->table;
    enum mark mark = effort.idle ? MARK_OPEN : MARK_READY;
    for (; (slot = table_next(table, slot, mark)) < end; slot++) {
        uint64_t left = fuel - min_u64(fuel, work->spent);
        if (left == 0 && work->more)
            return;
        /* Tidying a stale mark can hide a new one for a moment, in which a worker may fall asleep.
         * So where there are workers, only they do it. */
        keel_spine *spine = table_visit(table, slot, runtime->worker_count ? MARK_OPEN : mark);
        if (!spine)
            continue;
        if (left != 0)
            RELAXED_STORE(&runtime->next_slot, slot + 1);
        (void)runtime_spend(work, spine, min_u64(left, TURN_FUEL), effort);
        table_leave(table, spine);
    }
}

keel_status keel_runtime_work(keel_work *done, keel_runtime *runtime, uint64_t fuel,
                              keel_effort effort)
{
    REQUIRE(runtime);
    struct effort ours;
    TRY(import_effort(&ours, effort));
    keel_work work = {0};
    do {
        uint32_t first = RELAXED_LOAD(&runtime->next_slot);
        work.more = false;
        take_turns(&work, runtime, first, NO_SLOT, fuel, ours);
        take_turns(&work, runtime, 0, first, fuel, ours);
    } while (work.more && work.spent < fuel);
    if (done)
        *done = work;
    struct sink *sink = runtime->host.sink;
    keel_status status = sink ? sink->health(sink) : KEEL_OK;
    table_each(&runtime->table, MARK_FAILED, check_failed, &status);
    return status;
}

static uint64_t deadline_after(uint64_t timeout_ns)
{
    uint64_t now = clock_ns();
    return timeout_ns < (uint64_t)INT64_MAX - now ? now + timeout_ns : UINT64_MAX;
}

keel_status keel_spine_settle(keel_spine *spine, uint64_t timeout_ns)
{
    REQUIRE(spine);
    uint64_t deadline = deadline_after(timeout_ns);
    for (;;) {
        keel_work work = {0};
        TRY(runtime_spend(&work, spine, 1, (struct effort){.idle = true, .redo = true}));
        if (!work.more)
            return spine_health(spine);
        if (clock_ns() >= deadline)
            return FAIL(KEEL_E_TIMEOUT, "spine \"%s\" is still merging", keel_spine_name(spine));
    }
}

keel_status keel_spine_compact(keel_spine *spine)
{
    REQUIRE(spine);
    struct compaction goal = spine_compaction(spine);
    return runtime_spend(&(keel_work){0}, spine, UINT64_MAX, (struct effort){.compaction = &goal});
}

keel_status keel_spine_wait(keel_spine *spine, keel_time time, uint64_t timeout_ns)
{
    REQUIRE(spine);
    unsigned dims = spine->shape.stated.time_dims;
    TRY(time_import(&time, dims, "the time to wait for"));
    uint64_t deadline = deadline_after(timeout_ns);
    for (bool in_time = true;;) {
        uint32_t seen = eventcount_read(&scheduled(spine)->waiters);
        TRY(runtime_check_open(runtime_of(spine)));
        TRY(spine_health(spine));
        if (spine_has_passed(spine, &time))
            return KEEL_OK;
        if (!in_time)
            return FAIL(KEEL_E_TIMEOUT, "spine \"%s\" has not passed time %s",
                        keel_spine_name(spine), time_text(&time, dims).text);
        in_time =
            clock_ns() < deadline && eventcount_wait(&scheduled(spine)->waiters, seen, deadline);
    }
}

keel_status keel_spine_retry(keel_spine *spine)
{
    REQUIRE(spine);
    TRY(runtime_check_open(runtime_of(spine)));
    struct sink *sink = spine->owner->sink;
    if (sink)
        TRY(sink->health(sink)); /* A poisoned store cannot be retried. */
    spine_retry(spine);
    return KEEL_OK;
}
