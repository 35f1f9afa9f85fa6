/* Fails the Nth allocation of a journey, for every N: once, and from then on.
 *
 * After one failure the journey must have lost nothing, and go on to its end. After many, it is
 * taken apart while allocations still fail. Either way nothing may leak. */
#include "stress/kit/tape.h"
#include "tests/support/counter.h"

/* Returns whether the journey came as far as that allocation. */
static bool fail_allocation(struct journey_plan plan, uint64_t index, bool from_then_on)
{
    struct tape tape = {0};
    io_seam.context = &tape;
    plan.promise = &tape.promise;
    plan.store = plan.store ? store_fresh() : NULL;
    struct journey journey;
    journey_start(&journey, plan);
    uint64_t failures = counter_failures();
    (from_then_on ? counter_fail_from : counter_fail_once)(index);
    keel_status status = journey_go(&journey);
    if (!MAY(status, OR(MEMORY))) {
        tally("errors returned", 1);
        if (from_then_on)
            MAY(journey_go(&journey), OR(MEMORY));
    }
    counter_stop_failing();
    bool reached = counter_failures() != failures;
    journey_check(&journey);
    if (from_then_on)
        counter_fail_from(0);
    else
        CHECK(journey_go(&journey) == KEEL_OK, "after allocation %" PRIu64 " failed once: %s",
              index, keel_error_message());
    journey_end(&journey);
    counter_stop_failing();
    if (plan.store && from_then_on)
        journey_recover(plan);
    check_no_leak();
    CHECK(tape_open_descriptors() == 0, "a descriptor leaked");
    tape_free(&tape);
    return reached;
}

static void sweep(struct journey_plan plan)
{
    for (uint64_t index = 0; fail_allocation(plan, index, false); index += sweep_stride()) {
        fail_allocation(plan, index, true);
        tally(plan.store ? "allocations failed both ways, with a store"
                         : "allocations failed both ways, with no store",
              1);
        still_alive();
    }
}

void suite_oom(void)
{
    counter_install();
    io_seam.perform = tape_perform;
    for (struct rng rng; episode_begin(&rng, tally_of("episodes") < 2);)
        sweep((struct journey_plan){.seed = rng_next(&rng),
                                    .rounds = 5,
                                    .store = episode_seed() % 2 ? store_fresh() : NULL});
}
