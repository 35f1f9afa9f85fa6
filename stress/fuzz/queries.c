#include "stress/fuzz/queries.h"

#include "runtime/store/files/format.h"

#include <stdlib.h>

enum {
    SAMPLES = 8,
    STEPS = 4, /* After each seek. */
    JOIN_STEPS = 6,
    JOIN_STEP_ROWS = 50
};

struct reads {
    keel_snapshot *snapshot;
    const keel_shape *shape;
    keel_time since; /* Some time that is beyond it. */
    /* Copies of keys and values that a scan met. */
    keel_datum keys[SAMPLES];
    keel_datum vals[SAMPLES];
    size_t samples;
    uint64_t scanned;
};

static volatile uint64_t touched;

static void touch(const void *bytes, size_t size)
{
    if (bytes && size != 0)
        touched = ((const unsigned char *)bytes)[0] + ((const unsigned char *)bytes)[size - 1];
}

static keel_datum cell_of(keel_column column, size_t row)
{
    return column.bytes ? column.bytes[row] : keel_u64(column.u64 ? column.u64[row] : 0);
}

static void touch_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)index;
    const keel_shape *shape = ((const struct reads *)context)->shape;
    const keel_column columns[] = {updates->keys, updates->vals, updates->diffs};
    for (size_t c = 0; c < COUNT_OF(columns); c++)
        for (size_t row = 0; row < updates->count; row++)
            touch(cell_of(columns[c], row).data, cell_of(columns[c], row).size);
    touch(updates->times, updates->count * shape->time_dims * sizeof *updates->times);
    touch(updates->diffs.i64, updates->count * shape->diff_lanes * sizeof *updates->diffs.i64);
}

static void keep(keel_datum *kept, keel_datum lent)
{
    free((void *)kept->data);
    *kept = lent;
    if (lent.data)
        kept->data = memcpy(malloc(lent.size + 1), lent.data, lent.size);
}

static keel_status scan(struct reads *reads, keel_cursor *cursor)
{
    for (keel_updates updates;;) {
        TRY(keel_cursor_read(&updates, cursor));
        if (updates.count == 0)
            return KEEL_OK;
        touch_updates(reads, 0, &updates);
        reads->scanned += updates.count;
        size_t sample = reads->samples++ % SAMPLES;
        keep(&reads->keys[sample], cell_of(updates.keys, updates.count / 2));
        keep(&reads->vals[sample], cell_of(updates.vals, updates.count / 2));
    }
}

static keel_status visit_pair(struct reads *reads, keel_cursor *cursor)
{
    keel_updates updates;
    TRY(keel_cursor_updates(&updates, cursor));
    touch_updates(reads, 0, &updates);
    keel_datum sum = {0};
    keel_status status = keel_cursor_sum(&sum, cursor, reads->since);
    touch(sum.data, sum.size);
    return status == KEEL_E_COMPACTED ? KEEL_OK : status;
}

static keel_status wander(struct reads *reads, keel_cursor *cursor)
{
    for (size_t i = min_size(reads->samples, SAMPLES); i-- > 0;) {
        TRY((i % 2 ? keel_cursor_find_key : keel_cursor_seek_key)(cursor, reads->keys[i]));
        if (reads->shape->val != KEEL_NONE)
            TRY(keel_cursor_seek_val(cursor, reads->vals[i]));
        for (int step = 0; step < STEPS; step++) {
            TRY(visit_pair(reads, cursor));
            TRY(step % 2 ? keel_cursor_step_key(cursor) : keel_cursor_step_val(cursor));
        }
        TRY(keel_cursor_rewind_vals(cursor));
        TRY(i % 4 ? keel_cursor_last_val(cursor)
                  : keel_cursor_seek_key_back(cursor, reads->keys[i]));
        TRY(keel_cursor_step_val_back(cursor));
        TRY(keel_cursor_step_key_back(cursor));
        TRY(visit_pair(reads, cursor));
    }
    return keel_cursor_rewind(cursor);
}

/* A query that the file's frontiers rule out is no fault of the reader's. */
static keel_status with_cursor(struct reads *reads, keel_query query,
                               keel_status (*use)(struct reads *, keel_cursor *))
{
    query.struct_size = sizeof query;
    keel_cursor *cursor = NULL;
    keel_status status = keel_cursor_open(&cursor, reads->snapshot, &query);
    if (status == KEEL_OK)
        status = use(reads, cursor);
    keel_cursor_close(cursor);
    return status == KEEL_E_COMPACTED || status == KEEL_E_FRONTIER ? KEEL_OK : status;
}

/* Joins the keys, and then the snapshot's first batch, a few rows at a step. */
static keel_status join_both_ways(struct reads *reads, keel_join *join, keel_column keys,
                                  size_t count)
{
    keel_snapshot *snapshot = reads->snapshot;
    for (int of_batch = 0; of_batch < 2; of_batch++) {
        TRY(of_batch ? keel_join_batch(join, snapshot, keel_snapshot_batch(snapshot, 0), NULL)
                     : keel_join_keys(join, snapshot, keys, count, NULL));
        keel_matches matches = {KEEL_MATCHES_INIT, .more = true};
        for (int step = 0; step < JOIN_STEPS && matches.more; step++) {
            TRY(keel_join_step(&matches, join, JOIN_STEP_ROWS));
            touch_updates(reads, 0, &matches.updates);
            touch_updates(reads, 0, &matches.probes);
        }
    }
    return KEEL_OK;
}

static keel_status look_up(struct reads *reads, keel_spine *spine)
{
    uint64_t ints[SAMPLES];
    size_t count = min_size(reads->samples, SAMPLES);
    for (size_t i = 0; i < count; i++)
        ints[i] = reads->keys[i].u64 + i % 2;
    keel_column keys = reads->shape->key == KEEL_U64 ? (keel_column){.u64 = ints}
                                                     : (keel_column){.bytes = reads->keys};
    TRY(keel_snapshot_lookup(reads->snapshot, keys, count, NULL, touch_updates, reads));
    keel_join *join = NULL;
    if (keel_join_open(&join, spine) != KEEL_OK) /* Its diffs do not commute. */
        return KEEL_OK;
    keel_status status = join_both_ways(reads, join, keys, count);
    keel_join_close(join);
    return status;
}

keel_status query_every_way(uint64_t *scanned, keel_spine *spine, keel_snapshot *snapshot)
{
    const keel_shape *shape = keel_spine_shape(spine);
    struct reads reads = {.snapshot = snapshot,
                          .shape = shape,
                          .since = keel_snapshot_description(snapshot).since.first};
    reads.since.at[0] += reads.since.at[0] < UINT64_MAX - 2 ? 2 : 0;
    keel_time time = reads.since;
    keel_frontier cut = keel_frontier_of(&time, 1);
    keel_status results[7] = {with_cursor(&reads, (keel_query){0}, scan)};
    *scanned += reads.scanned;
    keel_datum bounds[2] = {0};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        keep(&bounds[i], reads.keys[i]);
    results[1] = with_cursor(&reads, (keel_query){0}, wander);
    results[2] = look_up(&reads, spine);
    results[3] = with_cursor(&reads, (keel_query){.as_of = &time}, scan);
    results[4] = with_cursor(&reads, (keel_query){.from = cut}, scan);
    if (bounds[1].data || shape->key == KEEL_U64)
        results[5] = with_cursor(
            &reads, (keel_query){.key_from = &bounds[0], .key_before = &bounds[1], .to = cut},
            wander);
    bounds[0].size /= 2;
    if (bounds[0].data)
        results[6] = with_cursor(&reads, (keel_query){.key_prefix = &bounds[0]}, scan);
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        free((void *)bounds[i].data);
    for (size_t i = 0; i < SAMPLES; i++) {
        free((void *)reads.keys[i].data);
        free((void *)reads.vals[i].data);
    }
    for (size_t i = 0; i < COUNT_OF(results); i++)
        TRY(results[i]);
    return KEEL_OK;
}
