/* Last-writer-wins upserts, with a diff type of the host's.
 *
 * The spine has keys and no values. A diff is a write: a tag, then the bytes to put. Composing two
 * writes keeps the newer, so a writer never reads the old row, and merges drop what is overwritten.
 * No write is zero: a delete must go on hiding the puts in older batches, so it stays as a marker
 * until a merge finds nothing beneath it. */
#include <keel/keel.h>

#include <inttypes.h>
#include <string.h>

#include "support/check.h"

#define PUT "="
#define DELETE "-"

static bool keep_newer(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    (void)context;
    (void)older;
    void *bytes = keel_diff_reserve(out, newer.size);
    if (bytes)
        memcpy(bytes, newer.data, newer.size);
    return bytes != NULL;
}

static bool never_zero(void *context, keel_datum diff)
{
    (void)context;
    (void)diff;
    return false;
}

static bool is_delete(void *context, keel_datum diff)
{
    (void)context;
    return *(const char *)diff.data == *DELETE;
}

static const keel_diff_type last_write = {KEEL_DIFF_TYPE_DEFAULTS, .name = "last write",
                                          .exact = true,           .compose = keep_newer,
                                          .is_zero = never_zero,   .is_delete = is_delete};

static void write_key(keel_batcher *batcher, uint64_t time, const char *key, const char *write)
{
    keel_datum keys = keel_text(key), diffs = keel_text(write);
    keel_updates update = {
        .count = 1, .keys.bytes = &keys, .diffs.bytes = &diffs, .time = keel_tick(time)};
    check(keel_batcher_push(batcher, &update));
}

static void commit(keel_spine *spine, keel_batcher *batcher, uint64_t time)
{
    keel_batch *batch;
    check(keel_batcher_seal(&batch, batcher, keel_at(time + 1)));
    check(keel_spine_insert(spine, batch));
}

static void print_table(keel_spine *spine, uint64_t time)
{
    keel_snapshot *snapshot;
    keel_cursor *cursor;
    check(keel_snapshot_take(&snapshot, spine));
    check(keel_cursor_open(&cursor, snapshot, NULL));
    printf("at %" PRIu64 ":", time);
    while (keel_cursor_has_key(cursor)) {
        keel_datum key = keel_cursor_key(cursor), write;
        check(keel_cursor_sum(&write, cursor, keel_tick(time)));
        if (write.data && *(const char *)write.data == *PUT)
            printf(" %.*s%.*s", (int)key.size, (const char *)key.data, (int)write.size,
                   (const char *)write.data);
        check(keel_cursor_step_key(cursor));
    }
    printf("\n");
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
}

static void print_size(keel_spine *spine)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    check(keel_spine_get_stats(&stats, spine));
    printf("%" PRIu64 " updates\n", stats.updates);
}

int main(void)
{
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *hold;
    keel_spine_options options = {
        KEEL_SPINE_DEFAULTS, .name = "settings",
        .shape = {.key = KEEL_BYTES, .val = KEEL_NONE, .diff = &last_write}};
    check(keel_runtime_open(&runtime, NULL));
    check(keel_spine_open(&spine, runtime, &options));
    check(keel_batcher_open(&batcher, spine));
    check(keel_hold_open(&hold, spine, "reader"));

    write_key(batcher, 0, "colour", PUT "red");
    write_key(batcher, 0, "size", PUT "small");
    commit(spine, batcher, 0);
    write_key(batcher, 1, "colour", PUT "green");
    write_key(batcher, 1, "colour", PUT "blue"); /* At one time, the later push wins. */
    commit(spine, batcher, 1);
    write_key(batcher, 2, "size", DELETE);
    write_key(batcher, 2, "shape", PUT "round");
    commit(spine, batcher, 2);

    for (uint64_t time = 0; time <= 2; time++)
        print_table(spine, time);
    print_size(spine);

    /* Give up the times before 2, and one write is left for each key that is there. */
    check(keel_hold_advance(hold, keel_at(2), keel_at(3)));
    check(keel_spine_compact(spine));
    print_table(spine, 2);
    print_size(spine);

    keel_hold_close(hold);
    keel_batcher_close(batcher);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    return 0;
}
