/* The hash of a 64-bit key, and what it selects in a blocked Bloom filter or a table of buckets.
 * All are part of the file format. */
#ifndef KEEL_SPINE_KERNELS_FILTER_H
#define KEEL_SPINE_KERNELS_FILTER_H

#include "alloc/util.h"

/* The filter's hash of an integer key uses 32-bit multiplies, so that eight fit a register. */
#define MIX_HIGH 0x85ebca6bU
#define MIX_BOTH 0x9e3779b1U
#define MIX_LAST 0xc2b2ae35U
enum {
    MIX_SHIFT = 15
};

static inline uint32_t filter_hash_int(uint64_t key)
{
    uint32_t high = (uint32_t)(key >> 32) * MIX_HIGH;
    uint32_t hash = ((uint32_t)key ^ high ^ (high >> MIX_SHIFT)) * MIX_BOTH;
    return (hash ^ (hash >> MIX_SHIFT)) * MIX_LAST;
}

/* A key sets three bits of one 32-bit word, so a probe costs one cache miss. */
static inline uint32_t filter_word(uint32_t hash, uint32_t words)
{
    return ((hash >> 16) * words) >> 16;
}

static inline uint32_t filter_bits(uint32_t hash)
{
    return 1U << (hash % 32) | 1U << ((hash >> 5) % 32) | 1U << ((hash >> 10) % 32);
}

static inline bool filter_admits(const uint32_t *word, uint32_t hash)
{
    return (*word & filter_bits(hash)) == filter_bits(hash);
}

/* Never zero. */
static inline uint32_t bucket_tag(uint32_t hash)
{
    return (hash & 0xff) ? hash & 0xff : 1;
}

static inline uint8_t bucket_spill_bit(uint32_t hash)
{
    return (uint8_t)(1U << (hash >> 8) % 8);
}

/* What the front of a bucket is compared with: the key's tag in six bytes, a zero, and its overflow
 * bit. */
static inline uint64_t bucket_needle(uint32_t hash)
{
    uint32_t tags = bucket_tag(hash) * 0x01010101U;
    return (uint64_t)(tags >> 16 | 1U << (24 + (hash >> 8) % 8)) << 32 | tags;
}

/* The hash, with its bucket for a high half and its tag for a low byte. */
static inline uint32_t bucket_word(uint32_t hash, uint32_t buckets)
{
    return filter_word(hash, buckets) << 16 | (hash & 0xff00) | bucket_tag(hash);
}

#endif
