/* A hash table that has a chunk's integer keys themselves, and where the rows of each lie.
 *
 * A hit in the table of bucket.h goes on to read the stored key and its start. Here it goes
 * straight to the values, so it reads half as many lines of memory. That takes three times the
 * room, and is for grouped keys that are probed. A full bucket overflows in the same way. The
 * layout is part of the file format. */
#ifndef KEEL_SPINE_CHUNK_KEYED_BUCKET_H
#define KEEL_SPINE_CHUNK_KEYED_BUCKET_H

#include "spine/chunk/bucket.h"

enum {
    KEYED_SLOTS = 6,
    KEYED_LOAD = 3, /* Keys for each bucket. One key in 60 finds its bucket full. */
    KEYED_COUNT_BITS = 4,
    KEYED_MANY_ROWS = (1 << KEYED_COUNT_BITS) - 1,
};

struct keyed_bucket {
    uint64_t keys[KEYED_SLOTS];
    /* The key's first row, or with KEYED_MANY_ROWS its position among the stored keys. */
    uint16_t places[KEYED_SLOTS];
    /* Each slot's rows, up to KEYED_MANY_ROWS, or 0 if it is free. The top byte has the overflow
     * bits. */
    uint32_t counts;
};

_Static_assert(sizeof(struct keyed_bucket) == 64, "the format is fixed");

static inline uint32_t keyed_rows(const struct keyed_bucket *bucket, size_t slot)
{
    return bucket->counts >> KEYED_COUNT_BITS * slot & KEYED_MANY_ROWS;
}

static inline uint32_t keyed_spill_bit(uint32_t hash)
{
    return (uint32_t)bucket_spill_bit(hash) << KEYED_COUNT_BITS * KEYED_SLOTS;
}

/* As bucket_match(), but slot `s` has bit `2 * s`, and an overflow any bit from BUCKET_SPILLED up.
 * The key 0 also matches free slots. */
static inline unsigned keyed_match(const struct keyed_bucket *bucket, uint64_t key, uint64_t needle)
{
#ifdef __SSE2__
    __m128i wanted = _mm_set1_epi64x((long long)key);
    __m128i same[KEYED_SLOTS / 2];
    for (size_t i = 0; i < COUNT_OF(same); i++)
        same[i] = _mm_cmpeq_epi32(_mm_loadu_si128((const void *)&bucket->keys[2 * i]), wanted);
    unsigned halves = (unsigned)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_packs_epi32(same[0], same[1]), _mm_packs_epi32(same[2], same[2])));
    unsigned match = halves & halves >> 1 & 0x555;
#else
    unsigned match = 0;
    for (unsigned slot = 0; slot < KEYED_SLOTS; slot++)
        match |= (unsigned)(bucket->keys[slot] == key) << 2 * slot;
#endif
    return match | (bucket->counts >> 24 & (unsigned)(needle >> 56)) * BUCKET_SPILLED;
}

/* The first that a match names. */
static inline size_t keyed_slot(unsigned match)
{
    return (size_t)__builtin_ctz(match) / 2;
}

#endif
