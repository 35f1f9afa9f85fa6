/* The check before every swap. */
#ifndef KEEL_SPINE_MERGE_CHECK_H
#define KEEL_SPINE_MERGE_CHECK_H

#include "spine/batch/batch.h"

enum check_result {
    CHECK_PASSED,
    CHECK_SKIPPED
};

/* Fails with KEEL_E_CHECK unless what enters a version adds up to what leaves it. The inputs' sums
 * were recorded when they were made; the output's come from the bytes written. The strong check
 * also reads `merged`, the output's new run, from chunk `first_new`; it may be NULL. */
keel_status check_swap(enum check_result *result, const struct shape *shape,
                       keel_batch *const *inputs, size_t count, const keel_batch *output,
                       const struct run *merged, uint32_t first_new);

#endif
