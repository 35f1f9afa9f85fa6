/* Forgetting by key: a bound that only moves up, and dropping a range.
 *
 * Both remove the updates of those keys at every time, whatever the holds say, and cancel nothing:
 * a reader of changes sees no retractions. Snapshots taken afterwards lack the rows at once, and so
 * do their publications. Earlier snapshots keep what they saw, and a batch that is read by itself
 * shows all that it stores. Merging then lets go of whole chunks and files, and reads at most the
 * two chunks of each run that are nearest to a range's ends.
 *
 * `keel_spine_options.filter` forgets by time or value, and `keel_diff_type.is_delete` lets delete
 * markers vanish. */
#ifndef KEEL_FORGET_H
#define KEEL_FORGET_H

#include <keel/read.h>

KEEL_BEGIN_DECLS

#define KEEL_MAX_BOUND_BYTES 65536 /* In a key that is passed to the calls below. */

/* Forgets every key before `key`, also those that are inserted later. It is cheap enough for every
 * round. A key below the present bound gets KEEL_E_ARGUMENT. Any thread; lock-free. */
KEEL_API keel_status keel_spine_raise_key_bound(keel_spine *spine, keel_datum key);

/* Forgets the keys from `from` and before `before` in the batches inserted so far. NULL leaves that
 * end open. Later inserts may use the keys again, and so do updates that wait in a batcher. While
 * 64 ranges are still to be freed, the call first helps with that. Any thread; lock-free. */
KEEL_API keel_status keel_spine_drop_range(keel_spine *spine, const keel_datum *from,
                                           const keel_datum *before);

/* The key bound, borrowed from the snapshot. If none was set it is the least key: 0, or no bytes.
 * Any thread; wait-free. */
KEEL_API keel_datum keel_snapshot_key_bound(const keel_snapshot *snapshot);

KEEL_END_DECLS
#endif
