/* Joins: every match of many keys, as columns.
 *
 * A join is linear in its inputs, so its matches need no order and no consolidation, and get
 * neither. One pair may come several times, with diffs that cancel. Times are advanced as for any
 * read. That makes this the cheapest way to read a spine by key. Diffs must commute: for others,
 * use keel_snapshot_lookup().
 *
 *     keel_join_keys(join, snapshot, keys, count, NULL);
 *     keel_matches matches = {KEEL_MATCHES_INIT};
 *     do {
 *         keel_join_step(&matches, join, 0);
 *         for (size_t i = 0; i < matches.updates.count; i++)
 *             emit(matches.probe[i], matches.updates.vals.u64[i], matches.updates.diffs.i64[i]);
 *     } while (matches.more);
 *
 * One thread at a time may use a keel_join; every call is lock-free. */
#ifndef KEEL_JOIN_H
#define KEEL_JOIN_H

#include <keel/read.h>

KEEL_BEGIN_DECLS

#define KEEL_MAX_JOIN_STEP 2048 /* Matches in one step. */

typedef struct keel_join keel_join;

/* What one step found. The arrays last until the next call on the join, and so do the bytes, unless
 * the host holds their batch and the spine has no `compression`. */
typedef struct keel_matches {
    size_t struct_size;
    keel_updates updates;
    /* For each update, the index of its key in the column, or of its row in `probes`. */
    const size_t *probe;
    /* When a batch is joined, the rows of it that this step is at, with their stored times. */
    keel_updates probes;
    bool more; /* False once the join is done. A step may find nothing and yet have more. */
} keel_matches;

#define KEEL_MATCHES_INIT .struct_size = sizeof(keel_matches)

/* Opens the working space for any number of joins with snapshots of `spine`, one after another. It
 * is charged to that spine, and may outlive it. */
KEEL_API keel_status keel_join_open(keel_join **join, keel_spine *spine);
KEEL_API void keel_join_close(keel_join *join);

/* Stops any earlier join, and starts one of `count` keys, which may repeat, with `snapshot`. The
 * join takes its own reference to the snapshot, and borrows `keys` until it is done or stopped.
 * `query` bounds the times of the matches; it is copied, may be NULL, and may not narrow keys. */
KEEL_API keel_status keel_join_keys(keel_join *join, keel_snapshot *snapshot, keel_column keys,
                                    size_t count, const keel_query *query);

/* The same for the key of each row of `probes`, to which it takes a reference. That batch may be of
 * any spine whose keys are integers if these are, and bytes if these are. */
KEEL_API keel_status keel_join_batch(keel_join *join, keel_snapshot *snapshot, keel_batch *probes,
                                     const keel_query *query);

/* Goes on until it has read `limit` rows or searched for about as many keys, so that no key can
 * stall its caller. A `limit` of 0, or past KEEL_MAX_JOIN_STEP, means that. A failure, here or
 * in starting, stops the join, and later steps find nothing and repeat it. */
KEEL_API keel_status keel_join_step(keel_matches *matches, keel_join *join, size_t limit);

/* Ends the join, done or not, and drops its references. Later steps find nothing. */
KEEL_API void keel_join_stop(keel_join *join);

KEEL_END_DECLS
#endif
