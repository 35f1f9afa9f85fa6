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
    BUCKET_LOAD = 5, /* Keys for each bucket. One key in 230 finds its bucket full. */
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

/* Zero if the key with `hash` is absent. Otherwise a bit for each slot with its tag, and one more
 * if it may have found the bucket full. */
static inline unsigned bucket_match(const struct bucket *bucket, uint32_t hash)
{
#ifdef __SSE2__
    __m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)bucket),
                                  _mm_set1_epi32((int)(bucket_tag(hash) * 0x01010101U)));
    unsigned match = (unsigned)_mm_movemask_epi8(same) % (1U << BUCKET_SLOTS);
#else
    unsigned match = 0;
    for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
        match |= (unsigned)(bucket->tags[slot] == bucket_tag(hash)) << slot;
#endif
    return match | (unsigned)((bucket->spilled & bucket_spill_bit(hash)) != 0) << BUCKET_SLOTS;
}

static inline bool bucket_names_position(unsigned match)
{
    return match % (1U << BUCKET_SLOTS) != 0;
}

/* The first that a match names. */
static inline uint32_t bucket_position(const struct bucket *bucket, unsigned match)
{
    return bucket->positions[__builtin_ctz(match)];
}

#endif
