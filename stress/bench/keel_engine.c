#include "keel_engine.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_SETTLED_RUNS 12

/* Keel takes byte keys as an array of datums, so a large round goes in by pieces. */
#define DATUMS_PER_PUSH 1024

void must(keel_status status)
{
    if (status != KEEL_OK)
        die("%s: %s", keel_status_name(status), keel_error_message());
}

void subject_lock(struct subject *subject)
{
    if (subject->mutex)
        pthread_mutex_lock(subject->mutex);
}

void subject_unlock(struct subject *subject)
{
    if (subject->mutex)
        pthread_mutex_unlock(subject->mutex);
}

static void *open_subject(const struct setup *setup, size_t key_size)
{
    struct subject *subject = allocate(1, sizeof *subject);
    subject->store = setup->store ? scratch_make() : NULL;
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .workers = setup->workers,
                                    .store = subject->store};
    keel_spine_options spine = {
        KEEL_SPINE_DEFAULTS, .name = "bench", .shape = {.key = key_size ? KEEL_BYTES : KEEL_U64},
        .strong_check = setup->strong_check, .compact_encoding = setup->compact_encoding};
    must(keel_runtime_open(&subject->runtime, &runtime));
    must(keel_spine_open(&subject->spine, subject->runtime, &spine));
    must(keel_hold_open(&subject->hold, subject->spine, "bench"));
    must(keel_batcher_open(&subject->batcher, subject->spine));
    return subject;
}

static void push(keel_batcher *batcher, const struct round *round, keel_column keys, size_t first,
                 size_t count)
{
    keel_updates updates = {.count = count,
                            .keys = keys,
                            .vals = {.u64 = round->vals + first},
                            .diffs = {.i64 = round->diffs ? round->diffs + first : NULL},
                            .time = {{round->time}}};
    must(keel_batcher_push(batcher, &updates));
}

static void push_byte_keys(keel_batcher *batcher, const struct round *round)
{
    keel_datum keys[DATUMS_PER_PUSH];
    const unsigned char *next = round->keys;
    for (size_t first = 0; first < round->count; first += DATUMS_PER_PUSH) {
        size_t left = round->count - first;
        size_t count = left < DATUMS_PER_PUSH ? left : DATUMS_PER_PUSH;
        for (size_t i = 0; i < count; i++, next += round->key_size)
            keys[i] = (keel_datum){.data = next, .size = round->key_size};
        push(batcher, round, (keel_column){.bytes = keys}, first, count);
    }
}

static void advance(struct subject *subject)
{
    keel_frontier upper = keel_at(subject->upper);
    must(keel_hold_advance(subject->hold, upper, upper));
}

static void publish(struct subject *subject)
{
    keel_snapshot *snapshot;
    must(keel_snapshot_take(&snapshot, subject->spine));
    must(keel_runtime_publish(NULL, subject->runtime, &snapshot, 1,
                              keel_bytes(&subject->upper, sizeof subject->upper)));
    keel_snapshot_release(snapshot);
}

static void insert(void *self, const struct round *round, bool follow)
{
    struct subject *subject = self;
    if (round->key_size)
        push_byte_keys(subject->batcher, round);
    else
        push(subject->batcher, round, (keel_column){.u64 = round->keys}, 0, round->count);
    subject->upper = round->time + 1;
    keel_batch *batch;
    must(keel_batcher_seal(&batch, subject->batcher, keel_at(subject->upper)));

    subject_lock(subject);
    must(keel_spine_insert(subject->spine, batch));
    if (follow)
        advance(subject);
    subject_unlock(subject);

    if (subject->store && subject->upper % ROUNDS_PER_SYNC == 0)
        publish(subject);
}

static keel_spine_stats stats_of(struct subject *subject)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    must(keel_spine_get_stats(&stats, subject->spine));
    return stats;
}

static void require_runs(struct subject *subject, uint64_t most)
{
    keel_spine_stats stats = stats_of(subject);
    if (stats.runs > most || stats.mergers > 0)
        die("the spine ended with %" PRIu64 " runs and %" PRIu64 " mergers; at most %" PRIu64
            " runs and no merger may remain",
            stats.runs, stats.mergers, most);
}

static void merge(void *self)
{
    struct subject *subject = self;
    advance(subject);
    must(keel_spine_compact(subject->spine));
    require_runs(subject, 1);
}

static void settle(void *self)
{
    struct subject *subject = self;
    subject_lock(subject);
    must(keel_spine_settle(subject->spine, KEEL_FOREVER));
    subject_unlock(subject);
    require_runs(subject, MAX_SETTLED_RUNS);
}

static keel_snapshot *snapshot_of(struct subject *subject)
{
    if (!subject->snapshot)
        must(keel_snapshot_take(&subject->snapshot, subject->spine));
    return subject->snapshot;
}

static void read_all(struct subject *subject, keel_lookup_fn *on_updates, void *context)
{
    keel_cursor *cursor;
    must(keel_cursor_open(&cursor, snapshot_of(subject), NULL));
    for (;;) {
        keel_updates updates;
        must(keel_cursor_read(&updates, cursor));
        if (updates.count == 0)
            break;
        on_updates(context, 0, &updates);
    }
    keel_cursor_close(cursor);
}

static void add_weights(void *context, size_t index, const keel_updates *updates)
{
    (void)index;
    uint64_t sum = 0;
    for (size_t i = 0; i < updates->count; i++)
        sum += (updates->keys.u64[i] ^ updates->vals.u64[i]) * (uint64_t)updates->diffs.i64[i];
    *(uint64_t *)context += sum;
}

static void add_integer_keys(void *digest, size_t index, const keel_updates *updates)
{
    (void)index;
    for (size_t i = 0; i < updates->count; i++)
        digest_add(digest, &updates->keys.u64[i], 0, updates->vals.u64[i], updates->diffs.i64[i]);
}

static void add_byte_keys(void *digest, size_t index, const keel_updates *updates)
{
    (void)index;
    for (size_t i = 0; i < updates->count; i++)
        digest_add(digest, updates->keys.bytes[i].data, updates->keys.bytes[i].size,
                   updates->vals.u64[i], updates->diffs.i64[i]);
}

static void digest_subject(void *self, struct digest *digest)
{
    struct subject *subject = self;
    bool integers = keel_spine_shape(subject->spine)->key == KEEL_U64;
    read_all(subject, integers ? add_integer_keys : add_byte_keys, digest);
}

uint64_t snapshot_lookup(keel_snapshot *snapshot, const uint64_t *keys, size_t count)
{
    uint64_t sum = 0;
    must(
        keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, count, NULL, add_weights, &sum));
    return sum;
}

static uint64_t lookup(void *self, const uint64_t *keys, size_t count)
{
    return snapshot_lookup(snapshot_of(self), keys, count);
}

static uint64_t scan(void *self)
{
    uint64_t sum = 0;
    read_all(self, add_weights, &sum);
    return sum;
}

/* `as_of` nets a row against its retraction, whether or not merging has advanced their times. */
static uint64_t read_head(void *self, size_t count)
{
    struct subject *subject = self;
    keel_time now = keel_tick(subject->upper);
    keel_query query = {KEEL_QUERY_DEFAULTS, .as_of = &now};
    keel_snapshot *snapshot;
    keel_cursor *cursor;
    must(keel_snapshot_take(&snapshot, subject->spine));
    must(keel_cursor_open(&cursor, snapshot, &query));
    must(keel_cursor_seek_key(cursor, (keel_datum){.u64 = 0}));
    uint64_t sum = 0;
    keel_updates rows;
    do {
        must(keel_cursor_read(&rows, cursor));
        if (rows.count > count)
            rows.count = count;
        add_weights(&sum, 0, &rows);
        count -= rows.count;
    } while (count > 0 && rows.count > 0);
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    return sum;
}

static void raise_key_bound(void *self, uint64_t key)
{
    struct subject *subject = self;
    must(keel_spine_raise_key_bound(subject->spine, (keel_datum){.u64 = key}));
}

static uint64_t updates_held(void *self)
{
    return stats_of(self).updates;
}

static uint64_t heap_bytes(void *self)
{
    struct subject *subject = self;
    keel_usage usage = {KEEL_USAGE_INIT};
    must(keel_spine_get_usage(&usage, subject->spine));
    return usage.total.capacity;
}

static void close_subject(void *self)
{
    struct subject *subject = self;
    keel_snapshot_release(subject->snapshot);
    keel_batcher_close(subject->batcher);
    keel_hold_close(subject->hold);
    keel_spine_close(subject->spine);
    keel_runtime_close(subject->runtime);
    if (subject->store)
        scratch_remove(subject->store);
    free(subject);
}

const struct engine keel_engine = {
    .open = open_subject,
    .insert = insert,
    .merge = merge,
    .settle = settle,
    .digest = digest_subject,
    .close = close_subject,
    .lookup = lookup,
    .scan = scan,
    .updates_held = updates_held,
    .heap_bytes = heap_bytes,
    .read_head = read_head,
    .raise_key_bound = raise_key_bound,
};
