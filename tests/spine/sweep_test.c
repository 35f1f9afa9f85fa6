/* What it costs to free the rows that a key bound or a dropped range hides, and what comes back. */
#include "tests/support/fixture/keys.h"

enum {
    CHUNK_ROWS = 32,
    ROW_BYTES = 32,
};

static const keel_kind kinds[] = {KEEL_U64, KEEL_BYTES};

/* One batch of 32 full chunks. */
static void open_full(struct fixture *f, keel_kind key)
{
    seam.chunk_rows = CHUNK_ROWS;
    open_spine(f, .shape.key = key);
    insert_keys(f, (struct number_range){0, KEY_NUMBERS}, 1);
    seam.rows_streamed = 0;
}

static void whole_chunks_go_unread(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        open_full(f, kinds[i]);
        size_t blocks = walk(f->spine).batch_memory.allocations;
        raise_bound(f, 256);
        drop_keys(f, (struct number_range){512, 768});
        assert_int_equal(seam.rows_streamed, 0);
        keel_spine_stats stats = spine_stats(f->spine);
        assert_int_equal(stats.dropped_updates, 512);
        assert_int_equal(stats.written_bytes, 0);
        assert_int_equal(stats.checks_passed, 2);
        assert_int_equal(walk(f->spine).batch_memory.allocations, blocks - 512 / CHUNK_ROWS);
        assert_keys(f, {256, 512}, {768, KEY_NUMBERS});
    }
}

static void only_the_chunks_that_are_cut_are_written(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        open_full(f, kinds[i]);
        drop_keys(f, (struct number_range){128 + 20, 896 - 20});
        assert_int_equal(seam.rows_streamed, 40);
        assert_int_equal(spine_stats(f->spine).dropped_updates, 728);
        if (kinds[i] == KEEL_U64)
            assert_int_equal(spine_stats(f->spine).written_bytes, 40 * ROW_BYTES);
    }
}

static size_t charge(struct fixture *f)
{
    return runtime_allowance(f->runtime).charge;
}

static void memory_comes_back_when_the_last_reader_leaves(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 40000, .scattered = true);
    free_batcher(f);
    size_t full = charge(f);
    size_t allocated = counter_live().capacity;
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_ok(keel_spine_raise_key_bound(f->spine, keel_u64(UINT64_MAX - UINT64_MAX / 10)));
    assert_in_range(spine_stats(f->spine).updates, 3800, 4200);
    assert_at_least(charge(f), full);
    keel_snapshot_release(snapshot);
    assert_at_most(charge(f), full / 8);
    assert_at_most(counter_live().capacity, allocated - full + full / 8);
    assert_ok(keel_spine_drop_range(f->spine, NULL, NULL));
    assert_at_most(charge(f), KIB); /* The header of an empty batch. */
}

static void a_bound_that_frees_little_waits_for_an_idle_spell(void **state)
{
    struct fixture *f = *state;
    open_full(f, KEEL_U64);
    for (uint64_t number = 1; number <= 20; number++)
        raise_bound(f, number);
    assert_int_equal(spine_stats(f->spine).merges, 0);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_int_equal(spine_stats(f->spine).merges, 1);
    assert_int_equal(spine_stats(f->spine).dropped_updates, 20);
}

static void a_worker_sweeps_unasked(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_full(f, KEEL_U64);
    raise_bound(f, 1);
    assert_eventually(spine_stats(f->spine).dropped_updates == 1);
    drop_keys(f, (struct number_range){100, 200});
    assert_eventually(spine_stats(f->spine).dropped_updates == 101);
}

static void a_sliding_window_holds_and_writes_little(void **state)
{
    struct fixture *f = *state;
    const uint64_t step = 100;
    const uint64_t window = 40 * step;
    seam.chunk_rows = CHUNK_ROWS;
    open_spine(f, .name = "s");
    for (uint64_t end = step; end <= 10 * window; end += step) {
        insert(f, .first = end - step, .count = step);
        allow_merging(f);
        assert_ok(keel_spine_raise_key_bound(f->spine, keel_u64(end - min_u64(end, window))));
        assert_at_most(spine_stats(f->spine).updates, window + 2 * step);
    }
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.updates, window);
    assert_int_equal(stats.dropped_updates, 9 * window);
    assert_at_most(stats.written_bytes, stats.inserted_bytes);
}

static void rows_that_come_in_below_the_bound_do_not_stay(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "resting");
    raise_bound(f, 1000);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    insert_keys(f, (struct number_range){0, KEY_NUMBERS}, 1);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_int_equal(spine_stats(f->spine).updates, KEY_NUMBERS - 1000);

    seam.survey_bytes = 100 * ROW_BYTES;
    insert_keys(f, (struct number_range){0, 500}, 1);
    assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).updates, KEY_NUMBERS - 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(whole_chunks_go_unread),
        FIXTURE_TEST(only_the_chunks_that_are_cut_are_written),
        FIXTURE_TEST(memory_comes_back_when_the_last_reader_leaves),
        FIXTURE_TEST(a_bound_that_frees_little_waits_for_an_idle_spell),
        FIXTURE_TEST(a_worker_sweeps_unasked),
        FIXTURE_TEST(a_sliding_window_holds_and_writes_little),
        FIXTURE_TEST(rows_that_come_in_below_the_bound_do_not_stay),
    };
    return run_tests_named(tests);
}
