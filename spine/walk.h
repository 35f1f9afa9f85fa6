/* Accounting: what a spine holds, read from one version inside a read section. */
#ifndef KEEL_SPINE_WALK_H
#define KEEL_SPINE_WALK_H

#include "spine/spine.h"

keel_usage spine_usage(keel_spine *spine);

/* Sets `pinned` to what the other parts leave of the total. */
void usage_balance(keel_usage *usage);

#endif
