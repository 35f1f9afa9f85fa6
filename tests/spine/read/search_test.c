/* Searching for keys and batches: exact seeks, each kind of index, and what reads do to tiers. */
#include "spine/batch/batch.h"
#include "spine/chunk/keyed_bucket.h"
#include "tests/support/fixture/fixture.h"

#include <stdio.h>

static void count_rows(void *context, size_t index, const keel_updates *updates)
{
    ((uint64_t *)context)[index] += updates->count;
}

/* Searches for `count` keys that a spine of either kind lacks. */
static void read_keys(struct fixture *f, size_t count)
{
    bool bytes = keel_spine_shape(f->spine)->key != KEEL_U64;
    uint64_t *numbers = heap_zeroed(count, sizeof *numbers);
    keel_datum *strings = heap_zeroed(count, sizeof *strings);
    uint64_t *rows = heap_zeroed(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = rng_mix(~(f->now * count + i));
        strings[i] = keel_bytes(&numbers[i], sizeof *numbers);
    }
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_ok(keel_snapshot_lookup(
        snapshot, bytes ? (keel_column){.bytes = strings} : (keel_column){.u64 = numbers}, count,
        NULL, count_rows, rows));
    keel_snapshot_release(snapshot);
    free(numbers);
    free(strings);
    free(rows);
}

static void assert_on(keel_cursor *cursor, uint64_t key)
{
    assert_true(keel_cursor_has_val(cursor));
    assert_int_equal(keel_cursor_key(cursor).u64, key);
}

static void assert_misses(keel_cursor *cursor, uint64_t key)
{
    keel_updates updates;
    int64_t count = 1;
    assert_ok(keel_cursor_find_key(cursor, keel_u64(key)));
    assert_false(keel_cursor_has_key(cursor));
    assert_ok(keel_cursor_step_key(cursor));
    assert_ok(keel_cursor_step_val(cursor));
    assert_ok(keel_cursor_rewind_vals(cursor));
    assert_ok(keel_cursor_count(&count, cursor, keel_tick(9)));
    assert_int_equal(count, 0);
    assert_ok(keel_cursor_read(&updates, cursor));
    assert_int_equal(updates.count, 0);
    assert_false(keel_cursor_has_key(cursor) || keel_cursor_has_val(cursor));
}

static void an_exact_seek_finds_its_key_or_none(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "tens");
    insert(f, .first = 10, .step = 10, .count = 1000);
    insert(f, .first = 500, .count = 1, .diff = -1);
    insert(f, .count = 5000, .one_key = true);
    const keel_time now = keel_tick(f->now); /* By which key 500 has cancelled. */
    keel_cursor *cursor = open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .as_of = &now});
    const uint64_t absent[] = {0, 11, 500, 10001, UINT64_MAX};
    for (size_t i = 0; i < sizeof absent / sizeof *absent; i++) {
        assert_misses(cursor, absent[i]);
        assert_ok(keel_cursor_find_key(cursor, keel_u64(490)));
        assert_on(cursor, 490);
        assert_misses(cursor, absent[i]); /* From a key that was found, and then from a scan. */
        assert_ok(keel_cursor_seek_key(cursor, keel_u64(490)));
        assert_ok(keel_cursor_step_key(cursor));
        assert_on(cursor, 510);
    }
    assert_ok(keel_cursor_find_key(cursor, keel_u64(7)));
    for (uint64_t val = 0; val < 5000; val++) {
        assert_int_equal(keel_cursor_val(cursor).u64, val);
        assert_ok(keel_cursor_step_val(cursor));
    }
    assert_false(keel_cursor_has_val(cursor));
    assert_refused(KEEL_E_ARGUMENT, keel_cursor_find_key(cursor, keel_text("7")));
    assert_refused(KEEL_E_ARGUMENT, keel_cursor_find_key(NULL, keel_u64(7)));
    assert_ok(keel_cursor_step_key(cursor));
    assert_on(cursor, 10);
    keel_cursor_close(cursor);
}

static void an_exact_seek_keeps_to_the_query(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "narrowed");
    insert_interleaved(f, 2, 500);
    const keel_datum bounds[] = {keel_u64(100), keel_u64(900)};
    keel_query query = {KEEL_QUERY_DEFAULTS, .key_from = &bounds[0], .key_before = &bounds[1],
                        .to = keel_at(1)};
    keel_cursor *cursor = open_cursor(f->spine, &query);
    for (uint64_t i = 0; i < 1000; i++) {
        uint64_t key = i * 387 % 1000;
        assert_ok(keel_cursor_find_key(cursor, keel_u64(key)));
        assert_int_equal(keel_cursor_has_key(cursor), key >= 100 && key < 900 && key % 2 == 0);
    }
    keel_cursor_close(cursor);
}

enum {
    KEYS = 9000, /* The odd ones are absent. */
    KEY_BYTES = 48
};

enum spread {
    SPREAD_DENSE,
    SPREAD_SPARSE, /* A chunk's keys take four bytes each. */
    SPREAD_SCATTERED,
    SPREAD_SKEWED, /* Over every magnitude, and alike in their low bits. */
    SPREAD_TEXT,
    SPREADS
};

struct keys {
    uint64_t numbers[KEYS];
    keel_datum datums[KEYS];
    char text[KEYS][KEY_BYTES];
    keel_column column;
};

static void make_keys(struct keys *keys, enum spread spread)
{
    for (uint64_t i = 0; i < KEYS; i++) {
        const uint64_t numbers[SPREADS] = {i, 1000 * i, rng_mix(i),
                                           (i % 256 + 256) << (i / 256 + 16)};
        int size = snprintf(keys->text[i], KEY_BYTES, "%0*u", (int)(i % 41), (unsigned)i);
        keys->numbers[i] = numbers[spread];
        keys->datums[i] = spread == SPREAD_TEXT ? keel_bytes(keys->text[i], (size_t)size)
                                                : keel_u64(numbers[spread]);
    }
    keys->column = spread == SPREAD_TEXT ? (keel_column){.bytes = keys->datums}
                                         : (keel_column){.u64 = keys->numbers};
}

/* Some keys always have a few more values, so even "distinct" keys repeat here and there. */
static uint64_t values_of(size_t key, uint64_t fanout)
{
    return key % 2 ? 0 : fanout + (key % 64 == 0) * (fanout == 1 ? key / 64 % 6 : 1);
}

static void search_every_way(struct fixture *f, const struct keys *keys, uint64_t fanout)
{
    static uint64_t looked_up[KEYS];
    static uint64_t joined[KEYS];
    memset(looked_up, 0, sizeof looked_up);
    memset(joined, 0, sizeof joined);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_ok(keel_snapshot_lookup(snapshot, keys->column, KEYS, NULL, count_rows, looked_up));
    keel_join *join = NULL;
    assert_ok(keel_join_open(&join, f->spine));
    assert_ok(keel_join_keys(join, snapshot, keys->column, KEYS, NULL));
    for (keel_matches matches = {KEEL_MATCHES_INIT, .more = true}; matches.more;) {
        assert_ok(keel_join_step(&matches, join, 0));
        for (size_t i = 0; i < matches.updates.count; i++) {
            assert_int_equal(matches.updates.vals.u64[i] / 16, matches.probe[i]);
            joined[matches.probe[i]]++;
        }
    }
    keel_join_close(join);
    keel_snapshot_release(snapshot);

    keel_cursor *cursor = open_cursor(f->spine, NULL);
    for (size_t i = 0; i < KEYS; i++) {
        size_t key = i * 1237 % KEYS;
        uint64_t found = 0;
        assert_ok(keel_cursor_find_key(cursor, keys->datums[key]));
        for (; keel_cursor_has_val(cursor); found++) {
            assert_int_equal(keel_cursor_val(cursor).u64, key * 16 + found);
            assert_ok(keel_cursor_step_val(cursor));
        }
        assert_int_equal(found, values_of(key, fanout));
        assert_int_equal(looked_up[key], found);
        assert_int_equal(joined[key], found);
    }
    keel_cursor_close(cursor);
}

static struct run_entry newest_entry(struct fixture *f)
{
    keel_snapshot *snapshot = take_snapshot(f->spine);
    const keel_batch *batch =
        keel_snapshot_batch(snapshot, keel_snapshot_batch_count(snapshot) - 1);
    struct run_entry entry = batch->parts[0].run->entries[0];
    keel_snapshot_release(snapshot);
    return entry;
}

/* At their real sizes: filters, and both kinds of hash table, over grouped and plain keys. */
static void every_index_finds_every_key(void **state)
{
    struct fixture *f = *state;
    static struct keys keys;
    const int64_t one = 1;
    const uint64_t fanouts[] = {1, 5, KEYED_MANY_ROWS - 1};
    for (unsigned variant = 0; variant < SPREADS * 3 * 3; variant++) {
        enum spread spread = variant % SPREADS;
        uint64_t fanout = fanouts[variant / SPREADS % 3];
        unsigned use = variant / SPREADS / 3;
        make_keys(&keys, spread);
        open_spine(f, .shape.key = spread == SPREAD_TEXT ? KEEL_BYTES : KEEL_U64,
                   .compact_encoding = use == 2);
        if (use == 1) {
            read_keys(f, KEYS);
            insert_pushed(f);
        }
        for (size_t key = 0; key < KEYS; key++)
            for (uint64_t val = 0; val < values_of(key, fanout); val++)
                assert_ok(try_push_one(f, keys.datums[key], keel_u64(key * 16 + val),
                                       keel_bytes(&one, sizeof one)));
        insert_pushed(f);
        assert_int_equal(newest_entry(f).slot_bytes == sizeof(struct keyed_bucket),
                         use == 1 && fanout > 1 && spread != SPREAD_TEXT);
        search_every_way(f, &keys, fanout);
    }
}

struct history {
    uint64_t runs; /* Summed over the rounds. */
    uint64_t fingerprint;
    uint64_t merged_updates;
};

static struct history run_rounds(struct fixture *f, uint64_t rounds, uint64_t rows, size_t reads)
{
    struct history history = {0};
    uint64_t merged_before = spine_stats(f->spine).merged_updates;
    while (rounds-- > 0) {
        insert(f, .first = f->now * rows, .count = rows, .scattered = true);
        allow_merging(f);
        if (reads != 0)
            read_keys(f, reads);
        keel_spine_stats stats = spine_stats(f->spine);
        history.runs += stats.runs;
        history.fingerprint =
            rng_mix(history.fingerprint + stats.merged_updates + walk(f->spine).batch_memory.size);
        history.merged_updates = stats.merged_updates - merged_before;
    }
    assert_contents(f);
    return history;
}

static void a_spine_that_is_read_keeps_fewer_runs(void **state)
{
    struct fixture *f = *state;
    for (uint64_t rows = 10; rows <= 100; rows *= 10) {
        open_spine(f, .name = "written");
        struct history written = run_rounds(f, 256, rows, 0);
        open_spine(f, .name = "read");
        struct history read = run_rounds(f, 256, rows, 4 * rows);
        assert_at_most(read.runs, written.runs * 3 / 4);
        assert_at_most(written.merged_updates, read.merged_updates);
        open_spine(f, .name = "again");
        assert_int_equal(run_rounds(f, 256, rows, 4 * rows).fingerprint, read.fingerprint);
    }
}

static void a_spine_that_is_no_longer_read_merges_less_again(void **state)
{
    struct fixture *f = *state;
    uint64_t merged[2];
    for (size_t goes_on = 0; goes_on < 2; goes_on++) {
        open_spine(f, .name = "once read");
        run_rounds(f, 16, 500, 2000);
        merged[goes_on] = run_rounds(f, 112, 500, goes_on * 2000).merged_updates;
    }
    assert_at_most(merged[0], merged[1] * 9 / 10);
}

/* The batches that are visited to read the newest one's changes in each way. */
static uint64_t visits_for_newest(struct fixture *f)
{
    keel_query query = {KEEL_QUERY_DEFAULTS, .from = keel_at(f->now - 1)};
    const uint64_t keys[] = {0, f->now - 1};
    uint64_t rows[2] = {0};
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_join *join = NULL;
    keel_matches matches = {KEEL_MATCHES_INIT};
    assert_ok(keel_join_open(&join, f->spine));
    seam.batches_visited = 0;
    keel_cursor *cursor = open_cursor(f->spine, &query);
    assert_on(cursor, f->now - 1);
    assert_ok(
        keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, 2, &query, count_rows, rows));
    assert_true(rows[0] == 0 && rows[1] == 1);
    assert_ok(keel_join_keys(join, snapshot, (keel_column){.u64 = keys}, 2, &query));
    assert_ok(keel_join_step(&matches, join, 0));
    assert_int_equal(matches.updates.count, 1);
    keel_join_close(join);
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    return seam.batches_visited;
}

static void reading_the_newest_batch_leaves_the_others_alone(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "held");
    while (f->now < 50)
        insert(f, .first = f->now, .count = 1);
    uint64_t few = visits_for_newest(f);
    assert_at_least(few, 3);
    while (f->now < 5000)
        insert(f, .first = f->now, .count = 1);
    assert_int_equal(spine_stats(f->spine).batches, 5000);
    assert_at_most(visits_for_newest(f), 3 * few);
}

static void what_a_stage_leaves_of_a_probed_run_keeps_a_filter(void **state)
{
    struct fixture *f = *state;
    seam.slice_rows = 500;
    seam.stage_bytes = 20 * KIB;
    open_spine(f, .name = "staged");
    for (uint64_t i = 0; i < DUE_BATCHES; i++) {
        read_keys(f, 2000);
        insert(f, .first = i * 2000, .count = 2000, .scattered = true);
    }
    allow_merging(f);
    while (spine_stats(f->spine).merges == 0)
        work(f->spine, 1);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    size_t rests = 0;
    for (size_t b = 0; b < keel_snapshot_batch_count(snapshot); b++) {
        const keel_batch *batch = keel_snapshot_batch(snapshot, b);
        for (uint32_t p = 1; p < batch->part_count; p++)
            rests += batch->parts[p].run->filter_words != 0;
    }
    keel_snapshot_release(snapshot);
    assert_at_least(rests, DUE_BATCHES - 1);
    assert_contents(f);
}

static void a_free_slot_is_not_taken_for_the_key_zero(void **state)
{
    struct fixture *f = *state;
    const int64_t one = 1;
    open_spine(f, .name = "keyed");
    read_keys(f, KEYS);
    insert_pushed(f);
    for (uint64_t row = 0; row < 5000; row++)
        assert_ok(try_push_one(f, keel_u64(rng_mix(1 + row / 4)), keel_u64(row),
                               keel_bytes(&one, sizeof one)));
    insert_pushed(f);
    struct run_entry entry = newest_entry(f);
    assert_true(entry_is_keyed(&entry));
    const struct keyed_bucket *buckets = entry.slots;
    assert_int_equal(
        keyed_rows(&buckets[filter_word(filter_hash_int(0), entry.slot_count)], KEYED_SLOTS - 1),
        0);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_misses(cursor, 0);
    keel_cursor_close(cursor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(an_exact_seek_finds_its_key_or_none),
        FIXTURE_TEST(an_exact_seek_keeps_to_the_query),
        FIXTURE_TEST(every_index_finds_every_key),
        FIXTURE_TEST(a_spine_that_is_read_keeps_fewer_runs),
        FIXTURE_TEST(a_spine_that_is_no_longer_read_merges_less_again),
        FIXTURE_TEST(reading_the_newest_batch_leaves_the_others_alone),
        FIXTURE_TEST(what_a_stage_leaves_of_a_probed_run_keeps_a_filter),
        FIXTURE_TEST(a_free_slot_is_not_taken_for_the_key_zero),
    };
    return run_tests_named(tests);
}
