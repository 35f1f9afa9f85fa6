/* A runtime's counters only rise. */
#include "tests/support/fixture/fixture.h"

static void count_spine(void *count, keel_spine *spine)
{
    (void)spine;
    ++*(size_t *)count;
}

static size_t listed_spines(keel_runtime *runtime)
{
    size_t count = 0;
    assert_ok(keel_runtime_map_spines(runtime, count_spine, &count));
    return count;
}

/* A stopped worker keeps the close at the point where the spine is no longer listed. */
static void outputs_do_not_fall_while_a_spine_closes(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_due(f, 200);
    gate_close(PAUSE_MERGE_ENDED, 0, 1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_MERGE_ENDED, 1));
    assert_int_equal(runtime_stats(f->runtime).outputs_retained, 1);

    struct call *closer = call_start(call_close_spine, f->spine);
    f->spine = NULL;
    assert_eventually(listed_spines(f->runtime) == 0);
    uint64_t while_closing = runtime_stats(f->runtime).outputs_retained;
    gate_open_all();
    assert_ok(call_join(closer));
    assert_int_equal(while_closing, 1);
    assert_int_equal(runtime_stats(f->runtime).outputs_retained, 1);

    open_spine(f, .name = "s");
    insert_due(f, 200);
    allow_merging(f);
    assert_eventually(runtime_stats(f->runtime).outputs_retained == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(outputs_do_not_fall_while_a_spine_closes)};
    return run_tests_named(tests);
}
