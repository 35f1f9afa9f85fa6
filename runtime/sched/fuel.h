/* Spending fuel on merges, for workers and for the host's threads alike. */
#ifndef KEEL_RUNTIME_SCHED_FUEL_H
#define KEEL_RUNTIME_SCHED_FUEL_H

#include "runtime/sched/scheduler.h"

/* The fuel that one spine gets before the next has its turn. */
enum {
    TURN_FUEL = 32768
};

/* Steps a spine until `fuel` is spent, adding to `done`. Unmarks the spine if its work runs out. */
keel_status fuel_spend(keel_work *done, keel_spine *spine, uint64_t fuel, struct effort effort);

/* One step of that. */
keel_status fuel_step(struct spent *spent, keel_spine *spine, struct effort effort);

/* One step for a call that cannot go on until some merge ends. */
keel_status fuel_help(keel_spine *spine);

/* fuel_spend() for all spines, a turn each. It goes on past a spine that has failed, and returns
 * the first error that it finds afterwards. */
keel_status fuel_spend_in_turns(keel_work *done, struct scheduler *scheduler, uint64_t fuel,
                                struct effort effort);

keel_status effort_import(struct effort *effort, keel_effort theirs);

#endif
