/* The counts of the triangles example. */
#include "tests/examples/runner.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void random_streams_match_a_recount(void **state)
{
    (void)state;
    static const struct {
        unsigned nodes, lines, steps, window, threads, workers;
    } cases[] = {
        {4, 60, 30, 1, 1, 0},    {8, 100, 300, 20, 2, 1}, {12, 2000, 200, 3, 1, 2},
        {64, 6000, 20, 2, 4, 0}, {64, 6000, 15, 1, 3, 2}, {40, 3000, 10, 400, 8, 1},
    };
    for (unsigned i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *rows = write_random_stream("in", i, cases[i].nodes, cases[i].lines, cases[i].steps,
                                         cases[i].window);
        assert_printed(example_run("triangles in --step 1 --window %u --threads %u --workers %u",
                                   cases[i].window, cases[i].threads, cases[i].workers),
                       rows);
        free(rows);
    }
}

static void a_gap_is_rows_of_zeros(void **state)
{
    (void)state;
    write_file("in", "1 2 0\n1 2 200000\n");
    struct outcome outcome = example_run("triangles in --step 1 --window 2");
    assert_int_equal(outcome.status, 0);
    size_t rows = 0;
    for (const char *c = outcome.out; *c; c++)
        rows += *c == '\n';
    assert_int_equal(rows, 200001);
    assert_non_null(strstr(outcome.out, "\n1\t1\t0\n2\t0\t0\n"));
    assert_non_null(strstr(outcome.out, "\n199999\t0\t0\n200000\t1\t0\n"));
}

static void progress_shows_only_on_a_terminal(void **state)
{
    (void)state;
    write_file("in", "1 2 0\n");
    struct outcome outcome = example_run("triangles in");
    assert_null(strchr(outcome.err, '\r'));
    assert_non_null(strstr(outcome.err, "lines/s\npeak memory: "));

    int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), out = creat("out", 0600);
    assert_true(screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0);
    int terminal = open(ptsname(screen), O_WRONLY | O_NOCTTY);
    pid_t process = example_start("triangles in", out, terminal);
    close(terminal);
    close(out);
    char *shown = read_all(fdopen(screen, "r"));
    assert_int_equal(example_wait(process), 0);
    assert_non_null(strstr(shown, "\rstep 1 of 1"));
    free(shown);
}

static void output_that_cannot_be_written_is_an_error(void **state)
{
    (void)state;
    write_file("in", "1 2 0\n");
    int read_only = open("in", O_RDONLY), err = creat("err", 0600);
    assert_int_equal(example_wait(example_start("triangles in", read_only, err)), 1);
    close(read_only);
    close(err);
    char *message = read_all(fopen("err", "r"));
    assert_non_null(strstr(message, "cannot write the output"));
    free(message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_streams_match_a_recount),
        cmocka_unit_test(a_gap_is_rows_of_zeros),
        cmocka_unit_test(progress_shows_only_on_a_terminal),
        cmocka_unit_test(output_that_cannot_be_written_is_an_error),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
