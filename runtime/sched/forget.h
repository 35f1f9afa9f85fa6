/* Forgetting by key, and the merging that it pays for. */
#ifndef KEEL_RUNTIME_SCHED_FORGET_H
#define KEEL_RUNTIME_SCHED_FORGET_H

#include <keel/read.h>

/* keel_spine_drop_range(), with the `seen` of spine_drop_range(). */
keel_status forget_range(keel_spine *spine, const keel_datum *from, const keel_datum *before,
                         const keel_snapshot *seen);

#endif
