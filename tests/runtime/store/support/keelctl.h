/* Runs keelctl as a user does. */
#ifndef KEEL_TESTS_RUNTIME_STORE_SUPPORT_KEELCTL_H
#define KEEL_TESTS_RUNTIME_STORE_SUPPORT_KEELCTL_H

#include "tests/runtime/store/support/scratch.h"

extern char out[1 << 20];
extern char err[1 << 12];

/* Each returns the exit status. The first fills `out` and `err`. */
#define ARGUMENTS(...) ((const char *const[]){"keelctl", __VA_ARGS__, NULL})
#define keelctl(...) run_keelctl(ARGUMENTS(__VA_ARGS__))
int run_keelctl(const char *const *arguments);
int run_with(int out_fd, int err_fd, const char *const *arguments);

/* Parses the first line of `out` with SQLite, and compares the value at `path`. */
void assert_json(const char *path, const char *expected);

#endif
