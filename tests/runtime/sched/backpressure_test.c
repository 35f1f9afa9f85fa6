/* The runtime's bound on batches that wait for a file. */
#include "runtime/sched/backpressure.h"
#include "spine/failure.h"
#include "tests/runtime/store/support/scratch.h"

static _Atomic uint64_t rooms;

static void count_rooms(void *context, const keel_event *event)
{
    (void)context;
    rooms += event->kind == KEEL_EVENT_ROOM && keel_spine_context(event->spine) == &rooms;
}

static struct fixture failing;

/* Overdraws the runtime in `failing`, and opens the fixture's spine beside it. */
static void overdraw(struct fixture *f)
{
    rooms = 0;
    gate_close(PAUSE_WORKER_PARK, 0, 1); /* So nothing is spilled, and no insert pays fuel. */
    open_store(f, ALL_IN_FILES, .workers = 1, .on_event = count_rooms);
    assert_true(gate_await(PAUSE_WORKER_PARK, 1));
    failing = (struct fixture){.runtime = f->runtime};
    open_spine(&failing, .name = "failing");
    push(&failing, .count = 100000, .scattered = true);
    assert_ok(keel_spine_try_insert(failing.spine, seal(&failing)));
    assert_true(backpressure_is_overdrawn(scheduler_of(failing.spine)));
    open_spine(f, .name = "healthy", .context = &rooms);
}

static void fail_other(void)
{
    spine_fail(failing.spine, FAIL(KEEL_E_COMPOSE, "a failure of its own"));
}

static void a_failed_spines_overdraft_holds_up_no_other(void **state)
{
    struct fixture *f = *state;
    overdraw(f);
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_WOULD_BLOCK, keel_spine_try_insert(f->spine, batch));
    assert_int_equal(rooms, 0);
    fail_other();
    assert_int_equal(rooms, 1);
    assert_ok(keel_spine_try_insert(f->spine, batch));

    /* Reporting the error does not bring the overdraft back, and a retry does. */
    assert_refused(KEEL_E_COMPOSE, keel_runtime_work(NULL, f->runtime, 0, KEEL_WORK_OWED));
    push(f, .count = 10);
    assert_ok(keel_spine_try_insert(f->spine, seal(f)));
    assert_ok(keel_spine_retry(failing.spine));
    push(f, .count = 10);
    batch = seal(f);
    assert_refused(KEEL_E_WOULD_BLOCK, keel_spine_try_insert(f->spine, batch));
    gate_open_all();
    assert_eventually(rooms > 1);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_contents(f);
    assert_contents(&failing);
    free_spine(&failing);
}

static keel_batch *sealed;

static keel_status try_insert_sealed(void *spine)
{
    return keel_spine_try_insert(spine, sealed);
}

static void an_overdraft_that_goes_and_returns_during_a_request_leaves_it_standing(void **state)
{
    struct fixture *f = *state;
    overdraw(f);
    push(f, .count = 10);
    sealed = seal(f);
    gate_close(PAUSE_ROOM_REQUESTED, 0, 1);
    struct call *writer = call_start(try_insert_sealed, f->spine);
    assert_true(gate_await(PAUSE_ROOM_REQUESTED, 1));
    fail_other();
    assert_ok(keel_spine_retry(failing.spine));
    gate_open(PAUSE_ROOM_REQUESTED);
    assert_int_equal(call_join(writer), KEEL_E_WOULD_BLOCK);
    fail_other();
    assert_int_equal(rooms, 1);
    assert_ok(keel_spine_try_insert(f->spine, sealed));
    free_spine(&failing);
}

static keel_status ask_for_errors(void *runtime)
{
    return keel_runtime_work(NULL, runtime, 0, KEEL_WORK_OWED);
}

static void a_spine_that_fails_again_as_its_mark_is_cleared_stays_marked(void **state)
{
    struct fixture *f = *state;
    overdraw(f);
    fail_other();
    assert_ok(keel_spine_retry(failing.spine));
    gate_close(PAUSE_FAILURE_CLEARED, 0, 1);
    struct call *asker = call_start(ask_for_errors, f->runtime);
    assert_true(gate_await(PAUSE_FAILURE_CLEARED, 1));
    fail_other();
    gate_open(PAUSE_FAILURE_CLEARED);
    assert_int_equal(call_join(asker), KEEL_E_COMPOSE);
    assert_refused(KEEL_E_COMPOSE, ask_for_errors(f->runtime));
    assert_false(backpressure_is_overdrawn(scheduler_of(f->spine)));
    free_spine(&failing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_failed_spines_overdraft_holds_up_no_other),
        STORE_TEST(an_overdraft_that_goes_and_returns_during_a_request_leaves_it_standing),
        STORE_TEST(a_spine_that_fails_again_as_its_mark_is_cleared_stays_marked),
    };
    return run_tests_named(tests);
}
