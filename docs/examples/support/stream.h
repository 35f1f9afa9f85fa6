/* The input of the triangles example, in order of step. Bad input stops the program. */
#ifndef EXAMPLES_STREAM_H
#define EXAMPLES_STREAM_H

#include <stddef.h>

#include "decimal.h"

/* Each step is a row of output. A span past this comes from a wrong unit or a stray time. */
#define MAX_STEPS 1000000000

struct line {
    uint64_t src, dst;
    int64_t step;
};

struct stream {
    struct line *lines; /* Without self-loops, which count only for the span. The caller frees. */
    size_t count, capacity;
    int64_t first_step;
    uint64_t steps; /* From the earliest to the latest. */
};

/* `step` is in seconds. A `path` of "-" is standard input. */
struct stream stream_read(const char *path, decimal step);
struct stream stream_generate(decimal step);

/* The number of the nth step, counting from 1. */
int64_t stream_step(const struct stream *stream, uint64_t nth);

/* Tells inputs apart, whatever the order of their lines. */
uint64_t stream_digest(const struct stream *stream, uint64_t window);

/* For making a stream. A line that would take it past MAX_STEPS is refused. */
bool stream_add(struct stream *stream, struct line line);
void stream_sort(struct stream *stream);

#endif
