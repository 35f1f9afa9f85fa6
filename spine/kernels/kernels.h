/* The inner loops, chosen once for the CPU. Every set gives the same results. */
#ifndef KEEL_SPINE_KERNELS_KERNELS_H
#define KEEL_SPINE_KERNELS_KERNELS_H

#include "spine/kernels/lookahead.h"

#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)

/* Runs of tags are padded with UINT32_MAX to a multiple of TAG_STEP. */
enum {
    TAG_STEP = 32,
    TAG_BLOCK = 64,
    PAIR_LANE_ROWS = 128,
    TWO_WAY_ROWS = 512 /* merge_two_way() is fastest on multiples of this. */
};

struct range {
    uint64_t least;
    uint64_t greatest;
};

/* Bits of a tag that come from one field: (value - base) >> down << up. */
struct tag_bits {
    uint64_t base;
    unsigned down;
    unsigned up;
};

/* Sorted keys and their values; `vals` is NULL if they are constant. */
struct cells_in {
    const uint64_t *keys;
    const uint64_t *vals;
    size_t count;
};

struct cells_out {
    uint64_t *keys;
    uint64_t *vals;
};

/* A pair of columns, from some row on. */
static inline struct cells_out cells_from(struct cells_out cells, size_t row)
{
    return (struct cells_out){cells.keys + row, cells.vals ? cells.vals + row : NULL};
}

static inline void cells_copy(struct cells_out out, struct cells_out in, size_t count)
{
    assert(out.vals && in.vals);
    memcpy(out.keys, in.keys, count * sizeof *out.keys);
    memcpy(out.vals, in.vals, count * sizeof *out.vals);
}

struct kernels {
    const char *name;

    /* Each `ahead` may be NULL. */

    /* Columns. `width` is 1, 2, 4 or 8 bytes. gather() may work in place if `order` ascends. */
    void (*fill)(uint64_t *out, size_t count, uint64_t value);
    void (*widen)(uint64_t *out, const void *cells, size_t count, unsigned width, uint64_t base);
    void (*narrow)(void *cells, const uint64_t *in, size_t count, unsigned width, uint64_t base);
    void (*gather)(uint64_t *out, const uint64_t *in, const uint32_t *order, size_t count,
                   struct lookahead *ahead);
    void (*raise)(uint64_t *values, size_t count, uint64_t floor);
    /* The range of at least one value, compared after an exclusive or with `flip`. */
    struct range (*range)(const uint64_t *values, size_t count, uint64_t flip);
    /* How many values equal the one before, and how many are negative. */
    size_t (*count_repeats)(const uint64_t *values, size_t count);
    size_t (*count_negative)(const uint64_t *values, size_t count);
    void (*bucket_words)(uint32_t *words, uint32_t buckets, const uint64_t *keys, size_t count);
    void (*filter)(uint32_t *filter, uint32_t words, const uint64_t *keys, size_t count,
                   struct lookahead *ahead);
    /* Gives each key's filter_hash_int(), filter_bits() and bucket_needle(). */
    void (*hash)(uint32_t *hashes, uint32_t *bits, uint64_t *needles, const uint64_t *keys,
                 size_t count);

    /* List the positions of nonzero values, and of zero flags. Lists have room for TAG_STEP more.
     */
    size_t (*list_nonzero)(uint32_t *list, const uint64_t *values, size_t count);
    size_t (*list_zero_flags)(uint32_t *list, const int8_t *flags, size_t count);
    /* Lists position 0, and each at which a value differs from the one before. */
    size_t (*list_changes)(uint32_t *list, const uint64_t *values, size_t count);
    /* Lists the keys that a filter lets through, given what hash() made of them. */
    size_t (*list_admitted)(uint32_t *list, const uint32_t *filter, uint32_t words,
                            const uint32_t *hashes, const uint32_t *bits, size_t count);

    /* Writes the first `count` rows of two inputs, neither of which runs out before the last of
     * those. Returns how many came from `a`, which wins ties. */
    size_t (*merge_two_way)(struct cells_out out, struct cells_in a, struct cells_in b,
                            size_t count);
    /* Merges the rows [0, cut) and [cut, count), neither of which is empty, by key and value. If a
     * damaged file left them out of order, it may read PAIR_LANE_ROWS more. */
    void (*merge_pairs)(struct cells_out out, struct cells_out in, size_t cut, size_t count,
                        struct lookahead *ahead);
    /* Lists the rows whose key and value equal those of the next. */
    size_t (*list_equal_pairs)(uint32_t *list, struct cells_out pairs, size_t count);

    /* Tags; see spine/stream/order.c. tag() adds bits to each, which starts as its position if
     * `first`. */
    void (*tag)(uint32_t *tags, const uint64_t *values, size_t count, struct tag_bits bits,
                bool first);
    /* Lists where a tag is less than the one before, stopping once there are more than `most`. The
     * list has room for `most + TAG_STEP`. */
    size_t (*descents)(uint32_t *list, const uint32_t *tags, size_t count, size_t most);
    /* Turns each TAG_BLOCK of tags into sorted runs of TAG_STEP. */
    void (*sort_blocks)(uint32_t *tags, size_t count);
    /* Merges the padded runs [a, b) and [b, end). */
    void (*merge)(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *end,
                  struct lookahead *ahead);
    /* Writes each tag's low bits to `order`, and lists the tags whose other bits equal those of the
     * next. The list has room for `count + TAG_STEP`. */
    size_t (*untag)(uint32_t *order, uint32_t *ties, const uint32_t *tags, size_t count,
                    unsigned position_bits);
};

#endif
