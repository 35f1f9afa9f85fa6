/* Runs the example programs as a user would, in a scratch directory. */
#ifndef KEEL_TESTS_EXAMPLES_RUNNER_H
#define KEEL_TESTS_EXAMPLES_RUNNER_H

#include "tests/support/fixture/assertions.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* A group's setup and teardown: they enter a new directory, and remove it. */
int scratch_enter(void **state);
int scratch_leave(void **state);

/* `command` is an example's name and its arguments, between spaces. Returns its process id. */
pid_t example_start(const char *command, int out, int err);

/* Waits for it, and returns its exit status, or 128 plus the signal that ended it. */
int example_wait(pid_t process);

struct outcome {
    int status;
    const char *out, *err; /* Valid until the next run. */
};

__attribute__((format(printf, 1, 2))) struct outcome example_run(const char *format, ...);

/* Asserts success with exactly `out`, or failure with no output and `cause` in the message. */
void assert_printed(struct outcome outcome, const char *out);
void assert_refused(struct outcome outcome, const char *cause);

void write_file(const char *path, const char *text);

/* The rest of `file`, which it closes, as a string for the caller to free. */
char *read_all(FILE *file);

/* Writes seeded random lines among up to 64 nodes, in no order, with times from 0 to `steps`.
 * Returns the rows for `--step 1` and `window`, each counted from scratch, for the caller to free.
 */
char *write_random_stream(const char *path, uint64_t seed, unsigned nodes, size_t lines,
                          unsigned steps, unsigned window);

#endif
