/* The triangles example with --store.
 *
 * Its output goes to a pipe much smaller than the whole, so it cannot finish before it is killed.
 */
#include "tests/examples/runner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMAND "triangles in --step 1 --window 3000 --store "
#define STEPS 30000

/* Kills a run once it has printed the row of `step`, and returns all that it printed. */
static char *kill_after(long step)
{
    int ends[2], err = creat("err", 0600);
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_true(fcntl(ends[0], F_SETPIPE_SZ, 4096) > 0);
    pid_t process = example_start(COMMAND "killed", ends[1], err);
    close(ends[1]);
    close(err);

    char *text = NULL, row[128];
    size_t size = 0;
    FILE *rows = fdopen(ends[0], "r"), *copy = open_memstream(&text, &size);
    while (fgets(row, sizeof row, rows)) {
        fputs(row, copy);
        if (strtol(row, NULL, 10) == step)
            assert_int_equal(kill(process, SIGKILL), 0);
    }
    fclose(rows);
    fclose(copy);
    assert_int_equal(example_wait(process), 128 + SIGKILL);
    return text;
}

/* Asserts that `printed` is whole rows of `all`, and returns where they start. */
static size_t place_in(const char *all, const char *printed)
{
    const char *at = all;
    for (long step = strtol(printed, NULL, 10); step > 0; step--)
        at = strchr(at, '\n') + 1;
    size_t size = strlen(printed);
    assert_true(size > 0 && printed[size - 1] == '\n');
    assert_int_equal(strncmp(at, printed, size), 0);
    return (size_t)(at - all);
}

static void a_killed_run_resumes_and_loses_no_row(void **state)
{
    (void)state;
    char *all = write_random_stream("in", 1, 16, 1000, STEPS, 3000);
    size_t start = 0, end = 0;
    for (long round = 1; round <= 4; round++) {
        char *printed = kill_after(round * STEPS / 6);
        size_t resumed = place_in(all, printed);
        /* Every run publishes its first step, so each starts later than the one before. */
        assert_in_range(resumed, round == 1 ? 0 : start + 1, end);
        start = resumed;
        end = start + strlen(printed);
        free(printed);
    }

    struct outcome last = example_run(COMMAND "killed");
    size_t resumed = place_in(all, last.out);
    assert_in_range(resumed, start + 1, end);
    assert_printed(last, all + resumed);
    assert_printed(example_run(COMMAND "killed"), "");
    free(all);
}

static void a_store_serves_only_the_input_that_made_it(void **state)
{
    (void)state;
    write_file("in", "1 2 0\n2 3 1\n");
    assert_printed(example_run(COMMAND "other"), "0\t1\t0\n1\t2\t0\n");
    assert_printed(example_run(COMMAND "other --threads 3 --workers 0"), "");
    assert_refused(example_run(COMMAND "other --window 2"), "another file, --step or --window");
    assert_refused(example_run(COMMAND "other --step 2"), "another file");
    write_file("in", "1 2 0\n2 4 1\n");
    assert_refused(example_run(COMMAND "other"), "another file");
    assert_refused(example_run(COMMAND "in/store"), "in/store");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_run_resumes_and_loses_no_row),
        cmocka_unit_test(a_store_serves_only_the_input_that_made_it),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
