/* Snapshots, cursors and lookups.
 *
 * Every read gives consolidated updates in (key, val, time) order: times are advanced to the
 * greatest `since` among the batches read, equal rows are composed oldest first, and zeros are
 * left out, as is a key or value with nothing left.
 *
 * Key and value bytes are lent from the batch, and stay valid while any snapshot, batch handle or
 * cursor holds it. Arrays, and the bytes of diffs, last until the next call on the cursor or the
 * end of the callback.
 *
 * A spine with `compression` lends key and value bytes for less time: until the cursor's next move
 * has returned, or the end of the callback. A key also lasts through steps and seeks among its
 * values. */
#ifndef KEEL_READ_H
#define KEEL_READ_H

#include <keel/batch.h>

KEEL_BEGIN_DECLS

typedef struct keel_snapshot keel_snapshot;
typedef struct keel_cursor keel_cursor;

/* Takes the spine's batches at this instant. A snapshot never changes, may be read by many threads
 * at once, and may outlive its spine and runtime. Any thread, with no registration; lock-free. */
KEEL_API keel_status keel_snapshot_take(keel_snapshot **snapshot, keel_spine *spine);

/* Replaces `*snapshot` with a current one. Writes nothing shared if the batches are the same. Once
 * the spine is closed it returns KEEL_E_CLOSED and keeps the old one. Lock-free. */
KEEL_API keel_status keel_snapshot_refresh(keel_snapshot **snapshot);

/* As for batches. Any thread; lock-free. */
KEEL_API keel_snapshot *keel_snapshot_retain(keel_snapshot *snapshot);
KEEL_API void keel_snapshot_release(keel_snapshot *snapshot);

/* What the snapshot covers, and its batches, oldest first; NULL past the last. All are borrowed
 * from the snapshot. Any thread; wait-free. */
KEEL_API keel_description keel_snapshot_description(const keel_snapshot *snapshot);
KEEL_API size_t keel_snapshot_batch_count(const keel_snapshot *snapshot);
KEEL_API keel_batch *keel_snapshot_batch(const keel_snapshot *snapshot, size_t index);

#define KEEL_START_FIRST 0
#define KEEL_START_LAST 1    /* As after keel_cursor_last_key(). */
#define KEEL_START_NOWHERE 2 /* On no key, having read no row, until a seek or rewind. */

/* Narrows a read. Each member may be left zero. What merging has made unanswerable is refused with
 * KEEL_E_COMPACTED. */
typedef struct keel_query {
    size_t struct_size;
    /* Keys: from `key_from`, before `key_before`, starting with the bytes of `key_prefix`. */
    const keel_datum *key_from;
    const keel_datum *key_before;
    const keel_datum *key_prefix;
    /* Only the batches up to this boundary: the edge of a batch, or inside an empty one. Past the
     * last batch it gets KEEL_E_FRONTIER. */
    keel_frontier through;
    /* Only the changes at times beyond `from` and not beyond `to`. Each must be a batch boundary,
     * or lie strictly past the `since` of the batch it cuts. Bounds that cross select nothing. */
    keel_frontier from;
    keel_frontier to;
    /* The contents at this time, which must be beyond `since`: one update for each pair, at that
     * time. A time beyond the upper frontier sees what has arrived so far. With `from`, it gives
     * the net change since then. */
    const keel_time *as_of;
    uint64_t start; /* A KEEL_START_*: where a cursor opens. */
} keel_query;

#define KEEL_QUERY_DEFAULTS .struct_size = sizeof(keel_query)

/* Opens a cursor, by default on the first value of the first key. It holds its own reference to
 * what it reads, and copies `query`, which may be NULL. One thread at a time may use a cursor;
 * every call is lock-free. After a move fails the cursor is on no key, until a seek or rewind
 * succeeds. */
KEEL_API keel_status keel_cursor_open(keel_cursor **cursor, keel_snapshot *snapshot,
                                      const keel_query *query);
KEEL_API keel_status keel_cursor_open_batch(keel_cursor **cursor, keel_batch *batch,
                                            const keel_query *query);
KEEL_API void keel_cursor_close(keel_cursor *cursor);

/* Whether the cursor is on a key, and on one of that key's values. Without values, each key has
 * one empty value. Off a key or value, the datum is zero. */
KEEL_API bool keel_cursor_has_key(const keel_cursor *cursor);
KEEL_API bool keel_cursor_has_val(const keel_cursor *cursor);
KEEL_API keel_datum keel_cursor_key(const keel_cursor *cursor);
KEEL_API keel_datum keel_cursor_val(const keel_cursor *cursor);

/* Moves to the first value of the next key, of the first key >= `key`, or of the first key. A seek
 * may go backwards. Stepping past the end does nothing. */
KEEL_API keel_status keel_cursor_step_key(keel_cursor *cursor);
KEEL_API keel_status keel_cursor_seek_key(keel_cursor *cursor, keel_datum key);
KEEL_API keel_status keel_cursor_rewind(keel_cursor *cursor);

/* Moves to the first value of `key` itself, or else to no key, where the cursor stays until a seek
 * or rewind. It uses the filters, so an absent key costs far less than with keel_cursor_seek_key().
 */
KEEL_API keel_status keel_cursor_find_key(keel_cursor *cursor, keel_datum key);

/* Steps, seeks and rewinds among the values of the current key. Past its last value the cursor
 * stays on the key. */
KEEL_API keel_status keel_cursor_step_val(keel_cursor *cursor);
KEEL_API keel_status keel_cursor_seek_val(keel_cursor *cursor, keel_datum val);
KEEL_API keel_status keel_cursor_rewind_vals(keel_cursor *cursor);

/* The same moves backwards, which may be mixed with the others. These go to the last value of the
 * previous key, of the last key <= `key`, or of the last key. If there is none, the cursor is on no
 * key until a seek or rewind, and a step in either direction does nothing. */
KEEL_API keel_status keel_cursor_step_key_back(keel_cursor *cursor);
KEEL_API keel_status keel_cursor_seek_key_back(keel_cursor *cursor, keel_datum key);
KEEL_API keel_status keel_cursor_last_key(keel_cursor *cursor);

/* These go to the current key's previous value, its last value <= `val`, or its last value. If
 * there is none, the cursor is as it is past the key's last value. */
KEEL_API keel_status keel_cursor_step_val_back(keel_cursor *cursor);
KEEL_API keel_status keel_cursor_seek_val_back(keel_cursor *cursor, keel_datum val);
KEEL_API keel_status keel_cursor_last_val(keel_cursor *cursor);

/* The updates of the current pair; none if the cursor is on no value. */
KEEL_API keel_status keel_cursor_updates(keel_updates *updates, keel_cursor *cursor);

/* The composition of the current pair's diffs at times <= `time`, which must be beyond `since`.
 * keel_cursor_sum() lends its bytes (built-in diffs: aligned int64_t lanes), with `data` NULL if
 * it is zero. keel_cursor_count() gives the first lane of a built-in diff. */
KEEL_API keel_status keel_cursor_sum(keel_datum *sum, keel_cursor *cursor, keel_time time);
KEEL_API keel_status keel_cursor_count(int64_t *count, keel_cursor *cursor, keel_time time);

/* Lends a run of updates, from the current pair on, and moves past them. Runs hold whole pairs;
 * they are short after a seek and grow to some thousands. A count of zero is the end. The cursor
 * is then on no key: call this again, or seek. */
KEEL_API keel_status keel_cursor_read(keel_updates *updates, keel_cursor *cursor);

/* Gets updates of `keys[index]`. It may call Keel. */
typedef void keel_lookup_fn(void *context, size_t index, const keel_updates *updates);

/* Looks up `count` keys, in the order given. `on_updates` is not called for an absent key, and is
 * called several times in a row for a large one. `query` may be NULL, and may not narrow keys. Any
 * thread; lock-free. */
KEEL_API keel_status keel_snapshot_lookup(keel_snapshot *snapshot, keel_column keys, size_t count,
                                          const keel_query *query, keel_lookup_fn *on_updates,
                                          void *context);
KEEL_API keel_status keel_batch_lookup(keel_batch *batch, keel_column keys, size_t count,
                                       const keel_query *query, keel_lookup_fn *on_updates,
                                       void *context);

KEEL_END_DECLS
#endif
