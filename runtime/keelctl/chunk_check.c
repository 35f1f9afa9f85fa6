#include "runtime/keelctl/chunk_check.h"

#include "spine/chunk/image_sum.h"

static keel_status check_sum(const struct shape *shape, const struct column *image,
                             const struct chunk_summary *summary)
{
    const struct sum *recorded = &summary->sum;
    struct shape weighing = *shape;
    weighing.strong = recorded->weighed;
    struct sum sum = image_sum(&weighing, image, (struct row_range){0, summary->rows});
    if (memcmp(sum.lanes, recorded->lanes, sizeof sum.lanes) != 0)
        return FAIL(KEEL_E_CHECK, "a chunk's diffs sum to %s, but %s is recorded",
                    sum_text(shape, &sum).text, sum_text(shape, recorded).text);
    if (recorded->weighed && sum.weight != recorded->weight)
        return FAIL(KEEL_E_CHECK, "a chunk's rows do not have the weight that is recorded");
    return KEEL_OK;
}

keel_status chunk_check(const struct shape *shape, struct chunk *chunk)
{
    const struct chunk_summary *summary = &chunk->summary;
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open(&image, &loans, shape, chunk));
    uint64_t fence[FENCE_WORDS];
    fence_of(fence, shape, image_cell(image, FIELD_KEY, summary->rows - 1));
    if (memcmp(fence, summary->fence, sizeof fence) != 0)
        return FAIL(KEEL_E_CHECK, "a chunk does not end with the key that is recorded");
    return chunk_sum_is_checked(shape, chunk) ? check_sum(shape, image, summary) : KEEL_OK;
}
