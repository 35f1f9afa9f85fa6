/* Forgetting by key: making tombstones, and the sweep that frees what they hide. */
#ifndef KEEL_SPINE_SWEEP_H
#define KEEL_SPINE_SWEEP_H

#include "spine/spine.h"

keel_status spine_raise_key_bound(keel_spine *spine, keel_datum key);

/* Gets KEEL_E_WOULD_BLOCK while MAX_DROPPED_RANGES wait for a sweep. Unless `seen` is NULL, gets
 * KEEL_E_FRONTIER if the spine has taken or forgotten rows since that snapshot. */
keel_status spine_drop_range(keel_spine *spine, const keel_datum *from, const keel_datum *before,
                             const keel_snapshot *seen);

bool spine_is_sweeping(keel_spine *spine);

/* One step of the sweep that a version had, with that version's `tombstones`. `batches` are the
 * next that it must pass; it passes the `*clean` ones before the first that has hidden rows. With
 * no batches, it ends if it is running, and otherwise begins. */
keel_status sweep_advance(size_t *clean, keel_spine *spine, struct sweep seen,
                          const struct tombstones *tombstones, keel_batch *const *batches,
                          size_t count);

#endif
