/* What reading backwards costs. The model checks what it gives. */
#include "tests/support/fixture/fixture.h"

static keel_cursor *open_at(struct fixture *f, uint64_t start)
{
    keel_time now = keel_tick(f->now);
    return open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .as_of = &now, .start = start});
}

static void a_short_scan_reads_few_rows_either_way(void **state)
{
    struct fixture *f = *state;
    const uint64_t runs = 6;
    const uint64_t rows = SCALED(100000);
    open_spine(f, .name = "s");
    insert_interleaved(f, runs, rows);
    uint64_t before = seam.rows_streamed;
    keel_cursor *cursor = open_at(f, KEEL_START_NOWHERE);
    assert_false(keel_cursor_has_key(cursor));
    assert_int_equal(seam.rows_streamed, before);
    for (int back = 0; back < 2; back++) {
        for (uint64_t steps = 1; steps <= 1000; steps *= 10) {
            before = seam.rows_streamed;
            uint64_t key = runs * rows / 2 + steps * 7;
            assert_ok(
                (back ? keel_cursor_seek_key_back : keel_cursor_seek_key)(cursor, keel_u64(key)));
            for (uint64_t step = 0; step < steps; step++)
                assert_ok((back ? keel_cursor_step_key_back : keel_cursor_step_key)(cursor));
            assert_int_equal(keel_cursor_key(cursor).u64, back ? key - steps : key + steps);
            assert_at_most(seam.rows_streamed - before, 3 * steps + 4 * runs);
            assert_ok(keel_cursor_rewind(cursor));
        }
    }
    keel_cursor_close(cursor);
}

static void the_latest_values_of_a_large_key_cost_only_themselves(void **state)
{
    struct fixture *f = *state;
    const uint64_t vals = SCALED(200000);
    open_spine(f, .name = "s");
    insert(f, .count = vals / 2, .step = 2, .one_key = true);
    insert(f, .first = 1, .count = vals / 2, .step = 2, .one_key = true);
    uint64_t before = seam.rows_streamed;
    keel_cursor *cursor = open_at(f, KEEL_START_LAST);
    for (uint64_t latest = 1; latest <= 5; latest++) {
        assert_int_equal(keel_cursor_val(cursor).u64, vals - latest);
        assert_ok(keel_cursor_step_val_back(cursor));
    }
    assert_ok(keel_cursor_seek_val_back(cursor, keel_u64(vals / 3)));
    assert_int_equal(keel_cursor_val(cursor).u64, vals / 3);
    assert_at_most(seam.rows_streamed - before, 40);
    keel_cursor_close(cursor);
}

static void a_whole_scan_backwards_reads_each_row_once(void **state)
{
    struct fixture *f = *state;
    const uint64_t rows = SCALED(60000);
    open_spine(f, .name = "s");
    insert_interleaved(f, 3, rows / 3);
    uint64_t before = seam.rows_streamed;
    uint64_t next = rows;
    keel_cursor *cursor = open_at(f, KEEL_START_LAST);
    while (keel_cursor_has_key(cursor)) {
        assert_int_equal(keel_cursor_key(cursor).u64, --next);
        assert_ok(keel_cursor_step_val_back(cursor));
        assert_false(keel_cursor_has_val(cursor));
        assert_ok(keel_cursor_step_key_back(cursor));
    }
    assert_int_equal(next, 0);
    assert_int_equal(seam.rows_streamed - before, rows);
    keel_cursor_close(cursor);
}

static void the_top_of_a_stack_is_found_past_few_dead_rows(void **state)
{
    struct fixture *f = *state;
    const uint64_t step = 50;
    open_spine(f, .name = "s");
    insert(f, .count = 100000);
    uint64_t most = 0;
    for (uint64_t top = 100000; top > 85000; top -= step) {
        allow_merging(f);
        uint64_t before = seam.rows_streamed;
        keel_cursor *cursor = open_at(f, KEEL_START_LAST);
        assert_int_equal(keel_cursor_key(cursor).u64, top - 1);
        keel_cursor_close(cursor);
        most = max_u64(most, seam.rows_streamed - before);
        insert(f, .first = top - step, .count = step, .diff = -1);
    }
    assert_at_most(most, 4096); /* Of the 30,000 that have cancelled. */
}

static void a_failed_move_is_not_taken_for_the_beginning(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 5000);
    keel_cursor *cursor = open_at(f, KEEL_START_LAST);
    counter_fail_from(0);
    keel_status status = KEEL_OK;
    while (status == KEEL_OK && keel_cursor_has_key(cursor))
        status = keel_cursor_step_key_back(cursor);
    counter_stop_failing();
    assert_int_equal(status, KEEL_E_MEMORY);
    assert_refused(KEEL_E_MEMORY, keel_cursor_step_key_back(cursor));
    assert_ok(keel_cursor_seek_key_back(cursor, keel_u64(UINT64_MAX)));
    assert_int_equal(keel_cursor_key(cursor).u64, 9999);
    assert_refused(KEEL_E_ARGUMENT, keel_cursor_seek_key_back(cursor, keel_text("bytes")));
    keel_cursor_close(cursor);

    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_refused(
        KEEL_E_ARGUMENT,
        keel_cursor_open(&cursor, snapshot, &(keel_query){KEEL_QUERY_DEFAULTS, .start = 3}));
    keel_snapshot_release(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_short_scan_reads_few_rows_either_way),
        FIXTURE_TEST(the_latest_values_of_a_large_key_cost_only_themselves),
        FIXTURE_TEST(a_whole_scan_backwards_reads_each_row_once),
        FIXTURE_TEST(the_top_of_a_stack_is_found_past_few_dead_rows),
        FIXTURE_TEST(a_failed_move_is_not_taken_for_the_beginning),
    };
    return run_tests_named(tests);
}
