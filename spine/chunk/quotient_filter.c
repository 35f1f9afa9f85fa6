#include "spine/chunk/quotient_filter.h"

#include "spine/chunk/bitpack.h"
#include "spine/kernels/filter.h"

/* This filter uses nearly all of a hash, so it mixes it once more. Keys at even steps would
 * otherwise get through up to twice as often. */
static uint64_t place_of(struct quotient_filter filter, uint32_t hash)
{
    return (uint64_t)((hash ^ hash >> MIX_SHIFT) * MIX_HIGH) * filter.keys;
}

static uint32_t quotient_of(struct quotient_filter filter, uint32_t hash)
{
    return (uint32_t)(place_of(filter, hash) >> 32);
}

static uint32_t remainder_of(struct quotient_filter filter, uint32_t hash)
{
    return (uint32_t)place_of(filter, hash) >> (32 - filter.bits);
}

/* It has `keys + 1` rows, which rise from 0 to `keys`. */
static struct column starts_column(struct quotient_filter filter)
{
    return (struct column){.form = FORM_ELIAS_FANO, .count = (uint16_t)(2 * filter.keys / 64 + 1)};
}

static size_t remainders_at(struct quotient_filter filter)
{
    struct column starts = starts_column(filter);
    return elias_fano_bytes(&starts, filter.keys + 1U);
}

size_t quotient_filter_bytes(struct quotient_filter filter)
{
    return remainders_at(filter) + packed_bytes(filter.bits, filter.keys);
}

/* A counting sort. Each quotient's count becomes its end, and then, as it is filled, its start. */
keel_status quotient_filter_write(void *words, struct quotient_filter filter,
                                  const uint32_t *hashes, struct scratch *scratch)
{
    size_t keys = filter.keys;
    uint64_t *starts = scratch_take(scratch, (2 * keys + 1) * sizeof *starts);
    if (!starts)
        return KEEL_E_MEMORY;
    uint64_t *remainders = starts + keys + 1;
    memset(starts, 0, (keys + 1) * sizeof *starts);
    for (size_t key = 0; key < keys; key++)
        starts[quotient_of(filter, hashes[key])]++;
    for (size_t quotient = 1; quotient <= keys; quotient++)
        starts[quotient] += starts[quotient - 1];
    for (size_t key = 0; key < keys; key++)
        remainders[--starts[quotient_of(filter, hashes[key])]] = remainder_of(filter, hashes[key]);
    struct column column = starts_column(filter);
    elias_fano_write(words, &column, starts, filter.keys + 1U);
    packed_write((char *)words + remainders_at(filter), filter.bits, remainders, filter.keys, 0);
    return KEEL_OK;
}

/* About as many keys come before a quotient as quotients do. */
void quotient_filter_prefetch(const void *words, struct quotient_filter filter, uint32_t hash)
{
    size_t quotient = quotient_of(filter, hash);
    struct column starts = starts_column(filter);
    elias_fano_prefetch(words, &starts, (uint32_t)quotient, 2 * quotient);
    uintptr_t remainder = (uintptr_t)words + remainders_at(filter) + quotient * filter.bits / 8;
    prefetch_line((const void *)(remainder - CACHE_LINE / 2), true);
    prefetch_line((const void *)(remainder + CACHE_LINE / 2), true);
}

bool quotient_filter_admits(const void *words, struct quotient_filter filter, uint32_t hash)
{
    struct column starts = starts_column(filter);
    uint64_t range[2];
    elias_fano_read(range, words, &starts, quotient_of(filter, hash), 2);
    const void *remainders = (const char *)words + remainders_at(filter);
    bool found = false;
    for (uint64_t at = range[0]; at < range[1]; at++)
        found |= packed_get(remainders, filter.bits, at) == remainder_of(filter, hash);
    return found;
}

bool quotient_filter_valid(const void *words, struct quotient_filter filter)
{
    struct column starts = starts_column(filter);
    return elias_fano_valid(words, &starts, filter.keys + 1U) &&
           elias_fano_get(words, &starts, filter.keys) == filter.keys;
}
