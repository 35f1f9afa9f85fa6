/* The check before every swap. */
#ifndef KEEL_SPINE_MERGE_CHECK_H
#define KEEL_SPINE_MERGE_CHECK_H

#include "spine/batch/batch.h"

enum check_result {
    CHECK_PASSED,
    CHECK_SKIPPED
};

/* What a merge has made of its inputs. */
struct merge_output {
    const keel_batch *batch;
    const struct sum *dropped;
    const struct run *merged; /* The run with the new chunks, or NULL. */
    struct row_range new_chunks;
};

/* Fails with KEEL_E_CHECK unless the inputs add up to the output and what was dropped. The inputs'
 * sums were recorded when they were made; the output's come from the bytes written. The strong
 * check also reads the new chunks. */
keel_status check_swap(enum check_result *result, keel_batch *const *inputs, size_t count,
                       struct merge_output output);

#endif
