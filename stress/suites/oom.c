/* Fails the Nth allocation of a lifecycle, for every N: once, and from then on.
 *
 * After one failure the lifecycle must have lost nothing, and go on to its end. After many, it is
 * taken apart while allocations still fail. Either way nothing may leak. */
#include "stress/harness/errand.h"
#include "tests/support/counter.h"

/* Returns whether the lifecycle came as far as that allocation. */
static bool fail_allocation(struct lifecycle_plan plan, uint64_t index, bool from_then_on)
{
    struct io_log log = {0};
    io_seam.context = &log;
    plan.bounds = &log.bounds;
    plan.store = plan.store ? store_fresh() : NULL;
    struct lifecycle lifecycle;
    lifecycle_start(&lifecycle, plan);
    uint64_t failures = counter_failures();
    (from_then_on ? counter_fail_from : counter_fail_once)(index);
    keel_status status = lifecycle_run(&lifecycle);
    if (!MAY(status, OR(MEMORY))) {
        tally("errors returned", 1);
        if (from_then_on)
            MAY(lifecycle_run(&lifecycle), OR(MEMORY));
    }
    counter_stop_failing();
    bool reached = counter_failures() != failures;
    lifecycle_check(&lifecycle);
    if (from_then_on)
        counter_fail_from(0);
    else
        CHECK(lifecycle_run(&lifecycle) == KEEL_OK, "after allocation %" PRIu64 " failed once: %s",
              index, keel_error_message());
    lifecycle_end(&lifecycle);
    counter_stop_failing();
    if (plan.store && from_then_on)
        lifecycle_recover(plan);
    check_no_leak();
    CHECK(io_log_open_descriptors() == 0, "a descriptor leaked");
    io_log_free(&log);
    return reached;
}

static void sweep(struct lifecycle_plan plan)
{
    for (uint64_t index = 0; fail_allocation(plan, index, false); index += sweep_stride()) {
        fail_allocation(plan, index, true);
        tally(plan.store ? "allocations failed both ways, with a store"
                         : "allocations failed both ways, with no store",
              1);
        watchdog_reset();
    }
}

/* Returns whether the errand came as far as that allocation. */
static bool starve_errand(const struct errand *errand, uint64_t index, bool from_then_on)
{
    struct io_log log = {0};
    const char *store = errand_begin(errand, &log);
    uint64_t failures = counter_failures();
    (from_then_on ? counter_fail_from : counter_fail_once)(index);
    MAY(errand->run(store, &log.bounds), OR(MEMORY));
    counter_stop_failing();
    check_no_leak();
    CHECK(io_log_open_descriptors() == 0, "%s leaked a descriptor", errand->name);
    errand->check(store, &log.bounds);
    io_log_free(&log);
    return counter_failures() != failures;
}

static void sweep_errand(const struct errand *errand)
{
    for (uint64_t index = 0; starve_errand(errand, index, false); index += sweep_stride()) {
        starve_errand(errand, index, true);
        tally("allocations of an errand failed both ways", 1);
        watchdog_reset();
    }
}

void suite_oom(void)
{
    counter_install();
    io_seam.perform = io_log_perform;
    for (struct rng rng; episode_begin(&rng, tally_of("episodes") < 2);)
        sweep((struct lifecycle_plan){.seed = rng_next(&rng),
                                      .rounds = 5,
                                      .store = episode_seed() % 2 ? store_fresh() : NULL});
    for (const struct errand *errand = errands; errand->name; errand++)
        sweep_errand(errand);
    tally_paths();
}
