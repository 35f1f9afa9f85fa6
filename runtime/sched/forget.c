#include "runtime/sched/forget.h"

#include "runtime/sched/fuel.h"
#include "spine/sweep.h"

#include <keel/forget.h>

/* With no workers, a call pays for the sweep that it asks for, up to this much. That covers the
 * chunks that a range cuts in a few dozen runs, and later calls do the rest. */
enum {
    SWEEP_FUEL = 256 * 1024,
    STEP_FUEL = 256,
};

static void pay_for_sweep(keel_spine *spine)
{
    struct spent spent = {.fuel = 1};
    for (uint64_t total = 0; scheduler_of(spine)->owner.workers == 0 && total < SWEEP_FUEL &&
                             spent.fuel != 0 && spine_is_sweeping(spine);
         total += spent.fuel + STEP_FUEL)
        if (fuel_step(&spent, spine, (struct effort){0}) != KEEL_OK)
            return; /* It is the next call's error. */
}

keel_status keel_spine_raise_key_bound(keel_spine *spine, keel_datum key)
{
    REQUIRE(spine);
    TRY(scheduler_check_open(scheduler_of(spine)));
    TRY(spine_raise_key_bound(spine, key));
    pay_for_sweep(spine);
    return KEEL_OK;
}

keel_status keel_spine_drop_range(keel_spine *spine, const keel_datum *from,
                                  const keel_datum *before)
{
    REQUIRE(spine);
    return forget_range(spine, from, before, NULL);
}

keel_status forget_range(keel_spine *spine, const keel_datum *from, const keel_datum *before,
                         const keel_snapshot *seen)
{
    TRY(scheduler_check_open(scheduler_of(spine)));
    keel_status status = KEEL_OK;
    while ((status = spine_drop_range(spine, from, before, seen)) == KEEL_E_WOULD_BLOCK)
        TRY(fuel_help(spine));
    TRY(status);
    pay_for_sweep(spine);
    return KEEL_OK;
}
