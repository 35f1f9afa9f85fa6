/* The command line and the output of the triangles example. */
#ifndef EXAMPLES_CONSOLE_H
#define EXAMPLES_CONSOLE_H

#include <stddef.h>

#include "decimal.h"

#define MAX_THREADS 1024

struct options {
    const char *file;  /* NULL for a generated stream. */
    const char *store; /* NULL to stay in memory. */
    decimal step;      /* Seconds. */
    uint64_t window;   /* Steps. */
    unsigned threads, workers;
};

struct summary {
    uint64_t lines, steps;
    uint64_t steps_before; /* Published by an earlier run. */
    double seconds;
    size_t batch_bytes, merger_bytes;
};

/* Exits with 2 on a bad command line. */
struct options parse_options(int argc, char **argv);

/* Standard output. A failed write stops the program. */
void print_row(int64_t step, int64_t edges, int64_t triangles);
void flush_rows(void);

/* Standard error. Progress shows only on a terminal; `total` is zero if unknown. */
void show_progress(const char *unit, uint64_t done, uint64_t total);
void print_summary(const struct summary *summary);
__attribute__((format(printf, 1, 2))) void warn_user(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);

double seconds_now(void);

#endif
