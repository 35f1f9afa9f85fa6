/* Holds, and which merges the policy picks. Work is counted, never timed. */
#include "tests/support/fixture/fixture.h"

#include <stdio.h>

struct listing {
    char text[256];
    size_t length;
};

static void list_hold(void *context, const keel_hold_info *hold)
{
    struct listing *listing = context;
    int logical = hold->logical.count ? (int)hold->logical.times[0].at[0] : -1;
    int physical = hold->physical.count ? (int)hold->physical.first.at[0] : -1;
    listing->length +=
        (size_t)snprintf(listing->text + listing->length, sizeof listing->text - listing->length,
                         "%s %d %d; ", hold->name, logical, physical);
}

static void assert_holds(keel_spine *spine, const char *wanted)
{
    struct listing listing = {0};
    assert_ok(keel_spine_map_holds(spine, list_hold, &listing));
    assert_string_equal(listing.text, wanted);
}

static uint64_t since_after_compacting(struct fixture *f)
{
    assert_ok(keel_spine_compact(f->spine));
    keel_snapshot *snapshot = take_snapshot(f->spine);
    uint64_t since = keel_snapshot_description(snapshot).since.first.at[0];
    keel_snapshot_release(snapshot);
    return since;
}

static void the_listing_shows_which_hold_keeps_history(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    for (int i = 0; i < 8; i++)
        insert(f, .count = 10);
    char name[] = "report";
    keel_hold *report = NULL;
    assert_ok(keel_hold_open_at(&report, f->spine, name, keel_at(2), keel_at(5)));
    name[0] = '?';
    allow_merging(f);
    assert_holds(f->spine, "test 8 8; report 2 5; ");
    assert_int_equal(spine_stats(f->spine).holds, 2);
    assert_int_equal(since_after_compacting(f), 2);
    assert_int_equal(spine_stats(f->spine).batches, 4);
    assert_int_equal(spine_stats(f->spine).updates, 60);

    assert_ok(keel_hold_advance(report, keel_at(2), keel_closed()));
    assert_holds(f->spine, "test 8 8; report 2 -1; ");
    assert_int_equal(since_after_compacting(f), 2);
    assert_int_equal(spine_stats(f->spine).batches, 1);

    keel_hold_close(report);
    assert_holds(f->spine, "test 8 8; ");
    assert_int_equal(since_after_compacting(f), 8);
    assert_int_equal(spine_stats(f->spine).updates, 10);
    assert_contents(f);
}

static void frontiers_stay_put_without_holds(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 6, 10);
    assert_ok(keel_hold_advance(f->hold, keel_at(2), keel_at(3)));
    keel_hold_close(f->hold);
    f->hold = NULL;
    assert_holds(f->spine, "");
    assert_int_equal(since_after_compacting(f), 2);
    assert_int_equal(spine_stats(f->spine).batches, 4);
    assert_ok(keel_hold_open(&f->hold, f->spine, "again"));
    assert_holds(f->spine, "again 2 3; ");
}

static keel_status open_hold_at_one(void *spine)
{
    keel_hold *hold = NULL;
    keel_status status = keel_hold_open_at(&hold, spine, "late", keel_at(1), keel_at(1));
    keel_hold_close(hold);
    return status;
}

static void a_hold_that_loses_the_race_with_compaction_is_refused(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 4, 10);
    gate_close(PAUSE_VERSION_LOADED, 0, 1);
    struct call *late = call_start(open_hold_at_one, f->spine);
    assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
    compact(f);
    gate_open(PAUSE_VERSION_LOADED);
    assert_int_equal(call_join(late), KEEL_E_COMPACTED);
    assert_at_least(spine_stats(f->spine).version_retries, 1);
}

static void giving_up_every_claim_loses_no_rows(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .strong_check = true);
    insert_interleaved(f, 4, 100);
    assert_ok(keel_hold_advance(f->hold, keel_closed(), keel_closed()));
    insert(f, .count = 50, .diff = -1);
    assert_ok(keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).batches, 1);
    assert_contents(f);
}

static void a_hold_whose_close_found_no_memory_ends_with_the_next_change(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    keel_hold *other = NULL;
    assert_ok(keel_hold_open(&other, f->spine, "other"));
    insert_interleaved(f, 4, 10);
    counter_fail_from(0);
    keel_hold_close(other);
    counter_stop_failing();
    compact(f);
    assert_holds(f->spine, "test 4 4; ");
    assert_int_equal(spine_stats(f->spine).batches, 1);
}

static void empty_ticks(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 1);
    for (uint64_t tick = 0; tick < SCALED(1000000); tick++) {
        insert_pushed(f);
        if (tick % 4096 == 0) {
            keel_usage usage = usage_of_spine(f->spine);
            assert_at_most(usage.batches.capacity + usage.overhead.capacity, 4 * KIB);
            assert_at_most(spine_stats(f->spine).batches, 3);
        }
    }
    assert_eventually(usage_of_spine(f->spine).total.capacity <= 16 * KIB);

    keel_frontier inside = keel_at(f->now / 2);
    keel_cursor *cursor =
        open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .through = inside});
    assert_true(keel_cursor_has_key(cursor));
    keel_cursor_close(cursor);
}

static uint64_t work_done(struct fixture *f)
{
    keel_spine_stats stats = spine_stats(f->spine);
    return seam.list_steps + stats.merged_updates + counter_requests();
}

struct lag {
    uint64_t piling;
    uint64_t catching_up;
};

static struct lag work_for_lag(struct fixture *f, uint64_t batches, uint64_t hold_step)
{
    open_spine(f, .name = "s");
    uint64_t start = work_done(f);
    for (uint64_t i = 0; i < batches; i++)
        insert(f, .first = i, .count = 1, .scattered = true);
    assert_int_equal(spine_stats(f->spine).batches, batches);
    assert_int_equal(spine_stats(f->spine).stalls, 0);
    uint64_t piled = work_done(f);
    for (uint64_t at = hold_step; at <= batches; at += hold_step) {
        assert_ok(keel_hold_advance(f->hold, keel_at(at), keel_at(at)));
        assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    }
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_at_most(spine_stats(f->spine).runs, 12);
    struct lag lag = {piled - start, work_done(f) - piled};
    assert_contents(f);
    return lag;
}

/* Ten times the batches may cost twenty times the work, where a quadratic would cost a hundred. */
static void lagging_hold(void **state)
{
    uint64_t batches = SCALED(100000);
    for (int creeping = 0; creeping < 2; creeping++) {
        struct lag few = work_for_lag(*state, batches / 10, creeping ? 10 : batches / 10);
        struct lag many = work_for_lag(*state, batches, creeping ? 10 : batches);
        assert_at_most(many.piling, 20 * few.piling);
        assert_at_most(many.catching_up, 20 * few.catching_up);
        assert_at_most(many.piling + many.catching_up, 400 * batches);
    }
}

static void idling_merges_the_small_batches_and_leaves_the_large(void **state)
{
    struct fixture *f = *state;
    const uint64_t large = 8192;
    const uint64_t small = 8;
    const uint64_t doublings = 6;
    open_spine(f, .name = "s");
    insert(f, .count = large, .scattered = true);
    for (uint64_t round = 0; round < 1U << doublings; round++) {
        insert(f, .first = large + round * small, .count = small, .scattered = true);
        allow_merging(f);
        assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    }
    assert_int_equal(spine_stats(f->spine).runs, 2);
    assert_at_most(spine_stats(f->spine).merged_updates, doublings * (small << doublings));
    assert_contents(f);
}

static void inserts_alone_keep_the_batches_few(void **state)
{
    struct fixture *f = *state;
    struct rng rng = {1};
    uint64_t rows = 0;
    open_spine(f, .name = "s");
    for (uint64_t round = 0; round < SCALED(20000); round++) {
        uint64_t count = rng_between(&rng, 1, rng_one_in(&rng, 50) ? 2000 : 20);
        insert(f, .first = rows, .count = count, .scattered = true);
        rows += count;
        allow_merging(f);
        assert_at_most(spine_stats(f->spine).backlog, 64);
    }
    assert_at_most(spine_stats(f->spine).merged_updates, 20 * rows);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_at_most(spine_stats(f->spine).runs, 12);
    assert_false(work(f->spine, KEEL_FOREVER).more);
    assert_contents(f);
}

static void churn_holds_few_updates_for_each_live_key(void **state)
{
    struct fixture *f = *state;
    enum {
        CHANGED = 500
    };
    uint64_t live = SCALED(1000000);
    uint64_t *keys = heap_zeroed(live, sizeof *keys);
    struct rng rng = {1};
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < live; i++)
        keys[i] = rng_next(&rng);
    int64_t diffs[2 * CHANGED];
    for (int i = 0; i < 2 * CHANGED; i++)
        diffs[i] = i < CHANGED ? 1 : -1;
    for (uint64_t i = 0; i < live; i += CHANGED)
        push_columns(f, keys + i, keys + i, diffs, CHANGED);
    insert_pushed(f);

    uint64_t rounds = 2 * live / CHANGED;
    uint64_t held = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t changed[2 * CHANGED];
        for (int i = 0; i < CHANGED; i++) {
            uint64_t *key = &keys[rng_below(&rng, live)];
            changed[CHANGED + i] = *key;
            changed[i] = *key = rng_next(&rng);
        }
        push_columns(f, changed, changed, diffs, COUNT_OF(changed));
        insert_pushed(f);
        allow_merging(f);
        held += spine_stats(f->spine).updates;
    }
    free(keys);
    print_message("churn: %.3f updates for each live key\n",
                  (double)held / (double)(rounds * live));
    assert_in_range(held / rounds, live, live * 14 / 10);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_listing_shows_which_hold_keeps_history),
        FIXTURE_TEST(frontiers_stay_put_without_holds),
        FIXTURE_TEST(a_hold_that_loses_the_race_with_compaction_is_refused),
        FIXTURE_TEST(giving_up_every_claim_loses_no_rows),
        FIXTURE_TEST(a_hold_whose_close_found_no_memory_ends_with_the_next_change),
        FIXTURE_TEST(empty_ticks),
        FIXTURE_TEST(lagging_hold),
        FIXTURE_TEST(idling_merges_the_small_batches_and_leaves_the_large),
        FIXTURE_TEST(inserts_alone_keep_the_batches_few),
        FIXTURE_TEST(churn_holds_few_updates_for_each_live_key),
    };
    return run_tests_named(tests);
}
