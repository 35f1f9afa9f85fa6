/* keel_spine_commit(): all of a round in one swap, or none of it. */
#include "tests/support/fixture/fixture.h"

#include <pthread.h>

/* A batch of one block, one that is sorted when it is sealed, and one of runs sorted before. */
static const uint64_t round_rows[] = {3, 500, 20000};
#define ROUND_SIZES (sizeof round_rows / sizeof *round_rows)

static keel_status try_commit(struct fixture *f)
{
    keel_frontier upper = keel_at(f->now + 1);
    keel_status status =
        keel_spine_commit(f->spine, f->batcher, upper, f->hold, keel_at(f->now), upper);
    f->now += status == KEEL_OK;
    return status;
}

static void note_hold(void *context, const keel_hold_info *hold)
{
    ((uint64_t *)context)[0] = hold->logical.first.at[0];
    ((uint64_t *)context)[1] = hold->physical.first.at[0];
}

/* The spine and the hold are as `rounds` commits leave them. */
static void assert_committed(keel_spine *spine, uint64_t rounds)
{
    uint64_t frontiers[2];
    assert_ok(keel_spine_map_holds(spine, note_hold, frontiers));
    assert_int_equal(frontiers[0], rounds ? rounds - 1 : 0);
    assert_int_equal(frontiers[1], rounds);
    keel_snapshot *snapshot = take_snapshot(spine);
    assert_int_equal(keel_snapshot_description(snapshot).upper.first.at[0], rounds);
    keel_snapshot_release(snapshot);
}

static void *commit_main(void *f)
{
    return try_commit(f) == KEEL_OK ? f : NULL;
}

static void a_round_is_one_swap(void **state)
{
    struct fixture *f = *state;
    for (size_t size = 0; size < ROUND_SIZES; size++) {
        open_spine(f, .name = "atomic");
        push(f, .count = round_rows[size]);
        uint64_t swaps = gate_arrivals(PAUSE_VERSION_SWAPPED);
        gate_close(PAUSE_VERSION_LOADED, 0, 1);
        gate_close(PAUSE_VERSION_SWAPPED, 0, 1);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, commit_main, f), 0);
        assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
        assert_committed(f->spine, 0);
        gate_open(PAUSE_VERSION_LOADED);
        assert_true(gate_await(PAUSE_VERSION_SWAPPED, 1));
        assert_committed(f->spine, 1);
        assert_contents(f);
        gate_open(PAUSE_VERSION_SWAPPED);
        void *committed = NULL;
        assert_int_equal(pthread_join(thread, &committed), 0);
        assert_non_null(committed);
        assert_int_equal(gate_arrivals(PAUSE_VERSION_SWAPPED) - swaps, 1);
        assert_int_equal(keel_batcher_pending(f->batcher), 0);
    }
}

static void a_commit_that_loses_its_swap_tries_again(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "raced");
    push(f, .count = 3);
    gate_close(PAUSE_VERSION_LOADED, 0, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, commit_main, f), 0);
    assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
    keel_hold *other = NULL;
    assert_ok(keel_hold_open(&other, f->spine, "other"));
    gate_open(PAUSE_VERSION_LOADED);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(spine_stats(f->spine).version_retries, 1);
    assert_int_equal(spine_stats(f->spine).holds, 2);
    keel_hold_close(other);
    assert_committed(f->spine, 1);
    assert_contents(f);
}

static void later_updates_stay_and_the_hold_is_optional(void **state)
{
    struct fixture *f = *state;
    const keel_frontier unset = {0};
    open_spine(f, .name = "ahead");
    push(f, .count = 10);
    f->now = 1;
    push(f, .first = 10, .count = 20);
    assert_ok(keel_spine_commit(f->spine, f->batcher, keel_at(1), NULL, unset, unset));
    assert_int_equal(spine_stats(f->spine).updates, 10);
    assert_int_equal(spine_stats(f->spine).backlog, 0);
    assert_int_equal(keel_batcher_pending(f->batcher), 20);

    /* A round that covers no time still moves the hold. */
    assert_ok(keel_spine_commit(f->spine, f->batcher, keel_at(1), f->hold, keel_at(0), keel_at(1)));
    assert_committed(f->spine, 1);
    assert_ok(try_commit(f));
    assert_ok(try_commit(f));
    assert_committed(f->spine, 3);
    assert_contents(f);
    assert_ok(keel_spine_commit(f->spine, f->batcher, keel_closed(), NULL, unset, unset));
    assert_refused(KEEL_E_CLOSED,
                   keel_spine_commit(f->spine, f->batcher, keel_closed(), NULL, unset, unset));
}

/* The batcher's bytes are counted as its own, and draw nothing on the allowance. */
static void assert_batcher_has_it_all(struct fixture *f, uint64_t rows, keel_allowance before)
{
    assert_int_equal(keel_batcher_pending(f->batcher), rows);
    assert_int_equal(usage_of_spine(f->spine).pinned.size, 0);
    keel_allowance after = runtime_allowance(f->runtime);
    assert_int_equal(after.charge, before.charge);
    assert_int_equal(after.overdraft, before.overdraft);
}

static void a_refusal_changes_nothing(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .allowance = KEEL_BYTE_LIMIT(64 * MIB));
    struct fixture other = {.runtime = f->runtime};
    open_spine(&other, .name = "other");
    const keel_frontier unset = {0};
    const keel_frontier one = keel_at(1);
    const keel_frontier two = keel_at(2);
    for (size_t size = 0; size < ROUND_SIZES; size++) {
        open_spine(f, .name = "refusing");
        assert_ok(try_commit(f));
        push(f, .count = round_rows[size]);
        keel_allowance allowance = runtime_allowance(f->runtime);
        const struct {
            keel_status status;
            keel_spine *spine;
            keel_batcher *batcher;
            keel_frontier upper;
            keel_hold *hold;
            keel_frontier logical, physical;
        } cases[] = {
            {KEEL_E_ARGUMENT, NULL, f->batcher, two, f->hold, one, two},
            {KEEL_E_ARGUMENT, f->spine, NULL, two, f->hold, one, two},
            {KEEL_E_ARGUMENT, f->spine, other.batcher, two, f->hold, one, two},
            {KEEL_E_ARGUMENT, f->spine, f->batcher, two, other.hold, one, two},
            {KEEL_E_ARGUMENT, f->spine, f->batcher, unset, f->hold, one, two},
            {KEEL_E_ARGUMENT, f->spine, f->batcher, two, f->hold, unset, two},
            {KEEL_E_ARGUMENT, f->spine, f->batcher, two, f->hold, one, unset},
            {KEEL_E_FRONTIER, f->spine, f->batcher, keel_at(0), f->hold, one, two},
            {KEEL_E_FRONTIER, f->spine, f->batcher, two, f->hold, one, keel_at(0)},
        };
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            assert_refused(cases[i].status,
                           keel_spine_commit(cases[i].spine, cases[i].batcher, cases[i].upper,
                                             cases[i].hold, cases[i].logical, cases[i].physical));
            assert_committed(f->spine, 1);
            assert_batcher_has_it_all(f, round_rows[size], allowance);
        }
        assert_ok(try_commit(f));
        assert_contents(f);
    }
    free_spine(&other);
}

static void a_round_too_large_for_the_allowance_stays_in_the_batcher(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .allowance = KEEL_BYTE_LIMIT(100 * KIB));
    open_spine(f, .name = "limited");
    keel_allowance allowance = runtime_allowance(f->runtime);
    push(f, .count = 20000);
    assert_refused(KEEL_E_LIMIT, try_commit(f));
    assert_committed(f->spine, 0);
    assert_batcher_has_it_all(f, 20000, allowance);
    push(f, .first = 100, .count = 19900, .diff = -1);
    assert_ok(try_commit(f));
    assert_contents(f);
}

static void no_failed_allocation_loses_an_update(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = seam.window_rows = 64;
    for (uint64_t rows = 3; rows <= 300; rows *= 10) {
        uint64_t skip = 0;
        for (keel_status status = KEEL_E_MEMORY; status != KEEL_OK; skip++) {
            open_spine(f, .name = "starved");
            push(f, .count = rows);
            counter_fail_from(skip);
            status = try_commit(f);
            counter_stop_failing();
            if (status != KEEL_OK) {
                assert_int_equal(status, KEEL_E_MEMORY);
                assert_committed(f->spine, 0);
                assert_ok(try_commit(f));
            }
            assert_committed(f->spine, 1);
            assert_contents(f);
        }
        assert_at_least(skip, 2);
    }
}

static void commits_keep_the_backlog_bounded(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .backlog_limit = 4);
    for (int round = 0; round < 200; round++) {
        push(f, .first = 5 * f->now, .count = 5, .scattered = true);
        assert_ok(try_commit(f));
        assert_at_most(spine_stats(f->spine).batches, 4);
    }
    assert_contents(f);
}

static void a_refusal_at_a_wide_frontier_keeps_nothing(void **state)
{
    struct fixture *f = *state;
    keel_time times[40];
    for (uint64_t i = 0; i < COUNT_OF(times); i++)
        times[i] = (keel_time){{1 + i, 100 - i}};
    keel_frontier wide = keel_frontier_of(times, COUNT_OF(times));
    open_spine(f, .shape.time_dims = 2);
    assert_ok(keel_hold_advance(f->hold, keel_at(1), keel_at(0)));
    keel_footprint before = usage_of_spine(f->spine).batchers;
    assert_refused(KEEL_E_FRONTIER,
                   keel_spine_commit(f->spine, f->batcher, wide, f->hold, keel_at(0), wide));
    assert_same_footprint(usage_of_spine(f->spine).batchers, before);
    assert_ok(keel_spine_commit(f->spine, f->batcher, wide, f->hold, keel_at(1), wide));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_round_is_one_swap),
        FIXTURE_TEST(a_commit_that_loses_its_swap_tries_again),
        FIXTURE_TEST(later_updates_stay_and_the_hold_is_optional),
        FIXTURE_TEST(a_refusal_changes_nothing),
        FIXTURE_TEST(a_round_too_large_for_the_allowance_stays_in_the_batcher),
        FIXTURE_TEST(no_failed_allocation_loses_an_update),
        FIXTURE_TEST(commits_keep_the_backlog_bounded),
        FIXTURE_TEST(a_refusal_at_a_wide_frontier_keeps_nothing),
    };
    return run_tests_named(tests);
}
