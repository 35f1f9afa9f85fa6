/* Runs fall into tiers by their raw bytes, in powers of eight. */
#ifndef KEEL_SPINE_STATE_TIER_H
#define KEEL_SPINE_STATE_TIER_H

#include "alloc/util.h"

enum {
    TIER_BITS = 3,
    TIER_RUNS = 1 << TIER_BITS,
    TIERS = 64 / TIER_BITS,
    TIER_UNIT_BYTES = 32, /* One update of the default shape. */
};

static inline unsigned tier_of(uint64_t raw_bytes)
{
    return (bit_width(raw_bytes / TIER_UNIT_BYTES | 1) - 1) / TIER_BITS;
}

/* A census is a word with a count for each tier, so censuses add and subtract as integers. The last
 * count takes in all higher tiers. */
enum {
    CENSUS_BITS = 7,
    CENSUS_TIERS = 64 / CENSUS_BITS,
};

static inline uint64_t census_of(uint64_t raw_bytes)
{
    return UINT64_C(1) << CENSUS_BITS * min_size(tier_of(raw_bytes), CENSUS_TIERS - 1);
}

/* For a census of fewer than 2^CENSUS_BITS runs. */
static inline bool census_has_full_tier(uint64_t census)
{
    uint64_t ones = ((UINT64_C(1) << CENSUS_BITS * CENSUS_TIERS) - 1) / ((1 << CENSUS_BITS) - 1);
    return (census & ~(ones * (TIER_RUNS - 1))) != 0;
}

#endif
