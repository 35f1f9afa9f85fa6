/* Each test stops a thread at the one point where a wake-up could be lost or repeated. */
#include "runtime/sched/table.h"
#include "tests/support/fixture/fixture.h"

static keel_batch *sealed;

static keel_status try_insert_sealed(void *spine)
{
    return keel_spine_try_insert(spine, sealed);
}

/* Room that comes before the writer has requested it is announced to nobody. */
static void room_made_during_a_refusal_is_not_missed(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .backlog_limit = DUE_BATCHES);
    insert_due(f, 200);
    allow_merging(f);
    push(f, .count = 1);
    sealed = seal(f);
    assert_int_equal(spine_stats(f->spine).backlog, DUE_BATCHES);

    gate_close(PAUSE_VERSION_LOADED, 0, 1);
    struct call *writer = call_start(try_insert_sealed, f->spine);
    assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
    work(f->spine, KEEL_FOREVER);
    gate_open_all();
    keel_status status = call_join(writer);
    if (status != KEEL_OK)
        keel_batch_release(sealed);
    assert_int_equal(status, KEEL_OK);
    assert_int_equal(spine_stats(f->spine).stalls, 1);
    assert_contents(f);
}

/* A tick would make up for a wake-up that was lost, so there is none. */
static void open_without_ticks(struct fixture *f)
{
    gate_close(PAUSE_MAINTENANCE_TICK, 0, 1);
    open_runtime(f, .workers = 1);
    assert_true(gate_await(PAUSE_MAINTENANCE_TICK, 1));
    open_spine(f, .name = "s");
}

/* The producer finds the spine still marked, and so signals nobody. */
static void work_that_finds_the_old_mark_is_done(void **state)
{
    struct fixture *f = *state;
    open_without_ticks(f);
    insert_due(f, 200);
    gate_close(PAUSE_WORK_EXHAUSTED, 0, 1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_WORK_EXHAUSTED, 1));
    insert_due(f, 200);
    allow_merging(f);
    assert_at_least(spine_stats(f->spine).merge_debt, 1);

    gate_close(PAUSE_WORKER_PARK, 0, 1);
    gate_open(PAUSE_WORK_EXHAUSTED);
    assert_true(gate_await(PAUSE_WORKER_PARK, 1));
    assert_int_equal(spine_stats(f->spine).merge_debt, 0);
}

static keel_status wait_for_zero(void *spine)
{
    return keel_spine_wait(spine, keel_tick(0), KEEL_FOREVER);
}

static void an_insert_during_a_waiters_check_ends_the_wait(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    gate_close(PAUSE_UPPER_LOADED, 0, 1);
    struct call *waiter = call_start(wait_for_zero, f->spine);
    assert_true(gate_await(PAUSE_UPPER_LOADED, 1));
    insert(f, .count = 1);

    gate_step(PAUSE_UPPER_LOADED);
    bool checks_again = gate_await_for(PAUSE_UPPER_LOADED, 1, PATIENCE / 6);
    gate_open_all();
    insert(f, .count = 1); /* Wakes a waiter that slept through the first. */
    assert_ok(call_join(waiter));
    assert_true(checks_again);
}

static keel_status release_all_batches(void *hold)
{
    return keel_hold_advance(hold, keel_at(0), keel_closed());
}

/* Runs `produce` on a quiet spine, stops it just after its change, and leaves the rest to a worker.
 */
static void assert_found_while_stopped(struct fixture *f, call_fn *produce, void *argument)
{
    assert_eventually(RELAXED_LOAD(&scheduled(f->spine)->activity) == ACTIVITY_QUIET);
    uint64_t merges = spine_stats(f->spine).merges;
    gate_close(PAUSE_VERSION_SWAPPED, 0, 1);
    struct call *producer = call_start(produce, argument);
    assert_true(gate_await(PAUSE_VERSION_SWAPPED, 1));
    assert_eventually(spine_stats(f->spine).merges > merges);
    assert_false(call_is_done(producer));
    gate_open_all();
    assert_ok(call_join(producer));
    assert_contents(f);
}

static void work_is_found_though_the_hold_that_made_it_stops(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_due(f, 200);
    assert_found_while_stopped(f, release_all_batches, f->hold);
}

static void work_is_found_though_the_insert_that_made_it_stops(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    assert_ok(keel_hold_advance(f->hold, keel_at(UINT64_MAX), keel_closed()));
    insert(f, .count = 1000);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    push(f, .count = 1000, .diff = -1);
    sealed = seal(f);
    assert_found_while_stopped(f, try_insert_sealed, f->spine);
}

static void a_merge_whose_swap_is_overtaken_ends_once(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 100);
    allow_merging(f);
    gate_close(PAUSE_MERGE_CHECKED, 0, 1);
    struct call *slow = call_start(call_compact, f->spine);
    assert_true(gate_await(PAUSE_MERGE_CHECKED, 1));
    gate_close(PAUSE_VERSION_LOADED, 0, 1);
    gate_open(PAUSE_MERGE_CHECKED);
    assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
    compact(f);
    gate_open_all();
    assert_ok(call_join(slow));
    assert_int_equal(spine_stats(f->spine).merges, 1);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(room_made_during_a_refusal_is_not_missed),
        FIXTURE_TEST(work_that_finds_the_old_mark_is_done),
        FIXTURE_TEST(an_insert_during_a_waiters_check_ends_the_wait),
        FIXTURE_TEST(work_is_found_though_the_hold_that_made_it_stops),
        FIXTURE_TEST(work_is_found_though_the_insert_that_made_it_stops),
        FIXTURE_TEST(a_merge_whose_swap_is_overtaken_ends_once),
    };
    return run_tests_named(tests);
}
