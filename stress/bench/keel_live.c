#include "keel_live.h"

#include <stdlib.h>

#include "keel_engine.h"

struct table *table_open(const struct live_setup *setup, keel_runtime_options runtime,
                         keel_spine_options spine)
{
    struct table *table = allocate(1, sizeof *table);
    table->read = setup->read;
    keel_kind kind = setup->text ? KEEL_BYTES : KEEL_U64;
    spine.name = "bench";
    spine.shape = (keel_shape){.key = kind, .val = kind};
    must(keel_runtime_open(&table->runtime, &runtime));
    must(keel_spine_open(&table->spine, table->runtime, &spine));
    must(keel_hold_open(&table->hold, table->spine, "bench"));
    must(keel_batcher_open(&table->batcher, table->spine));
    must(keel_join_open(&table->join, table->spine));
    return table;
}

static void *open_table(const struct live_setup *setup)
{
    return table_open(setup, (keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .workers = 0},
                      (keel_spine_options){KEEL_SPINE_DEFAULTS});
}

static keel_column to_keel(keel_datum *datums, struct column column, size_t count)
{
    if (!column.texts)
        return (keel_column){.u64 = column.integers};
    for (size_t i = 0; i < count; i++)
        datums[i] = (keel_datum){.data = column.texts[i].data, .size = column.texts[i].size};
    return (keel_column){.bytes = datums};
}

static uint64_t integer_at(keel_column column, size_t index)
{
    return column.u64 ? column.u64[index]
                      : fold_text(column.bytes[index].data, column.bytes[index].size);
}

static void refresh(struct table *table)
{
    must(table->snapshot ? keel_snapshot_refresh(&table->snapshot)
                         : keel_snapshot_take(&table->snapshot, table->spine));
}

static void add_matches(void *context, size_t probe, const keel_updates *matches)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < matches->count; i++)
        sum += weigh_match(probe, integer_at(matches->vals, i), matches->diffs.i64[i]);
    *(uint64_t *)context += sum;
}

static uint64_t probe_by_lookup(struct table *table, keel_column keys, size_t count)
{
    uint64_t sum = 0;
    must(keel_snapshot_lookup(table->snapshot, keys, count, NULL, add_matches, &sum));
    return sum;
}

static uint64_t probe_by_cursor(struct table *table, const struct live_round *round)
{
    uint64_t sum = 0;
    keel_time now = keel_tick(round->time);
    keel_cursor *cursor;
    must(keel_cursor_open(&cursor, table->snapshot, NULL));
    for (size_t probe = 0; probe < round->count; probe++) {
        keel_datum key = {.u64 = round->probes.integers[probe]};
        must(keel_cursor_seek_key(cursor, key));
        if (!keel_cursor_has_key(cursor) || keel_cursor_key(cursor).u64 != key.u64)
            continue;
        while (keel_cursor_has_val(cursor)) {
            int64_t count;
            must(keel_cursor_count(&count, cursor, now));
            sum += weigh_match(probe, keel_cursor_val(cursor).u64, count);
            must(keel_cursor_step_val(cursor));
        }
    }
    keel_cursor_close(cursor);
    return sum;
}

static uint64_t probe_by_join(struct table *table, keel_column keys, size_t count)
{
    uint64_t sum = 0;
    keel_matches matches = {KEEL_MATCHES_INIT};
    must(keel_join_keys(table->join, table->snapshot, keys, count, NULL));
    do {
        must(keel_join_step(&matches, table->join, 0));
        const keel_updates *found = &matches.updates;
        for (size_t i = 0; i < found->count; i++)
            sum += weigh_match(matches.probe[i], integer_at(found->vals, i), found->diffs.i64[i]);
    } while (matches.more);
    return sum;
}

static uint64_t probe(void *self, const struct live_round *round)
{
    struct table *table = self;
    refresh(table);
    if (table->read == READ_CURSOR)
        return probe_by_cursor(table, round);
    keel_column keys = to_keel(table->keys, round->probes, round->count);
    if (table->read == READ_JOIN)
        return probe_by_join(table, keys, round->count);
    return probe_by_lookup(table, keys, round->count);
}

static void insert(void *self, const struct live_round *round)
{
    struct table *table = self;
    keel_updates updates = {.count = round->count,
                            .keys = to_keel(table->keys, round->keys, round->count),
                            .vals = to_keel(table->vals, round->vals, round->count),
                            .diffs = {.i64 = round->diffs},
                            .time = {{round->time}}};
    must(keel_batcher_push(table->batcher, &updates));
    keel_frontier upper = keel_at(round->time + 1);
    must(keel_spine_commit(table->spine, table->batcher, upper, table->hold, upper, upper));
}

static uint64_t contents(void *self)
{
    struct table *table = self;
    refresh(table);
    keel_cursor *cursor;
    must(keel_cursor_open(&cursor, table->snapshot, NULL));
    uint64_t sum = 0;
    keel_updates rows;
    do {
        must(keel_cursor_read(&rows, cursor));
        for (size_t i = 0; i < rows.count; i++)
            sum += weigh_row(integer_at(rows.keys, i), integer_at(rows.vals, i), rows.diffs.i64[i]);
    } while (rows.count > 0);
    keel_cursor_close(cursor);
    return sum;
}

static void close_table(void *self)
{
    struct table *table = self;
    keel_join_close(table->join);
    keel_snapshot_release(table->snapshot);
    keel_batcher_close(table->batcher);
    keel_hold_close(table->hold);
    keel_spine_close(table->spine);
    keel_runtime_close(table->runtime);
    free(table);
}

const struct live_engine keel_live = {
    .open = open_table,
    .probe = probe,
    .insert = insert,
    .contents = contents,
    .close = close_table,
};
