/* How many threads redo a slice that is slow. Its claim is backdated, so that nothing waits. */
#include "spine/spine.h"
#include "tests/support/fixture/fixture.h"

enum {
    IDLE_THREADS = 16
};

/* What a worker does when it is woken. */
static keel_status look_for_work(void *spine)
{
    return keel_spine_work(NULL, spine, 1, KEEL_WORK_IDLE);
}

/* Returns once the thread has left, or has claimed the slice. */
static struct call *start_idler(struct fixture *f)
{
    uint64_t claims = gate_arrivals(PAUSE_SLICE_CLAIMED);
    struct call *idler = call_start(look_for_work, f->spine);
    assert_eventually(call_is_done(idler) || gate_arrivals(PAUSE_SLICE_CLAIMED) > claims);
    return idler;
}

/* Starts a merge of one slice, in which every thread but this one freezes. */
static struct merger *stall_merge(struct call **claimant, struct fixture *f)
{
    open_spine(f, .name = "s");
    insert_due(f, 800);
    allow_merging(f);
    gate_close(PAUSE_SLICE_CLAIMED, 0, 1 + IDLE_THREADS);
    *claimant = call_start(look_for_work, f->spine);
    assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    assert_int_equal(walk(f->spine).first_merger.slices, 1);
    struct merger *merger = state_enter(&f->spine->state)->mergers[0].merger;
    state_leave(&f->spine->state);
    return merger;
}

/* The waits before a redo are 0.1, 0.8, 6.4 and then 51.2 seconds. */
static void idle_threads_do_not_all_redo_it(void **state)
{
    struct fixture *f = *state;
    struct call *calls[1 + IDLE_THREADS];
    struct merger *merger = stall_merge(&calls[0], f);
    for (size_t i = 1; i < COUNT_OF(calls); i++) {
        merger->claimed_at_ns = clock_ns() - 7 * SECOND;
        calls[i] = start_idler(f);
    }
    uint64_t redone = spine_stats(f->spine).slices_helped;
    gate_open_all();
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_ok(call_join(calls[i]));
    assert_int_equal(redone, 3);
    assert_int_equal(spine_stats(f->spine).merges, 1);
    assert_contents(f);
}

static void threads_that_notice_together_redo_it_once(void **state)
{
    struct fixture *f = *state;
    struct call *claimant = NULL;
    struct merger *merger = stall_merge(&claimant, f);
    merger->claimed_at_ns = clock_ns() - SECOND;
    struct call *first = start_idler(f);

    /* As a thread that chose to redo it before that one had begun. */
    struct merge_step step;
    assert_ok(merger_step(&step, merger, 1, clock_ns()));
    gate_open_all();
    assert_ok(call_join(claimant));
    assert_ok(call_join(first));
    assert_false(step.claimed);
    assert_int_equal(spine_stats(f->spine).slices_helped, 1);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(idle_threads_do_not_all_redo_it),
        FIXTURE_TEST(threads_that_notice_together_redo_it_once),
    };
    return run_tests_named(tests);
}
