/* The host's filter, and the sum check on merges that drop rows. */
#include "tests/support/fixture/keys.h"
#include "tests/support/planted.h"

/* Drops the rows with a value from `from` and before `before`. */
static void drop_values(void *context, const keel_updates *updates, keel_frontier since, bool *drop)
{
    (void)since;
    const struct number_range *values = context;
    for (size_t i = 0; i < updates->count; i++)
        drop[i] = values->from <= updates->vals.u64[i] && updates->vals.u64[i] < values->before;
}

static void rows_expire_by_value_when_they_are_merged(void **state)
{
    struct fixture *f = *state;
    const keel_kind kinds[] = {KEEL_U64, KEEL_BYTES};
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct number_range values = {100, 400};
        open_spine(f, .shape.key = kinds[i], .filter = drop_values, .context = &values,
                   .strong_check = true);
        insert_keys(f, (struct number_range){0, 1000}, 2);
        keel_snapshot *earlier = take_snapshot(f->spine);
        compact(f);
        assert_keys(f, {0, 100}, {400, 1000});
        assert_keys_in(earlier, f, {0, 1000});
        keel_snapshot_release(earlier);

        /* One batch, with nothing to merge it with, is shown to the filter all the same. */
        values = (struct number_range){900, 1000};
        compact(f);
        assert_keys(f, {0, 100}, {400, 900});
        keel_spine_stats stats = spine_stats(f->spine);
        assert_int_equal(stats.updates, 600);
        assert_int_equal(stats.dropped_updates, 400);
        assert_int_equal(stats.checks_passed, stats.merges);
    }
}

struct clock_filter {
    uint64_t oldest_kept;
    uint64_t rows;
    int64_t diffs;
    uint64_t since;
    bool misused; /* A `drop` was set already, or a time was not advanced. */
};

static void drop_old_times(void *context, const keel_updates *updates, keel_frontier since,
                           bool *drop)
{
    struct clock_filter *filter = context;
    filter->rows += updates->count;
    filter->since = since.first.at[0];
    for (size_t i = 0; i < updates->count; i++) {
        filter->diffs += updates->diffs.i64[i];
        filter->misused |= drop[i] || updates->times[i] < filter->since;
        drop[i] = updates->times[i] < filter->oldest_kept;
    }
}

static void rows_expire_by_time(void **state)
{
    struct fixture *f = *state;
    struct clock_filter filter = {.oldest_kept = 6};
    open_spine(f, .filter = drop_old_times, .context = &filter);
    for (uint64_t time = 0; time < 10; time++)
        insert_keys(f, (struct number_range){100 * time, 100 * time + 100}, 1);
    assert_int_equal(filter.rows, 0);
    assert_ok(keel_hold_advance(f->hold, keel_at(3), keel_at(10)));
    assert_ok(keel_spine_compact(f->spine));
    assert_keys(f, {600, 1000});
    assert_int_equal(spine_stats(f->spine).dropped_updates, 600);
    assert_int_equal(filter.since, 3);
    assert_false(filter.misused);
}

static void the_filter_sees_consolidated_rows(void **state)
{
    struct fixture *f = *state;
    struct clock_filter filter = {0};
    open_spine(f, .filter = drop_old_times, .context = &filter);
    insert(f, .count = 100, .diff = 3);
    insert(f, .count = 40, .diff = -3);
    insert(f, .first = 90, .count = 10);
    compact(f);
    assert_int_equal(filter.rows, 60);
    assert_int_equal(filter.diffs, 190);
    assert_false(filter.misused);
    assert_contents(f);
}

/* To drop a retraction there would bring back the row that it cancels. */
static void a_merge_of_newer_batches_is_not_filtered(void **state)
{
    struct fixture *f = *state;
    struct clock_filter filter = {.oldest_kept = UINT64_MAX};
    open_spine(f, .filter = drop_old_times, .context = &filter);
    insert(f, .count = 10000);
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        insert(f, .first = i, .count = 10, .step = DUE_BATCHES, .diff = -1);
    allow_merging(f);
    assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).batches, 2);
    assert_int_equal(filter.rows, 0);
    assert_contents(f);
}

static void expired_rows_do_not_pile_up(void **state)
{
    struct fixture *f = *state;
    const uint64_t step = 100;
    const uint64_t live = 20 * step;
    struct number_range expired = {0, 0};
    open_spine(f, .filter = drop_values, .context = &expired);
    for (uint64_t end = step; end <= 20 * live; end += step) {
        expired.before = end - min_u64(end, live);
        insert(f, .first = end - step, .count = step, .one_key = true);
        allow_merging(f);
        assert_at_most(spine_stats(f->spine).updates, 3 * live);
    }
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.updates + stats.dropped_updates, stats.inserted_updates);
}

/* The spine has 1,000 rows, and a merge of them would drop the first 300. */
static void assert_lost_row_is_caught(struct fixture *f)
{
    allow_merging(f);
    plant_bug(MUTANT_DROP_UPDATE);
    assert_refused(KEEL_E_CHECK, keel_spine_compact(f->spine));
    assert_message_has("a merge was refused");
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.checks_failed, 1);
    assert_int_equal(stats.updates, 1000);
    assert_int_equal(stats.dropped_updates, 0);

    seam.mutant = MUTANT_NONE;
    assert_ok(keel_spine_retry(f->spine));
    compact(f);
    assert_keys(f, {300, 1000});
    assert_int_equal(spine_stats(f->spine).dropped_updates, 300);
}

static void a_lost_row_is_not_taken_for_a_filtered_one(void **state)
{
    struct fixture *f = *state;
    struct number_range values = {0, 300};
    open_spine(f, .filter = drop_values, .context = &values);
    insert_keys(f, (struct number_range){0, 1000}, 2);
    assert_lost_row_is_caught(f);
}

static void a_lost_row_is_not_taken_for_a_forgotten_one(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    open_spine(f, .name = "s");
    insert_keys(f, (struct number_range){0, 1000}, 2);
    raise_bound_unswept(f, 100);
    drop_keys_unswept(f, (struct number_range){100, 300});
    assert_lost_row_is_caught(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(rows_expire_by_value_when_they_are_merged),
        FIXTURE_TEST(rows_expire_by_time),
        FIXTURE_TEST(the_filter_sees_consolidated_rows),
        FIXTURE_TEST(a_merge_of_newer_batches_is_not_filtered),
        FIXTURE_TEST(expired_rows_do_not_pile_up),
        FIXTURE_TEST(a_lost_row_is_not_taken_for_a_filtered_one),
        FIXTURE_TEST(a_lost_row_is_not_taken_for_a_forgotten_one),
    };
    return run_tests_named(tests);
}
