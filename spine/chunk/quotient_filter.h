/* A static quotient filter, for keys whose false positives cost a read from the disk. With
 * remainders of `bits` bits it lets one absent key in 2^bits through, and takes 2.5 bits more than
 * that for each key. A blocked Bloom filter of the same size lets through six times as many.
 *
 * A hash gives a quotient, of which there are about as many as keys, and a remainder. Quotients
 * come in groups of 32. The words begin with the number of keys before each group, in 16 bits. Then
 * come the groups, bit to bit: for each quotient a 0 for each of its keys and a 1, and then the
 * remainders of those keys. */
#ifndef KEEL_SPINE_CHUNK_QUOTIENT_FILTER_H
#define KEEL_SPINE_CHUNK_QUOTIENT_FILTER_H

#include "alloc/scratch.h"
#include "spine/kernels/filter.h"

enum {
    QUOTIENT_GROUP = 32,
    QUOTIENT_MAX_BITS = 16
};

/* Its words lie elsewhere. */
struct quotient_filter {
    uint16_t keys; /* At least one. */
    uint16_t bits;
};

/* A multiple of 8. */
size_t quotient_filter_bytes(struct quotient_filter filter);

/* Takes a filter_hash() for each key. */
keel_status quotient_filter_write(void *words, struct quotient_filter filter,
                                  const uint32_t *hashes, struct scratch *scratch);

bool quotient_filter_admits(const void *words, struct quotient_filter filter, uint32_t hash);

/* Whether no search could leave the words. */
bool quotient_filter_valid(const void *words, struct quotient_filter filter);

static inline size_t quotient_groups(struct quotient_filter filter)
{
    return ((size_t)filter.keys + QUOTIENT_GROUP - 1) / QUOTIENT_GROUP;
}

/* A key's quotient, above 32 bits of which its remainder is the first. That is nearly all of a
 * hash, so it is mixed once more: keys at even steps would get through up to twice as often. */
static inline uint64_t quotient_place(struct quotient_filter filter, uint32_t hash)
{
    return (uint64_t)((hash ^ hash >> MIX_SHIFT) * MIX_HIGH) * QUOTIENT_GROUP *
           quotient_groups(filter);
}

/* The bit at which a group starts, if `keys` come before it. */
static inline size_t quotient_group_at(struct quotient_filter filter, size_t group, size_t keys)
{
    return 16 * (quotient_groups(filter) + 1) + group * QUOTIENT_GROUP + keys * (filter.bits + 1U);
}

/* A search reads where its group starts, and then the group. */
SPECIALISED void quotient_filter_prefetch_start(const void *words, struct quotient_filter filter,
                                                uint32_t hash)
{
    size_t group = (quotient_place(filter, hash) >> 32) / QUOTIENT_GROUP;
    prefetch_line((const uint16_t *)words + group, true);
}

SPECIALISED void quotient_filter_prefetch_group(const void *words, struct quotient_filter filter,
                                                uint32_t hash)
{
    size_t group = (quotient_place(filter, hash) >> 32) / QUOTIENT_GROUP;
    const uint16_t *start = (const uint16_t *)words + group;
    prefetch_line((const char *)words + quotient_group_at(filter, group, start[0]) / 8, true);
    prefetch_line((const char *)words + quotient_group_at(filter, group + 1, start[1]) / 8, true);
}

#endif
