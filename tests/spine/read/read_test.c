/* Snapshots, cursors and lookups: the edges and lifetimes that random runs do not aim at. */
#include "tests/support/fixture/fixture.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        .data = (literal), .size = sizeof(literal) - 1                                             \
    }
#define INTEGER(value)                                                                             \
    {                                                                                              \
        .u64 = (value)                                                                             \
    }

/* In order. A key's letter says whether it is present, absent, or inserted and cancelled. */
struct edges {
    keel_kind kind;
    keel_datum keys[10];
};

static const char *const fates[] = {"ppacpaapcp", "acppcpapca", "cccccccccc"};

static const struct edges edges[] = {
    {KEEL_U64,
     {INTEGER(0), INTEGER(1), INTEGER(255), INTEGER(256), INTEGER(UINT32_MAX),
      INTEGER(UINT64_C(1) << 32), INTEGER(INT64_MAX), INTEGER(UINT64_C(1) << 63),
      INTEGER(UINT64_MAX - 1), INTEGER(UINT64_MAX)}},
    {KEEL_FIXED,
     {BYTES("\0\0\0"), BYTES("\0\0\1"), BYTES("\0\1\0"), BYTES("a\0\0"), BYTES("abc"),
      BYTES("\x7f\xff\xff"), BYTES("\x80\0\0"), BYTES("\xe2\x82\xac"), BYTES("\xff\xff\xfe"),
      BYTES("\xff\xff\xff")}},
    {KEEL_BYTES,
     {BYTES(""), BYTES("\0"), BYTES("\0\0"), BYTES("prefix12"), BYTES("prefix12\0"),
      BYTES("prefix123"), BYTES("\xc3\xa9"), BYTES("\xff"),
      BYTES("\xff\xff\xff\xff\xff\xff\xff\xff"), BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff")}},
};

static void assert_datum(keel_datum got, keel_datum wanted)
{
    assert_int_equal(got.u64, wanted.u64);
    if (wanted.data && wanted.size > 0)
        assert_memory_equal(got.data, wanted.data, wanted.size);
}

/* Each key that is there has the same edges as its values. */
static void insert_edges(struct fixture *f, const struct edges *set, const char *fate)
{
    size_t size = set->kind == KEEL_FIXED ? 3 : 0;
    open_spine(f, .shape = {set->kind, set->kind, size, size, .time_dims = 1});
    for (int64_t diff = 1; diff >= -1; diff -= 2) {
        for (size_t i = 0; i < 100; i++) {
            char key = fate[i / 10];
            char val = fate[i % 10];
            if (key != 'a' && val != 'a' && (diff == 1 || key == 'c' || val == 'c'))
                assert_ok(try_push_one(f, set->keys[i / 10], set->keys[i % 10],
                                       keel_bytes(&diff, sizeof diff)));
        }
        insert_pushed(f);
    }
}

static void seek_every_val(keel_cursor *cursor, const struct edges *set, const char *fate)
{
    for (size_t probe = 0; probe < 20; probe++) {
        size_t index = probe * 7 % 10;
        const char *next = strchr(fate + index, 'p');
        assert_ok(keel_cursor_seek_val(cursor, set->keys[index]));
        assert_true(keel_cursor_has_key(cursor));
        assert_int_equal(keel_cursor_has_val(cursor), next != NULL);
        assert_datum(keel_cursor_val(cursor), next ? set->keys[next - fate] : keel_u64(0));
    }
}

/* From every key to every key, so that each seek is also made backwards and twice over. */
static void seek_every_key(struct fixture *f, const struct edges *set, const char *fate)
{
    keel_cursor *cursor =
        open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .as_of = &(keel_time){{2}}});
    for (size_t probe = 0; probe < 200; probe++) {
        size_t index = probe % 2 ? probe / 2 % 10 : probe / 20;
        const char *next = strchr(fate + index, 'p');
        assert_ok(keel_cursor_seek_key(cursor, set->keys[index]));
        assert_int_equal(keel_cursor_has_key(cursor), next != NULL);
        assert_datum(keel_cursor_key(cursor), next ? set->keys[next - fate] : keel_u64(0));
        if (next && probe % 7 == 0)
            seek_every_val(cursor, set, fate);
    }
    for (int step = 0; step < 3; step++) {
        assert_ok(keel_cursor_step_key(cursor));
        assert_ok(keel_cursor_step_val(cursor));
        assert_false(keel_cursor_has_key(cursor) || keel_cursor_has_val(cursor));
    }
    keel_cursor_close(cursor);
}

static void seek_edges(void **state)
{
    struct fixture *f = *state;
    for (size_t trial = 0; trial < 2 * COUNT_OF(edges) * COUNT_OF(fates); trial++) {
        const struct edges *set = &edges[trial / 2 % COUNT_OF(edges)];
        const char *fate = fates[trial / 2 / COUNT_OF(edges)];
        free_spine(f);
        close_runtime(f);
        seam.chunk_rows = trial % 2 ? 2 : 0;
        insert_edges(f, set, fate);
        seek_every_key(f, set, fate);
        compact(f);
        seek_every_key(f, set, fate);
    }
}

static size_t count_keys(struct fixture *f, keel_datum prefix)
{
    keel_query query = {KEEL_QUERY_DEFAULTS, .key_prefix = &prefix};
    keel_cursor *cursor = open_cursor(f->spine, &query);
    size_t count = 0;
    for (; keel_cursor_has_key(cursor); count++)
        assert_ok(keel_cursor_step_key(cursor));
    keel_cursor_close(cursor);
    return count;
}

static void a_prefix_may_be_empty_or_all_ones(void **state)
{
    struct fixture *f = *state;
    insert_edges(f, &edges[2], "pppppppppp");
    assert_int_equal(count_keys(f, keel_text("")), 10);
    assert_int_equal(count_keys(f, keel_bytes("", 1)), 2);
    assert_int_equal(count_keys(f, keel_text("prefix12")), 3);
    assert_int_equal(count_keys(f, keel_text("prefix1234")), 0);
    assert_int_equal(count_keys(f, keel_text("\xff")), 3);
    assert_int_equal(count_keys(f, keel_text("\xff\xff")), 2);
}

static void a_cursor_copies_its_query(void **state)
{
    struct fixture *f = *state;
    insert_edges(f, &edges[2], "pppppppppp");
    char *text = strdup("prefix123");
    keel_datum from = keel_text(text);
    keel_cursor *cursor =
        open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .key_from = &from});
    memset(text, 0, from.size);
    free(text);
    assert_ok(keel_cursor_rewind(cursor));
    assert_datum(keel_cursor_key(cursor), keel_text("prefix123"));
    keel_cursor_close(cursor);
}

static void lent_bytes_last_as_long_as_the_batch(void **state)
{
    struct fixture *f = *state;
    insert_edges(f, &edges[2], "aaapaapaaa");
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *batch = keel_batch_retain(keel_snapshot_batch(snapshot, 0));
    keel_snapshot_release(snapshot);
    keel_datum lent[2][2];
    for (int i = 0; i < 2; i++) {
        keel_cursor *cursor = open_cursor(f->spine, NULL);
        assert_ok(keel_cursor_step_val(cursor));
        lent[i][0] = keel_cursor_key(cursor);
        lent[i][1] = keel_cursor_val(cursor);
        keel_cursor_close(cursor);
    }
    assert_memory_equal(lent[0], lent[1], sizeof lent[0]);
    compact(f);
    free_spine(f);
    close_runtime(f);
    assert_datum(lent[0][0], keel_text("prefix12"));
    assert_datum(lent[0][1], keel_text("\xc3\xa9"));
    keel_batch_release(batch);
}

static void a_scan_is_not_a_call_for_each_row(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 4, 25000);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    size_t calls = 0;
    size_t rows = 0;
    for (keel_updates run = {.count = 1}; run.count > 0; calls++) {
        assert_ok(keel_cursor_read(&run, cursor));
        rows += run.count;
    }
    assert_int_equal(rows, 100000);
    assert_at_most(calls, 120);
    keel_cursor_close(cursor);
}

struct found {
    keel_snapshot *snapshot;
    uint64_t rows[3];
    size_t nested_calls;
};

static void count_call(void *context, size_t index, const keel_updates *updates)
{
    *(size_t *)context += index == 0 && updates->keys.u64[0] == 8;
}

static void count_rows_and_look_again(void *context, size_t index, const keel_updates *updates)
{
    struct found *found = context;
    keel_column key = {.u64 = &(uint64_t){8}};
    if (keel_snapshot_lookup(found->snapshot, key, 1, NULL, count_call, &found->nested_calls))
        return;
    for (size_t i = 0; i < updates->count; i++)
        found->rows[index] += updates->keys.u64[i] == 7;
}

static void a_lookup_gives_all_of_a_large_key_and_may_nest(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .first = 0, .count = 20000, .step = 2, .one_key = true);
    insert(f, .first = 1, .count = 20000, .step = 2, .one_key = true);
    insert(f, .first = 8, .count = 1);
    struct found found = {.snapshot = take_snapshot(f->spine)};
    keel_column keys = {.u64 = (uint64_t[]){7, 6, 7}};
    assert_ok(
        keel_snapshot_lookup(found.snapshot, keys, 3, NULL, count_rows_and_look_again, &found));
    assert_memory_equal(found.rows, ((uint64_t[]){40000, 0, 40000}), sizeof found.rows);
    assert_at_least(found.nested_calls, 2);
    keel_snapshot_release(found.snapshot);
}

static void a_refresh_changes_only_when_the_batches_do(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    const keel_snapshot *first = snapshot;
    allow_merging(f);
    uint64_t requests = counter_requests();
    assert_ok(keel_snapshot_refresh(&snapshot));
    assert_ptr_equal(snapshot, first);
    assert_int_equal(counter_requests(), requests);

    insert(f, .first = 10, .count = 10);
    assert_ok(keel_snapshot_refresh(&snapshot));
    uint64_t hash = f->hash;
    assert_int_equal(contents_hash(snapshot), hash);

    free_spine(f);
    assert_refused(KEEL_E_CLOSED, keel_snapshot_refresh(&snapshot));
    close_runtime(f);
    assert_refused(KEEL_E_CLOSED, keel_snapshot_refresh(&snapshot));
    assert_int_equal(contents_hash(snapshot), hash);
    keel_snapshot_release(snapshot);
}

static keel_snapshot *taken;

static keel_status take(void *spine)
{
    return keel_snapshot_take(&taken, spine);
}

static void a_reader_whose_list_has_gone_takes_the_next(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 100);
    gate_close(PAUSE_SNAPSHOT_LOADED, 0, 1);
    struct call *reader = call_start(take, f->spine);
    assert_true(gate_await(PAUSE_SNAPSHOT_LOADED, 1));
    compact(f);
    gate_open(PAUSE_SNAPSHOT_LOADED);
    assert_int_equal(call_join(reader), KEEL_OK);
    assert_int_equal(keel_snapshot_batch_count(taken), 1);
    assert_int_equal(contents_hash(taken), f->hash);
    assert_int_equal(spine_stats(f->spine).reference_retries, 1);
    keel_snapshot_release(taken);
}

static void old_snapshot(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 3, 300);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    uint64_t hash = f->hash;
    keel_footprint own = walk(f->spine).batch_memory;
    for (uint64_t i = 0; i < SCALED(10000); i++) {
        insert(f, .first = i % 900, .count = 3, .step = 300, .diff = i % 2 ? 1 : -1);
        compact(f);
    }
    assert_at_least(spine_stats(f->spine).merges, SCALED(10000));
    assert_int_equal(contents_hash(snapshot), hash);
    assert_eventually(usage_of_spine(f->spine).retired.allocations == 0);
    assert_in_range(usage_of_spine(f->spine).pinned.capacity, own.capacity, own.capacity + KIB);
    keel_snapshot_release(snapshot);
    assert_eventually(usage_of_spine(f->spine).pinned.allocations == 0);
    assert_contents(f);
}

enum {
    LIVE_ROWS = 50,
};

static void add_diffs(void *context, const keel_batch_info *batch)
{
    *(int64_t *)context += batch->sum.size ? batch->sum.lanes[0] : 0;
}

/* Every batch after the first sums to zero, so a torn walk or snapshot shows in the total. */
static keel_status read_and_exit(void *spine)
{
    int64_t walked = 0;
    int64_t scanned = 0;
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    keel_status status = keel_spine_map_batches(spine, add_diffs, &walked);
    if (status == KEEL_OK)
        status = keel_snapshot_take(&snapshot, spine);
    if (status == KEEL_OK)
        status = keel_cursor_open(&cursor, snapshot, NULL);
    keel_snapshot_release(snapshot);
    keel_updates run;
    while (status == KEEL_OK && (status = keel_cursor_read(&run, cursor)) == KEEL_OK && run.count) {
        for (size_t i = 0; i < run.count; i++)
            scanned += run.diffs.i64[i];
    }
    keel_cursor_close(cursor);
    return status == KEEL_OK && (walked != LIVE_ROWS || scanned != LIVE_ROWS) ? KEEL_E_CHECK
                                                                              : status;
}

static void reader_exits(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert(f, .count = LIVE_ROWS);
    for (uint64_t round = 0; round < 100; round++) {
        struct call *readers[4];
        for (uint64_t i = 0; i < COUNT_OF(readers); i++) {
            readers[i] = call_start(read_and_exit, f->spine);
            push(f, .first = (f->now - 1) * LIVE_ROWS, .count = LIVE_ROWS, .diff = -1);
            insert(f, .first = f->now * LIVE_ROWS, .count = LIVE_ROWS);
            allow_merging(f);
        }
        for (size_t i = 0; i < COUNT_OF(readers); i++)
            assert_int_equal(call_join(readers[i]), KEEL_OK);
    }
    /* Only the counting allocator is watched, so no call to Keel can be what drains it. */
    free_batcher(f);
    assert_eventually(counter_live().allocations < 40);
    assert_eventually(usage_of_runtime(f->runtime).retired.allocations == 0);
    assert_eventually(usage_of_runtime(f->runtime).pinned.allocations == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(seek_edges),
        FIXTURE_TEST(a_prefix_may_be_empty_or_all_ones),
        FIXTURE_TEST(a_cursor_copies_its_query),
        FIXTURE_TEST(lent_bytes_last_as_long_as_the_batch),
        FIXTURE_TEST(a_scan_is_not_a_call_for_each_row),
        FIXTURE_TEST(a_lookup_gives_all_of_a_large_key_and_may_nest),
        FIXTURE_TEST(a_refresh_changes_only_when_the_batches_do),
        FIXTURE_TEST(a_reader_whose_list_has_gone_takes_the_next),
        FIXTURE_TEST(old_snapshot),
        FIXTURE_TEST(reader_exits),
    };
    return run_tests_named(tests);
}
