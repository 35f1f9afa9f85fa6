/* The examples with diff types of their own. */
#include "tests/examples/runner.h"

static void the_last_writer_wins(void **state)
{
    (void)state;
    assert_printed(example_run("upsert"), "at 0: colour=red size=small\n"
                                          "at 1: colour=blue size=small\n"
                                          "at 2: colour=blue shape=round\n"
                                          "5 updates\n"
                                          "at 2: colour=blue shape=round\n"
                                          "2 updates\n");
}

static void lists_keep_their_order(void **state)
{
    (void)state;
    assert_printed(example_run("append"), "at 0, visit 7: e\n"
                                          "at 1, visit 7: evva\n"
                                          "at 1, visit 8: ev\n"
                                          "at 2, visit 7: evvapl\n"
                                          "at 2, visit 8: evl\n"
                                          "compacted to 2 updates, with 0 checks skipped\n"
                                          "at 2, visit 7: evvapl\n"
                                          "at 2, visit 8: evl\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_writer_wins),
        cmocka_unit_test(lists_keep_their_order),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
