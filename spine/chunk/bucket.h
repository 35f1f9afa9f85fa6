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

enum {
    BUCKET_SPILLED = 1 << offsetof(struct bucket, spilled) /* In a match. */
};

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

/* Zero if the key that has this bucket_needle() is absent. Otherwise a bit for each slot with its
 * tag, and a higher one if it may have found the bucket full. */
static inline unsigned bucket_match(const struct bucket *bucket, uint64_t needle)
{
#ifdef __SSE2__
    __m128i wanted =
        _mm_shuffle_epi32(_mm_set_epi64x(0, (long long)needle), _MM_SHUFFLE(1, 1, 0, 0));
    __m128i compared = _mm_or_si128(wanted, _mm_set_epi64x(UINT16_MAX, -1));
    __m128i same =
        _mm_cmpeq_epi8(_mm_and_si128(_mm_loadu_si128((const void *)bucket), compared), wanted);
    return (unsigned)_mm_movemask_epi8(same) & (BUCKET_SPILLED | ((1U << BUCKET_SLOTS) - 1));
#else
    unsigned match = bucket->spilled & needle >> 56 ? BUCKET_SPILLED : 0;
    for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
        match |= (unsigned)(bucket->tags[slot] == (uint8_t)needle) << slot;
    return match;
#endif
}

static inline bool bucket_names_position(unsigned match)
{
    return match % BUCKET_SPILLED != 0;
}

/* The first that a match names. */
static inline uint32_t bucket_position(const struct bucket *bucket, unsigned match)
{
    return bucket->positions[__builtin_ctz(match)];
}

#endif
