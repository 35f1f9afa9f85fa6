/* Merges whose inputs come from files. */
#include "tests/runtime/store/support/scratch.h"

static void store_rows(struct fixture *f)
{
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 50000, .scattered = true);
    publish(f, "");
    open_store(f, .workers = 0);
}

static void damage_after_the_first_read_is_not_merged(void **state)
{
    struct fixture *f = *state;
    store_rows(f);
    resume_spine(f, "s"); /* Reads every chunk. */
    flip_bit(last_file(".keel").text, 500 * KIB);
    insert(f, .first = 50000, .count = 50000, .scattered = true);
    allow_merging(f);
    assert_refused(KEEL_E_CORRUPT, keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).updates, 100000);
}

static void damage_after_the_first_read_is_not_copied(void **state)
{
    struct fixture *f = *state;
    store_rows(f);
    resume_spine(f, "s");
    flip_bit(last_file(".keel").text, 500 * KIB);
    keel_spine *other = NULL;
    assert_ok(keel_spine_open(&other, f->runtime, NULL));
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_refused(KEEL_E_CORRUPT, keel_spine_insert(other, keel_snapshot_batch(snapshot, 0)));
    keel_snapshot_release(snapshot);
    keel_spine_close(other);
}

static void a_strong_check_of_unweighed_rows_counts_as_skipped(void **state)
{
    struct fixture *f = *state;
    store_rows(f);
    open_spine(f, .name = "s", .strong_check = true);
    f->now = 1;
    insert(f, .first = 50000, .count = 50000, .scattered = true);
    compact(f);
    assert_at_least(spine_stats(f->spine).checks_skipped, 1);
    assert_int_equal(spine_stats(f->spine).checks_passed, 0);

    /* That merge wrote every row again, and weighed it. */
    insert(f, .first = 100000, .count = 10, .scattered = true);
    compact(f);
    assert_at_least(spine_stats(f->spine).checks_passed, 1);
}

static void a_spill_damaged_after_the_first_read_is_not_published(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 5000, .scattered = true); /* Too small to be completed in place. */
    assert_contents(f);
    flip_bit(last_file(".tmp").text, 20 * KIB);
    assert_refused(KEEL_E_CORRUPT, try_publish(NULL, f->runtime, f->spine, ""));
    assert_int_equal(count_files(".keel"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(damage_after_the_first_read_is_not_merged),
        STORE_TEST(damage_after_the_first_read_is_not_copied),
        STORE_TEST(a_strong_check_of_unweighed_rows_counts_as_skipped),
        STORE_TEST(a_spill_damaged_after_the_first_read_is_not_published),
    };
    return run_tests_named(tests);
}
