/* Counts the library's atomic writes to shared cache lines, with no help from the processor.
 *
 * A line is shared once two threads have written it since it was allocated, however far apart in
 * time. So the count does not depend on how many threads ran at once. */
#ifndef KEEL_STRESS_PERF_SHARED_LINES_H
#define KEEL_STRESS_PERF_SHARED_LINES_H

#include <stdbool.h>
#include <stdint.h>

struct line_counts {
    uint64_t shared_writes;
    uint64_t hottest_writes; /* To one line, which bounds the speed on any number of cores. */
    uint64_t failed_swaps;
};

/* Each returns its argument. */
void *shared_lines_write(const volatile void *address);
bool shared_lines_swap(bool succeeded);

/* The counts since the last call. */
struct line_counts shared_lines_take(void);

#endif
