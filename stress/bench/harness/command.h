/* The command line and the output that every measured program has. */
#ifndef BENCH_COMMAND_H
#define BENCH_COMMAND_H

#include "live.h"

/* `PROGRAM ROW... [--scale F] [--keys KIND]`. */
struct command {
    char **names;
    size_t count;
    double scale;
    enum key_kind keys;
    bool help;
};

/* A row that only one program has. */
struct own_row {
    const char *name;
    struct result (*run)(double scale);
};

/* What a program can measure. Any part may be NULL. peer/src/harness.rs mirrors this. */
struct program {
    const struct engine *engine;
    const struct live_engine *live;
    const struct own_row *own;
    size_t own_count;
};

/* Moves the names to the front of `argv`. */
struct command command_parse(int argc, char **argv);
void print_usage(const char *program, const char *rows);
/* One line of JSON. */
void print_result(const char *name, const struct result *result);

/* Runs the rows that the command line names, and prints their results. */
int harness_main(int argc, char **argv, const struct program *program);

#endif
