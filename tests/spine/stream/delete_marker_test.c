/* Delete markers of a last-writer-wins diff: when they must stay, and that they go. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

#define DELETED UINT64_MAX
#define ABSENT 0

static uint64_t word_of(keel_datum diff)
{
    uint64_t word = 0;
    memcpy(&word, diff.data, sizeof word);
    return word;
}

static bool is_delete(void *context, keel_datum diff)
{
    (void)context;
    return word_of(diff) == DELETED;
}

static void open_table(struct fixture *f)
{
    keel_diff_type type = *diff_type(DIFF_LAST);
    type.is_delete = is_delete;
    open_spine(f, .shape.diff = &type);
}

static void write_pair(struct fixture *f, uint64_t key, uint64_t val, uint64_t word)
{
    assert_ok(try_push_one(f, keel_u64(key), keel_u64(val), keel_bytes(&word, sizeof word)));
}

static void write_keys(struct fixture *f, uint64_t first, uint64_t count, uint64_t word)
{
    for (uint64_t key = first; key < first + count; key++)
        write_pair(f, key, 0, word);
    insert_pushed(f);
}

static uint64_t word_at(struct fixture *f, uint64_t key, uint64_t time)
{
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_datum sum = {0};
    assert_ok(keel_cursor_find_key(cursor, keel_u64(key)));
    if (keel_cursor_has_key(cursor))
        assert_ok(keel_cursor_sum(&sum, cursor, keel_tick(time)));
    uint64_t word = sum.data ? word_of(sum) : ABSENT;
    keel_cursor_close(cursor);
    return word;
}

static void assert_rows(struct fixture *f, uint64_t held, uint64_t dropped)
{
    assert_int_equal(spine_stats(f->spine).updates, held);
    assert_int_equal(spine_stats(f->spine).dropped_updates, dropped);
}

static void markers_stay_while_an_older_batch_lies_beneath(void **state)
{
    struct fixture *f = *state;
    open_table(f);
    write_keys(f, 0, 4000, 7);
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        write_keys(f, 10 * i, 10, DELETED);
    allow_merging(f);
    assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).batches, 2);
    assert_rows(f, 4080, 0);
    assert_int_equal(word_at(f, 79, f->now), DELETED);

    compact(f);
    assert_rows(f, 3920, 80);
    assert_int_equal(word_at(f, 79, f->now), ABSENT);
    assert_int_equal(word_at(f, 80, f->now), 7);
}

static void markers_stay_until_the_hold_reaches_them(void **state)
{
    struct fixture *f = *state;
    open_table(f);
    write_keys(f, 0, 10, 7);
    insert_pushed(f);
    write_keys(f, 5, 10, DELETED); /* Half of them have nothing beneath. */
    assert_ok(keel_hold_advance(f->hold, keel_at(1), keel_at(3)));
    assert_ok(keel_spine_compact(f->spine));
    assert_rows(f, 20, 0);
    assert_int_equal(word_at(f, 5, 1), 7);
    assert_int_equal(word_at(f, 5, 2), DELETED);

    assert_ok(keel_hold_advance(f->hold, keel_at(2), keel_at(3)));
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_rows(f, 5, 10);
}

static void a_marker_takes_no_later_write_and_no_other_value_with_it(void **state)
{
    struct fixture *f = *state;
    open_table(f);
    write_pair(f, 1, 0, 7);
    write_pair(f, 2, 0, 8);
    write_pair(f, 2, 1, 8);
    insert_pushed(f);
    write_pair(f, 1, 0, DELETED);
    write_pair(f, 2, 1, DELETED);
    insert_pushed(f);
    write_keys(f, 1, 1, 9);
    assert_ok(keel_hold_advance(f->hold, keel_at(1), keel_at(3)));
    assert_ok(keel_spine_compact(f->spine));
    assert_rows(f, 2, 2);
    assert_int_equal(word_at(f, 1, 1), ABSENT);
    assert_int_equal(word_at(f, 1, 2), 9);
    assert_int_equal(word_at(f, 2, 2), 8);
}

static void replaced_keys_leave_no_trail_of_markers(void **state)
{
    struct fixture *f = *state;
    const uint64_t live = 1000;
    const uint64_t total = 30 * live;
    for (int scattered = 0; scattered < 2; scattered++) {
        open_table(f);
        for (uint64_t n = 0; n < total; n++) {
            write_pair(f, scattered ? rng_mix(n) : n, 0, 7);
            if (n >= live)
                write_pair(f, scattered ? rng_mix(n - live) : n - live, 0, DELETED);
            if (n % 50 != 49)
                continue;
            insert_pushed(f);
            allow_merging(f);
            assert_at_most(spine_stats(f->spine).updates, 5 * live / 2);
        }
        assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
        assert_rows(f, live, total - live);
        keel_spine_stats stats = spine_stats(f->spine);
        assert_at_most(stats.written_bytes, 3 * stats.inserted_bytes);
    }
}

static void a_type_that_commutes_cannot_have_markers(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 0);
    keel_diff_type type = *diff_type(DIFF_DIGEST);
    type.is_delete = is_delete;
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .shape.diff = &type};
    assert_refused(KEEL_E_ARGUMENT, keel_spine_open(&f->spine, f->runtime, &options));
    assert_message_has("cannot commute");
}

static void a_lent_diff_type_is_no_larger_than_the_hosts(void **state)
{
    struct fixture *f = *state;
    keel_diff_type released = *diff_type(DIFF_LAST);
    released.struct_size = offsetof(keel_diff_type, is_delete);
    open_spine(f, .shape.diff = &released);
    assert_int_equal(keel_spine_shape(f->spine)->diff->struct_size, released.struct_size);
    assert_null(keel_spine_shape(f->spine)->diff->is_delete);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(markers_stay_while_an_older_batch_lies_beneath),
        FIXTURE_TEST(markers_stay_until_the_hold_reaches_them),
        FIXTURE_TEST(a_marker_takes_no_later_write_and_no_other_value_with_it),
        FIXTURE_TEST(replaced_keys_leave_no_trail_of_markers),
        FIXTURE_TEST(a_type_that_commutes_cannot_have_markers),
        FIXTURE_TEST(a_lent_diff_type_is_no_larger_than_the_hosts),
    };
    return run_tests_named(tests);
}
