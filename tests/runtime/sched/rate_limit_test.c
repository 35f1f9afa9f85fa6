/* The limit on what workers write. */
#include "runtime/sched/rate_limit.h"
#include "tests/support/fixture/fixture.h"

#define BURST (10 * MILLISECOND)
#define HOUR (3600 * SECOND)

static void charges_add_to_what_is_owed(void **state)
{
    (void)state;
    struct rate_limit limit = {0};
    rate_limit_set(&limit, 4096);
    uint64_t owed_until = clock_ns() + HOUR;
    limit.free_at_ns = owed_until;
    rate_limit_charge(&limit, 0);
    assert_int_equal(rate_limit_due_ns(&limit), owed_until);
    rate_limit_charge(&limit, 1024);
    assert_int_equal(rate_limit_due_ns(&limit), owed_until + SECOND / 4);
    rate_limit_charge(&limit, (uint64_t)1 << 40); /* Times a billion, this passes 64 bits. */
    assert_int_equal(rate_limit_due_ns(&limit), owed_until + SECOND / 4 + (SECOND << 28));
}

static void unused_time_counts_only_for_a_burst(void **state)
{
    (void)state;
    struct rate_limit limit = {0};
    rate_limit_set(&limit, 1024);
    limit.free_at_ns = 1;
    assert_int_equal(rate_limit_due_ns(&limit), 0);
    uint64_t before = clock_ns();
    rate_limit_charge(&limit, 3600 * KIB);
    uint64_t after = clock_ns();
    assert_in_range(rate_limit_due_ns(&limit), before - BURST + HOUR, after - BURST + HOUR);

    rate_limit_set(&limit, 1000000);
    rate_limit_charge(&limit, 10000);
    assert_int_equal(rate_limit_due_ns(&limit), 0);
}

static void a_new_rate_forgives_and_no_rate_charges_nothing(void **state)
{
    (void)state;
    struct rate_limit limit = {0};
    rate_limit_charge(&limit, MIB);
    assert_int_equal(limit.free_at_ns, 0);
    const uint64_t rates[] = {0, 2048};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        rate_limit_set(&limit, 1024);
        rate_limit_charge(&limit, MIB);
        assert_int_not_equal(rate_limit_due_ns(&limit), 0);
        rate_limit_set(&limit, rates[i]);
        assert_int_equal(rate_limit_due_ns(&limit), 0);
    }
}

static void a_rate_that_is_refused_leaves_the_old_one(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 0);
    assert_int_equal(runtime_stats(f->runtime).merge_rate_limit, 0);
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_limit_merge_rate(NULL, 0));
    const uint64_t rates[] = {KEEL_MIN_MERGE_RATE, UINT64_MAX, 0};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        assert_ok(keel_runtime_limit_merge_rate(f->runtime, rates[i]));
        assert_refused(KEEL_E_ARGUMENT, keel_runtime_limit_merge_rate(f->runtime, 1));
        assert_refused(KEEL_E_ARGUMENT,
                       keel_runtime_limit_merge_rate(f->runtime, KEEL_MIN_MERGE_RATE - 1));
        assert_message_has("at least 1024 bytes a second");
        assert_int_equal(runtime_stats(f->runtime).merge_rate_limit, rates[i]);
    }
    assert_int_equal(runtime_stats(f->runtime).throttled_nanoseconds, 0);
}

/* Leaves the only worker waiting, after one slice that takes minutes to pay for. The maintenance
 * thread, whose ticks wake workers, is frozen. */
static void throttle_worker(struct fixture *f, size_t backlog_limit)
{
    seam.chunk_rows = 64;
    seam.slice_rows = 8192;
    open_runtime(f, .workers = 1);
    assert_ok(keel_runtime_limit_merge_rate(f->runtime, KEEL_MIN_MERGE_RATE));
    open_spine(f, .backlog_limit = backlog_limit);
    insert_due(f, 32768);
    allow_merging(f);
    assert_eventually(runtime_stats(f->runtime).throttled_nanoseconds > 0);
    gate_close(PAUSE_MAINTENANCE_TICK, 0, 1);
    assert_true(gate_await(PAUSE_MAINTENANCE_TICK, 1));
    assert_int_equal(gate_arrivals(PAUSE_SLICE_CLAIMED), 1);
    assert_int_equal(walk(f->spine).first_merger.slices_done, 1);
}

static void the_hosts_own_work_is_not_held_back(void **state)
{
    struct fixture *f = *state;
    throttle_worker(f, 0);
    uint64_t left = spine_stats(f->spine).merge_debt;
    keel_work done = {0};
    assert_ok(keel_spine_work(&done, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(done.spent, left);
    assert_int_equal(spine_stats(f->spine).batches, 1);
    assert_contents(f);
}

static void an_insert_at_the_backlogs_bound_still_merges(void **state)
{
    struct fixture *f = *state;
    const size_t limit = DUE_BATCHES;
    throttle_worker(f, limit);
    for (uint64_t i = 0; i < 3 * limit; i++) {
        insert(f, .first = i, .count = 10);
        allow_merging(f);
        assert_at_most(spine_stats(f->spine).backlog, limit);
    }
    assert_at_least(spine_stats(f->spine).stalls, 1);
    assert_contents(f);
}

static void lifting_or_raising_the_limit_wakes_the_workers(void **state)
{
    struct fixture *f = *state;
    const uint64_t rates[] = {0, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        throttle_worker(f, 0);
        assert_ok(keel_runtime_limit_merge_rate(f->runtime, rates[i]));
        assert_eventually(spine_stats(f->spine).batches == 1);
        assert_contents(f);
        gate_open_all();
        free_spine(f);
        close_runtime(f);
        gate_install();
    }
}

static void closing_the_runtime_wakes_the_workers(void **state)
{
    struct fixture *f = *state;
    throttle_worker(f, 0);
    size_t threads = process_threads();
    struct call *closer = call_start(call_close, f->runtime);
    f->runtime = NULL;
    assert_eventually(process_threads() <= threads); /* The closer came, and the worker went. */
    gate_open_all();
    assert_ok(call_join(closer));
    assert_int_equal(gate_arrivals(PAUSE_SLICE_CLAIMED), 1);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(charges_add_to_what_is_owed),
        cmocka_unit_test(unused_time_counts_only_for_a_burst),
        cmocka_unit_test(a_new_rate_forgives_and_no_rate_charges_nothing),
        FIXTURE_TEST(a_rate_that_is_refused_leaves_the_old_one),
        FIXTURE_TEST(the_hosts_own_work_is_not_held_back),
        FIXTURE_TEST(an_insert_at_the_backlogs_bound_still_merges),
        FIXTURE_TEST(lifting_or_raising_the_limit_wakes_the_workers),
        FIXTURE_TEST(closing_the_runtime_wakes_the_workers),
    };
    return run_tests_named(tests);
}
