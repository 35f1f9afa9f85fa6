/* Composing diffs, and the sums that the check before a swap compares. */
#ifndef KEEL_SPINE_DATA_DIFF_H
#define KEEL_SPINE_DATA_DIFF_H

#include "alloc/scratch.h"
#include "spine/data/shape.h"

/* The sum of some diffs: built-in lanes, one lane of digests, or a value of the host's type. Zero
 * has `size` 0, and the bytes past `size` are always zero. */
struct sum {
    bool known;
    bool weighed; /* `weight` is known. */
    uint32_t size;
    uint64_t weight; /* The sum of hash(key, val) * diff, for the strong check. */
    uint64_t lanes[KEEL_MAX_DIFF_LANES];
};

/* The sum of no diffs, which is known for every type. */
#define SUM_ZERO ((struct sum){.known = true, .weighed = true})

/* One unknown part makes the total unknown. */
void sum_add(const struct shape *shape, struct sum *total, const struct sum *part);

/* Adds built-in lanes, or one diff of the host's. */
void sum_add_lanes(struct sum *total, const uint64_t *lanes, size_t count);
void sum_add_diff(const struct shape *shape, struct sum *total, keel_datum diff);

keel_sum sum_export(const struct sum *sum);

struct sum_text {
    char text[200];
};
struct sum_text sum_text(const struct shape *shape, const struct sum *sum);

/* Composes the host's `diffs[0..*count)`, oldest first, in place. One is left, unless a result
 * would have more than `most_bytes`: those neighbours stay apart. New bytes come from `scratch`. */
keel_status diffs_compose(const struct shape *shape, struct scratch *scratch, size_t most_bytes,
                          keel_datum *diffs, size_t *count);

static inline bool diff_is_zero(const struct shape *shape, keel_datum diff)
{
    return shape->stated.diff->is_zero(shape->stated.diff->context, diff);
}

#endif
