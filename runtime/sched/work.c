/* Work and waits that the host asks of one spine. */
#include "alloc/seam.h"
#include "runtime/sched/fuel.h"
#include "spine/failure.h"
#include "spine/insert.h"

keel_status keel_spine_work(keel_work *done, keel_spine *spine, uint64_t fuel, keel_effort effort)
{
    REQUIRE(spine);
    struct effort ours;
    TRY(effort_import(&ours, effort));
    keel_work work = {0};
    keel_status status = fuel_spend(&work, spine, fuel, ours);
    if (done)
        *done = work;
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
        TRY(fuel_spend(&work, spine, 1, (struct effort){.idle = true, .redo = true}));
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
    return fuel_spend(&(keel_work){0}, spine, UINT64_MAX, (struct effort){.compaction = &goal});
}

keel_status keel_spine_wait(keel_spine *spine, keel_time time, uint64_t timeout_ns)
{
    REQUIRE(spine);
    unsigned dims = spine->shape.stated.time_dims;
    TRY(time_import(&time, dims, "the time to wait for"));
    uint64_t deadline = deadline_after(timeout_ns);
    for (bool in_time = true;;) {
        uint32_t seen = eventcount_read(&scheduled(spine)->waiters);
        TRY(scheduler_check_open(scheduler_of(spine)));
        TRY(spine_health(spine));
        if (spine_has_passed(spine, &time))
            return KEEL_OK;
        if (SEAM_MUTANT(MUTANT_LATE_EVENTCOUNT))
            seen = eventcount_read(&scheduled(spine)->waiters);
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
    TRY(scheduler_check_open(scheduler_of(spine)));
    TRY(sink_health(spine->owner->sink)); /* A poisoned store cannot be retried. */
    spine_retry(spine);
    return KEEL_OK;
}
