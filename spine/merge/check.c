#include "spine/merge/check.h"

#include "spine/batch/audit.h"

#include <inttypes.h>

keel_status check_swap(enum check_result *result, keel_batch *const *inputs, size_t count,
                       struct merge_output output)
{
    const struct shape *shape = output.batch->shape;
    struct sum before = SUM_ZERO;
    for (size_t i = 0; i < count; i++)
        sum_add(shape, &before, inputs[i]->sum);
    struct sum after = *output.batch->sum;
    sum_add(shape, &after, output.dropped);
    *result = before.known && after.known ? CHECK_PASSED : CHECK_SKIPPED;
    if (*result == CHECK_PASSED &&
        (before.size != after.size || memcmp(before.lanes, after.lanes, sizeof before.lanes) != 0))
        return FAIL(KEEL_E_CHECK, "a merge was refused: its inputs sum to %s, its output to %s",
                    sum_text(shape, &before).text, sum_text(shape, &after).text);
    if (!shape->strong)
        return KEEL_OK;
    if (!before.weighed || !after.weighed) /* Some rows were stored without the strong check. */
        *result = CHECK_SKIPPED;
    else if (before.weight != after.weight)
        return FAIL(KEEL_E_CHECK,
                    "a merge was refused: weighted by key and value, its inputs sum to %#" PRIx64
                    ", its output to %#" PRIx64,
                    before.weight, after.weight);
    if (!output.merged)
        return KEEL_OK;
    uint32_t end = (uint32_t)min_size(output.new_chunks.end + 1, output.merged->count);
    keel_status status =
        run_audit(shape, output.merged, output.new_chunks.first, end, &output.batch->description);
    return status == KEEL_E_CHECK ? FAIL(status, "a merge was refused: %s", keel_error_message())
                                  : status;
}
