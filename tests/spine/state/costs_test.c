/* Workloads that tempt a policy to work without end, or to keep dead rows. Work is counted. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

static void end_round(struct fixture *f)
{
    insert_pushed(f);
    allow_merging(f);
}

static void settle(struct fixture *f)
{
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
}

static void retractions_that_cancel_nothing_cause_no_rewrites(void **state)
{
    struct fixture *f = *state;
    const uint64_t old = 60000;
    const uint64_t step = 20;
    const uint64_t rounds = 100;
    const uint64_t shares[] = {100, 3};
    seam.saved_bytes = KIB; /* So that this counts as a large spine. */
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        uint64_t negative = old / shares[i];
        open_spine(f, .name = "s");
        push(f, .count = negative, .scattered = true, .diff = -1);
        push(f, .first = negative, .count = old - negative, .scattered = true);
        end_round(f);
        settle(f);
        uint64_t before = spine_stats(f->spine).merged_updates;
        for (uint64_t round = 0; round < rounds; round++) {
            push(f, .first = old + round * step, .count = step, .scattered = true);
            end_round(f);
            settle(f);
        }
        assert_at_most(spine_stats(f->spine).merged_updates - before, 10 * rounds * step);
        assert_contents(f);
    }
}

/* Every tick of the maintenance thread finds that the spine has just changed. The dead rows are too
 * few for a merge to be owed. */
static void empty_rounds_do_not_keep_a_spine_from_idling(void **state)
{
    struct fixture *f = *state;
    gate_close(PAUSE_MAINTENANCE_TICK, 0, 1);
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert(f, .count = 2000, .scattered = true);
    insert(f, .count = 20, .scattered = true, .diff = -1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_MAINTENANCE_TICK, 1));
    assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).updates, 2020);
    for (int tick = 0; tick < 2; tick++) {
        end_round(f);
        gate_step(PAUSE_MAINTENANCE_TICK);
        assert_true(gate_await(PAUSE_MAINTENANCE_TICK, 1));
    }
    assert_eventually(spine_stats(f->spine).updates == 1980);
}

static void history_in_one_batch_goes_during_empty_rounds(void **state)
{
    struct fixture *f = *state;
    const uint64_t keys = 200;
    open_spine(f, .name = "s");
    for (; f->now < 30; f->now++) {
        push(f, .first = (f->now + 1) * keys, .count = keys, .one_key = true);
        if (f->now != 0)
            push(f, .first = f->now * keys, .count = keys, .one_key = true, .diff = -1);
    }
    end_round(f);
    assert_int_equal(spine_stats(f->spine).updates, 59 * keys);
    for (int round = 0; round < 10; round++) {
        end_round(f);
        assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
        assert_int_equal(spine_stats(f->spine).updates, keys);
    }
    assert_int_equal(spine_stats(f->spine).written_bytes, 32 * keys);
}

static void push_bytes(struct fixture *f, uint64_t key, keel_datum val, int64_t diff)
{
    assert_ok(try_push_one(f, keel_u64(key), val, keel_bytes(&diff, sizeof diff)));
}

/* The small rows lie among the large ones, so no chunk could pass through a merge of both. */
static void large_values_are_not_rewritten_with_small_ones(void **state)
{
    struct fixture *f = *state;
    static const char large[64 * KIB];
    const uint64_t keys = 24;
    open_spine(f, .shape.val = KEEL_BYTES);
    for (uint64_t key = 0; key < keys; key++)
        push_bytes(f, 2 * key, keel_bytes(large, sizeof large), 1);
    end_round(f);
    for (uint64_t round = 1, previous = 0; round <= 200; previous = round++) {
        for (uint64_t key = 0; key < keys; key++) {
            push_bytes(f, 2 * key + 1, keel_bytes(&round, sizeof round), 1);
            if (previous != 0)
                push_bytes(f, 2 * key + 1, keel_bytes(&previous, sizeof previous), -1);
        }
        end_round(f);
    }
    assert_at_most(spine_stats(f->spine).written_bytes, sizeof large);
}

static bool append_and_count(void *copied, keel_diff_writer *out, keel_datum older,
                             keel_datum newer)
{
    *(uint64_t *)copied += older.size + newer.size;
    const keel_diff_type *list = diff_type(DIFF_APPEND);
    return list->compose(list->context, out, older, newer);
}

static bool is_empty(void *context, keel_datum diff)
{
    (void)context;
    return diff.size == 0;
}

static void open_list(struct fixture *f, uint64_t *copied)
{
    keel_diff_type type = {KEEL_DIFF_TYPE_DEFAULTS, .name = "list", .compose = append_and_count,
                           .is_zero = is_empty};
    type.context = copied;
    open_spine(f, .shape.diff = &type);
}

/* An item begins with the time at which it is added. */
static void append_item(struct fixture *f, size_t item_bytes)
{
    char item[KIB] = {0};
    memcpy(item, &f->now, sizeof f->now);
    assert_ok(try_push_one(f, keel_u64(1), keel_u64(0), keel_bytes(item, item_bytes)));
    insert_pushed(f);
}

static void assert_list(struct fixture *f, size_t item_bytes)
{
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_datum list;
    assert_ok(keel_cursor_sum(&list, cursor, keel_tick(f->now)));
    assert_int_equal(list.size, f->now * item_bytes);
    for (uint64_t time = 0; time < f->now; time++)
        assert_memory_equal((const char *)list.data + time * item_bytes, &time, sizeof time);
    keel_cursor_close(cursor);
}

static void a_growing_diff_is_copied_a_logarithmic_number_of_times(void **state)
{
    struct fixture *f = *state;
    const size_t item_bytes = 64;
    uint64_t copied = 0;
    open_list(f, &copied);
    while (f->now < 4096) {
        append_item(f, item_bytes);
        allow_merging(f);
    }
    assert_list(f, item_bytes);
    assert_at_most(copied / (f->now * item_bytes), 2 * (uint64_t)bit_width(f->now));
}

static void composing_a_long_history_keeps_no_partial_results(void **state)
{
    struct fixture *f = *state;
    uint64_t copied = 0;
    open_list(f, &copied);
    while (f->now < 2048) {
        append_item(f, KIB);
        assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(f->now)));
    }
    assert_int_equal(copied, 0);
    assert_eventually(usage_of_spine(f->spine).retired.allocations == 0);
    counter_reset_peak();
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 1);
    assert_at_most(counter_peak(), 4 * f->now * KIB);
    assert_list(f, KIB);
}

/* Returns the rows that were read to find it. */
static uint64_t assert_least_key(struct fixture *f, uint64_t key)
{
    keel_time now = keel_tick(f->now);
    uint64_t before = seam.rows_streamed;
    keel_cursor *cursor = open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .as_of = &now});
    assert_int_equal(keel_cursor_key(cursor).u64, key);
    keel_cursor_close(cursor);
    return seam.rows_streamed - before;
}

static void the_head_of_a_queue_is_found_past_few_dead_rows(void **state)
{
    struct fixture *f = *state;
    const uint64_t length = 100000;
    const uint64_t step = 50;
    const uint64_t rounds = 300;
    open_spine(f, .name = "s");
    push(f, .count = length);
    end_round(f);
    uint64_t most = 0;
    for (uint64_t head = 0; head < rounds * step; head += step) {
        most = max_u64(most, assert_least_key(f, head));
        push(f, .first = head, .count = step, .diff = -1);
        push(f, .first = head + length, .count = step);
        end_round(f);
    }
    assert_at_most(most, 2048); /* Of the 30,000 that have cancelled. */
    keel_spine_stats stats = spine_stats(f->spine);
    assert_at_most(stats.written_bytes, 2 * stats.inserted_bytes);
    assert_contents(f);
}

static void insert_from_writers(struct fixture *f, size_t writers, uint64_t rows)
{
    keel_batch **parts = heap_zeroed(writers, sizeof(keel_batch *));
    for (size_t i = 0; i < writers; i++) {
        assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now)));
        push(f, .first = (f->now * writers + i) * rows, .count = rows, .scattered = true);
        assert_ok(keel_batcher_seal(&parts[i], f->batcher, keel_at(f->now + 1)));
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, writers));
    assert_ok(keel_spine_insert(f->spine, batch));
    f->now++;
    for (size_t i = 0; i < writers; i++)
        keel_batch_release(parts[i]);
    free(parts);
}

static void many_writers_do_not_make_a_step_longer(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 16;
    seam.slice_rows = 1024;
    open_spine(f, .name = "s");
    for (int i = 0; i < 2; i++)
        insert_from_writers(f, KEEL_MAX_WRITERS, 16);
    allow_merging(f);
    for (bool more = true; more;) {
        uint64_t before = seam.rows_streamed;
        keel_work done = work(f->spine, 1);
        assert_at_most(done.spent, 2 * (uint64_t)seam.slice_rows);
        assert_at_most(seam.rows_streamed - before, 2 * (uint64_t)seam.slice_rows);
        more = done.more;
    }
    assert_at_most(spine_stats(f->spine).runs, 12);
    assert_contents(f);
}

/* No reader says where the dead rows are. */
static void the_head_of_a_queue_that_nobody_reads_is_dropped(void **state)
{
    struct fixture *f = *state;
    const uint64_t length = 100000;
    const uint64_t step = 100;
    open_spine(f, .name = "s");
    push(f, .count = length);
    end_round(f);
    uint64_t most = 0;
    for (uint64_t head = 0; head < length / 5; head += step) {
        push(f, .first = head, .count = step, .diff = -1);
        push(f, .first = head + length, .count = step);
        end_round(f);
        most = max_u64(most, spine_stats(f->spine).updates);
    }
    assert_at_most(most, length + length / 4);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(retractions_that_cancel_nothing_cause_no_rewrites),
        FIXTURE_TEST(empty_rounds_do_not_keep_a_spine_from_idling),
        FIXTURE_TEST(history_in_one_batch_goes_during_empty_rounds),
        FIXTURE_TEST(large_values_are_not_rewritten_with_small_ones),
        FIXTURE_TEST(a_growing_diff_is_copied_a_logarithmic_number_of_times),
        FIXTURE_TEST(composing_a_long_history_keeps_no_partial_results),
        FIXTURE_TEST(the_head_of_a_queue_is_found_past_few_dead_rows),
        FIXTURE_TEST(many_writers_do_not_make_a_step_longer),
        FIXTURE_TEST(the_head_of_a_queue_that_nobody_reads_is_dropped),
    };
    return run_tests_named(tests);
}
