/* A hash table from a chunk's keys to where they are stored: filter and index in one cache miss.
 *
 * There are no chains. A key that finds its bucket full only sets a bit there, and a reader that is
 * left unsure searches the chunk's samples instead. So keys that collide cost no more than they
 * would with no table. The layout is part of the file format. */
#ifndef KEEL_SPINE_CHUNK_BUCKET_H
#define KEEL_SPINE_CHUNK_BUCKET_H

#include "spine/kernels/filter.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    BUCKET_SLOTS = 10,
    BUCKET_LOAD = 6, /* Keys for each bucket. One key in 80 finds its bucket full. */
};

struct bucket {
    uint8_t tags[BUCKET_SLOTS]; /* Zero in a free slot. */
    uint8_t used;
    uint8_t spilled;
    uint16_t positions[BUCKET_SLOTS]; /* Among the stored keys. */
};

_Static_assert(sizeof(struct bucket) == 32, "the format is fixed");

/* Enters the key that has a `bucket_word()`. */
static inline void bucket_add(struct bucket *buckets, uint32_t word, uint32_t position)
{
    struct bucket *bucket = &buckets[word >> 16];
    size_t slot = bucket->used;
    if (slot >= BUCKET_SLOTS) {
        bucket->spilled |= bucket_spill_bit(word);
        return;
    }
    bucket->used = (uint8_t)(slot + 1);
    bucket->tags[slot] = (uint8_t)word;
    bucket->positions[slot] = (uint16_t)position;
}

/* What one key looks for in the first half of any bucket: where `half & mask` has the byte
 * `wanted`. */
typedef uint8_t half_bucket
    __attribute__((vector_size(sizeof(struct bucket) / 2), aligned(8), may_alias));

struct bucket_pattern {
    half_bucket mask;
    half_bucket wanted;
};

static inline struct bucket_pattern bucket_pattern_of(uint32_t hash)
{
    typedef uint64_t words __attribute__((vector_size(sizeof(half_bucket))));
    uint64_t tags = bucket_tag(hash) * UINT64_C(0x0101010101010101);
    uint64_t spill = (uint64_t)bucket_spill_bit(hash) << 24;
    const uint64_t never = UINT64_C(0xffffffff00ff0000);
    return (struct bucket_pattern){(half_bucket)(words){UINT64_MAX, spill | UINT16_MAX},
                                   (half_bucket)(words){tags, spill | never | (uint16_t)tags}};
}

/* Zero if the key is absent. Otherwise a bit for each slot with its tag, and one more if it may
 * have found the bucket full. */
static inline unsigned bucket_match(const struct bucket *bucket,
                                    const struct bucket_pattern *pattern)
{
    half_bucket same =
        (half_bucket)((*(const half_bucket *)bucket & pattern->mask) == pattern->wanted);
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)same);
#else
    unsigned match = 0;
    for (unsigned at = 0; at < sizeof same; at++)
        match |= (same[at] & 1U) << at;
    return match;
#endif
}

/* Whether a match that is not zero names the only position at which the key can first be stored. */
static inline bool bucket_is_sure(unsigned match)
{
    return (match & ((match - 1) | ~0U << BUCKET_SLOTS)) == 0;
}

static inline uint32_t bucket_position(const struct bucket *bucket, unsigned match)
{
    return bucket->positions[__builtin_ctz(match)];
}

#endif
