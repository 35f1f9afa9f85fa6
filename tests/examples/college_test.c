/* The triangles example on SNAP's CollegeMsg, which is not in the repository.
 *
 * ctest counts a program whose cmocka tests were skipped as passed. So this test is a program of
 * its own, and without the data it exits with the status that ctest lists as skipped. */
#include "tests/examples/runner.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DATA KEEL_SOURCE_DIR "/../shared/data/"

static void college_messages_match_the_known_counts(void **state)
{
    (void)state;
    assert_int_equal(symlink(DATA "CollegeMsg.txt", "college"), 0);
    char *rows = read_all(fopen(DATA "CollegeMsg.triangles.tsv", "r"));
    assert_printed(example_run("triangles college --threads 4 --workers 3"), rows);
#ifndef __SANITIZE_THREAD__ /* It makes each run take several seconds. */
    assert_printed(example_run("triangles college --threads 1 --workers 0"), rows);
    assert_printed(example_run("triangles college"), rows);
    const char *out = example_run("triangles college --window 400").out;
    assert_non_null(strstr(out, "\n12717\t13838\t14319\n"));
#endif
    free(rows);
}

int main(void)
{
    if (access(DATA "CollegeMsg.txt", F_OK) != 0) {
        puts("skipped: there is no " DATA "CollegeMsg.txt");
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(college_messages_match_the_known_counts)};
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
