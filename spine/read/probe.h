/* Finding the rows of some keys in every run. Joins, lookups and exact seeks all start here.
 *
 * Finding a key in a run takes dependent cache misses: its filter or bucket, the stored key, and
 * the other fields. So a group of keys goes through every run together, one step at a time, and
 * each step prefetches what the next will read. */
#ifndef KEEL_SPINE_READ_PROBE_H
#define KEEL_SPINE_READ_PROBE_H

#include "spine/read/hit.h"

/* Prepares for `keys` keys in all. */
keel_status prober_init(struct prober *prober, const struct reading *reading,
                        struct scratch *scratch, struct loans *loans, size_t keys);

/* Probes for the next group of a checked column, whose keys [first, end) are left. */
keel_status prober_find(struct prober *prober, keel_column keys, size_t first, size_t end);

/* Moves a hit that may go on to the key's rows in the next chunk, which may be none. */
keel_status hit_go_on(const struct prober *prober, struct hit *hit);

#endif
