/* Forgetting by key, and the merging that it pays for. */
#include "runtime/sched/fuel.h"
#include "spine/sweep.h"

#include <keel/forget.h>

/* With no workers, enough to sweep a backlog that is at its default bound: a step for each batch
 * that has hidden rows. */
enum {
    SWEEP_FUEL = 256
};

keel_status keel_spine_raise_key_bound(keel_spine *spine, keel_datum key)
{
    REQUIRE(spine);
    TRY(scheduler_check_open(scheduler_of(spine)));
    TRY(spine_raise_key_bound(spine, key));
    fuel_pay(spine, SWEEP_FUEL);
    return KEEL_OK;
}

keel_status keel_spine_drop_range(keel_spine *spine, const keel_datum *from,
                                  const keel_datum *before)
{
    REQUIRE(spine);
    TRY(scheduler_check_open(scheduler_of(spine)));
    keel_status status = KEEL_OK;
    while ((status = spine_drop_range(spine, from, before)) == KEEL_E_WOULD_BLOCK)
        TRY(fuel_help(spine));
    TRY(status);
    fuel_pay(spine, SWEEP_FUEL);
    return KEEL_OK;
}
