/* Updates that wait in a batcher for later times: each comes out once, and costs little till then.
 */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

enum {
    DUE_ROWS = 8 /* At each time. */
};

/* Pushes DUE_ROWS rows for each time from `now` and before `end`, in no order of keys. */
static void push_ahead(struct fixture *f, uint64_t end)
{
    uint64_t now = f->now;
    for (; f->now < end; f->now++)
        push(f, .first = f->now * DUE_ROWS, .count = DUE_ROWS, .scattered = true);
    f->now = now;
}

/* Seals the next time, and takes its rows out of the fixture's hash. */
static void take_due(struct fixture *f)
{
    uint64_t pending = keel_batcher_pending(f->batcher);
    keel_batch *batch = seal(f);
    assert_int_equal(describe(batch).updates, DUE_ROWS);
    assert_int_equal(keel_batcher_pending(f->batcher), pending - DUE_ROWS);
    f->hash -= batch_hash(batch);
    keel_batch_release(batch);
}

static void a_seal_costs_the_same_however_many_rows_wait(void **state)
{
    struct fixture *f = *state;
    const uint64_t ends[] = {400, 6400};
    uint64_t streamed[COUNT_OF(ends)];
    uint64_t allocations[COUNT_OF(ends)];
    seam.chunk_rows = 64; /* So that a rewrite would show in the allocations. */
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        open_spine(f, .name = "s");
        push_ahead(f, ends[i]);
        take_due(f);
        seam.rows_streamed = 0;
        uint64_t before = counter_requests();
        for (int round = 0; round < 100; round++)
            take_due(f);
        streamed[i] = seam.rows_streamed;
        allocations[i] = counter_requests() - before;
    }
    assert_int_equal(streamed[0], 100 * DUE_ROWS); /* By take_due() itself. */
    assert_int_equal(streamed[1], streamed[0]);
    assert_int_equal(allocations[1], allocations[0]);
}

static void draining_reads_each_row_a_few_times_and_frees_as_it_goes(void **state)
{
    struct fixture *f = *state;
    const uint64_t end = 2048;
    open_spine(f, .name = "s");
    push_ahead(f, end);
    take_due(f);
    size_t full = usage_of_spine(f->spine).batchers.size;
    seam.rows_streamed = 0;
    while (f->now < end - end / 16)
        take_due(f);
    assert_at_most(usage_of_spine(f->spine).batchers.size, full / 4);
    while (f->now < end)
        take_due(f);
    assert_int_equal(f->hash, 0);
    assert_at_most(seam.rows_streamed, 3 * end * DUE_ROWS);
}

/* Each round adds a run, so the runs must be merged while some of their rows are gone. */
static void a_steady_flow_of_later_rows_is_merged_a_few_times(void **state)
{
    struct fixture *f = *state;
    const uint64_t delay = 500;
    const uint64_t end = 2000;
    open_spine(f, .name = "s");
    push_ahead(f, delay);
    for (uint64_t now = 0; now < end; now++) {
        f->now = now + delay;
        if (f->now < end)
            push_ahead(f, f->now + 1);
        f->now = now;
        take_due(f);
    }
    assert_int_equal(f->hash, 0);
    assert_at_most(seam.rows_streamed, 8 * end * DUE_ROWS);
}

static void rows_that_have_waited_compose_in_the_order_of_their_pushes(void **state)
{
    struct fixture *f = *state;
    unsigned char items[200];
    const uint64_t due = sizeof items;
    open_spine(f, .shape.diff = diff_type(DIFF_APPEND));
    for (uint64_t now = 0; now < due; now++) {
        items[now] = (unsigned char)(now + 1);
        /* A run has a row that goes soon, the row for `due`, and two that stay. */
        const uint64_t times[] = {now + 1, due, due + 1, due + 2};
        for (uint64_t key = 0; key < COUNT_OF(times); key++) {
            f->now = times[key];
            assert_ok(try_push_one(f, keel_u64(key), keel_u64(0), keel_bytes(&items[now], 1)));
        }
        f->now = now;
        insert_pushed(f);
    }
    insert_pushed(f);
    assert_int_equal(spine_stats(f->spine).updates, due + 1);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_datum list;
    assert_ok(keel_cursor_find_key(cursor, keel_u64(1)));
    assert_ok(keel_cursor_sum(&list, cursor, keel_tick(due)));
    assert_int_equal(list.size, sizeof items);
    assert_memory_equal(list.data, items, sizeof items);
    keel_cursor_close(cursor);
}

/* Seals that pick rows by the index, and those that write the rest of a run again. */
static void a_seal_that_finds_no_memory_loses_nothing(void **state)
{
    struct fixture *f = *state;
    const uint64_t end = 40;
    open_spine(f, .name = "s");
    push_ahead(f, end);
    while (f->now < end) {
        keel_batch *batch = NULL;
        keel_status status = KEEL_E_MEMORY;
        for (uint64_t skip = 0; status == KEEL_E_MEMORY; skip++) {
            assert_int_equal(keel_batcher_pending(f->batcher), (end - f->now) * DUE_ROWS);
            counter_fail_from(skip);
            status = keel_batcher_seal(&batch, f->batcher, keel_at(f->now + 1));
            counter_stop_failing();
        }
        assert_ok(status);
        assert_ok(keel_spine_insert(f->spine, batch));
        f->now++;
    }
    assert_at_least(counter_failures(), end);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_seal_costs_the_same_however_many_rows_wait),
        FIXTURE_TEST(draining_reads_each_row_a_few_times_and_frees_as_it_goes),
        FIXTURE_TEST(a_steady_flow_of_later_rows_is_merged_a_few_times),
        FIXTURE_TEST(rows_that_have_waited_compose_in_the_order_of_their_pushes),
        FIXTURE_TEST(a_seal_that_finds_no_memory_loses_nothing),
    };
    return run_tests_named(tests);
}
