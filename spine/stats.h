/* Accounting: what a spine holds, read from one version inside a read section. */
#ifndef KEEL_SPINE_STATS_H
#define KEEL_SPINE_STATS_H

#include "spine/spine.h"

/* All but `slot` and `stalls`, which are the scheduler's. */
keel_spine_stats spine_statistics(keel_spine *spine);

keel_usage spine_usage(keel_spine *spine);

/* Sets `pinned` to what the other parts leave of the total. */
void usage_balance(keel_usage *usage);

#endif
