#include "spine/kernels/scalar.h"

#include "spine/kernels/loops.h"
#include "spine/kernels/pairs_loop.h"
#include "spine/kernels/two_way_loop.h"

static size_t list_nonzero(uint32_t *list, const uint64_t *values, size_t count)
{
    return nonzero_from(list, 0, values, 0, count);
}

static size_t list_zero_flags(uint32_t *list, const int8_t *flags, size_t count)
{
    return zero_flags_from(list, 0, flags, 0, count);
}

static size_t list_changes(uint32_t *list, const uint64_t *values, size_t count)
{
    list[0] = 0;
    return changes_from(list, 1, values, 1, count);
}

static size_t descents(uint32_t *list, const uint32_t *tags, size_t count, size_t most)
{
    return descents_from(list, 0, tags, 1, count, most);
}

/* Each tag goes to its rank, which takes no branch. Padding comes last in its run and ranks alike,
 * so it is written first. */
static void sort_blocks(uint32_t *tags, size_t count)
{
    for (uint32_t *run = tags; run < tags + count; run += TAG_STEP) {
        uint32_t in[TAG_STEP];
        memcpy(in, run, sizeof in);
        memset(run, 0xff, sizeof in);
        for (size_t i = 0; i < TAG_STEP; i++) {
            uint32_t rank = 0;
            for (size_t j = 0; j < TAG_STEP; j++)
                rank += in[j] < in[i];
            run[rank] = in[i];
        }
    }
}

static void merge(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *end,
                  struct lookahead *ahead)
{
    (void)ahead; /* This loop leaves the processor time to find its own way. */
    const uint32_t *a_end = b;
    while (a < a_end && b < end) {
        bool from_a = *a < *b;
        *out++ = from_a ? *a : *b;
        a += from_a;
        b += !from_a;
    }
    memcpy(out, a, (size_t)(a_end - a) * sizeof *a);
    memcpy(out + (a_end - a), b, (size_t)(end - b) * sizeof *b);
}

static size_t untag(uint32_t *order, uint32_t *ties, const uint32_t *tags, size_t count,
                    unsigned position_bits)
{
    return untag_from(order, ties, 0, tags, 0, count, position_bits);
}

static size_t list_admitted(uint32_t *list, const uint32_t *filter, uint32_t words,
                            const uint32_t *hashes, const uint32_t *bits, size_t count)
{
    return admitted_from(list, 0, filter, words, hashes, bits, 0, count);
}

static size_t list_equal_pairs(uint32_t *list, struct cells_out pairs, size_t count)
{
    return equal_pairs_from(list, 0, pairs, 0, count);
}

const struct kernels kernels_scalar = {
    LOOP_KERNELS,
    .name = "scalar",
    .range = loop_range,
    .filter = loop_filter,
    .list_nonzero = list_nonzero,
    .list_zero_flags = list_zero_flags,
    .list_changes = list_changes,
    .list_admitted = list_admitted,
    .merge_two_way = loop_merge_two_way,
    .merge_pairs = loop_merge_pairs,
    .list_equal_pairs = list_equal_pairs,
    .descents = descents,
    .sort_blocks = sort_blocks,
    .merge = merge,
    .untag = untag,
};
