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

static void a_failed_spines_overdraft_holds_up_no_other(void **state)
{
    struct fixture *f = *state;
    gate_close(PAUSE_WORKER_PARK, 0, 1); /* So nothing is spilled, and no insert pays fuel. */
    open_store(f, ALL_IN_FILES, .workers = 1, .on_event = count_rooms);
    assert_true(gate_await(PAUSE_WORKER_PARK, 1));
    struct fixture failing = {.runtime = f->runtime};
    open_spine(&failing, .name = "failing");
    push(&failing, .count = 100000, .scattered = true);
    assert_ok(keel_spine_try_insert(failing.spine, seal(&failing)));
    assert_true(backpressure_is_overdrawn(scheduler_of(failing.spine)));

    open_spine(f, .name = "healthy", .context = &rooms);
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_WOULD_BLOCK, keel_spine_try_insert(f->spine, batch));
    assert_int_equal(rooms, 0);
    spine_fail(failing.spine, FAIL(KEEL_E_COMPOSE, "a failure of its own"));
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

int main(void)
{
    const struct CMUnitTest tests[] = {STORE_TEST(a_failed_spines_overdraft_holds_up_no_other)};
    return run_tests_named(tests);
}
