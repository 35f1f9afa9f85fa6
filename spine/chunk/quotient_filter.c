#include "spine/chunk/quotient_filter.h"

#include "spine/chunk/bitpack.h"

enum {
    FIELDS_AT_ONCE = 3 /* One quotient in 50 has more keys. */
};

static uint16_t remainder_of(struct quotient_filter filter, uint64_t place)
{
    return (uint16_t)((uint32_t)place >> (32 - filter.bits));
}

size_t quotient_filter_bytes(struct quotient_filter filter)
{
    return packed_bytes(1, quotient_group_at(filter, quotient_groups(filter), filter.keys));
}

/* Writes bits in order, a whole word at a time. */
struct bit_writer {
    char *next;
    uint64_t word;
    unsigned used; /* Under 8 between calls. */
};

SPECIALISED void put_bits(struct bit_writer *writer, uint64_t bits, unsigned count)
{
    writer->word |= bits << writer->used;
    writer->used += count;
    memcpy(writer->next, &writer->word, sizeof writer->word);
    writer->next += writer->used / 8;
    writer->word >>= writer->used / 8 * 8;
    writer->used %= 8;
}

/* `starts` has the first key of each quotient, and then the count of keys. */
static void write_groups(void *words, struct quotient_filter filter, const uint16_t *starts,
                         const uint16_t *remainders)
{
    size_t groups = quotient_groups(filter);
    memset(words, 0, quotient_filter_bytes(filter));
    for (size_t group = 0; group <= groups; group++)
        ((uint16_t *)words)[group] = starts[group * QUOTIENT_GROUP];
    struct bit_writer writer = {.next = (char *)words + quotient_group_at(filter, 0, 0) / 8};
    for (size_t group = 0; group < groups; group++, starts += QUOTIENT_GROUP) {
        for (size_t quotient = 0; quotient < QUOTIENT_GROUP; quotient++) {
            unsigned zeros = (unsigned)(starts[quotient + 1] - starts[quotient]);
            for (; zeros >= PACKED_MAX_BITS; zeros -= PACKED_MAX_BITS)
                put_bits(&writer, 0, PACKED_MAX_BITS);
            put_bits(&writer, UINT64_C(1) << zeros, zeros + 1);
        }
        for (size_t key = starts[0]; key < starts[QUOTIENT_GROUP]; key++)
            put_bits(&writer, remainders[key], filter.bits);
    }
}

/* A counting sort. Each quotient's count becomes its end, and then, as it is filled, its start. */
keel_status quotient_filter_write(void *words, struct quotient_filter filter,
                                  const uint32_t *hashes, struct scratch *scratch)
{
    size_t quotients = quotient_groups(filter) * QUOTIENT_GROUP;
    uint16_t *starts = scratch_take(scratch, (quotients + 1 + filter.keys) * sizeof *starts);
    if (!starts)
        return KEEL_E_MEMORY;
    uint16_t *remainders = starts + quotients + 1;
    memset(starts, 0, (quotients + 1) * sizeof *starts);
    for (size_t key = 0; key < filter.keys; key++)
        starts[quotient_place(filter, hashes[key]) >> 32]++;
    for (size_t quotient = 0, end = 0; quotient <= quotients; quotient++)
        starts[quotient] = (uint16_t)(end += starts[quotient]);
    for (size_t key = 0; key < filter.keys; key++) {
        uint64_t place = quotient_place(filter, hashes[key]);
        remainders[--starts[place >> 32]] = remainder_of(filter, place);
    }
    write_groups(words, filter, starts, remainders);
    return KEEL_OK;
}

/* PACKED_MAX_BITS of them. */
static uint64_t bits_at(const void *words, size_t bit)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)words + bit / 8, sizeof word);
    return word >> bit % 8 & ((UINT64_C(1) << PACKED_MAX_BITS) - 1);
}

/* The bit after `ones` ones from bit `at`, or one at least as far as `end`. */
static size_t skip_ones(const void *words, size_t at, size_t end, unsigned ones)
{
    for (; at < end; at += PACKED_MAX_BITS) {
        uint64_t word = bits_at(words, at) << 1 | 1;
        uint64_t counts = running_counts(word);
        if (ones < counts >> 56)
            return at + select_bit(word, counts, ones);
        ones -= (unsigned)(counts >> 56) - 1;
    }
    return at;
}

/* Whether one of the first `count` fields of `word`, and of its first FIELDS_AT_ONCE, is `value`.
 */
static bool fields_have(uint64_t word, unsigned bits, size_t count, uint64_t value)
{
    uint64_t lows = 1 | UINT64_C(1) << bits | UINT64_C(1) << 2 * bits;
    uint64_t others = word ^ value * lows;
    uint64_t zeros = (others - lows) & ~others & lows << (bits - 1);
    return (zeros & ((UINT64_C(1) << min_size(count, FIELDS_AT_ONCE) * bits) - 1)) != 0;
}

/* A group that makes no sense, or a quotient with very many keys, lets every key through. */
bool quotient_filter_admits(const void *words, struct quotient_filter filter, uint32_t hash)
{
    uint64_t place = quotient_place(filter, hash);
    size_t group = (place >> 32) / QUOTIENT_GROUP;
    unsigned quotient = (place >> 32) % QUOTIENT_GROUP;
    const uint16_t *start = (const uint16_t *)words + group;
    size_t keys = (size_t)(start[1] - start[0]);
    size_t at = quotient_group_at(filter, group, start[0]);
    size_t remainders = at + QUOTIENT_GROUP + keys;
    size_t zeros = skip_ones(words, at, remainders, quotient);
    uint64_t following = zeros < remainders ? bits_at(words, zeros) : 0;
    size_t first = zeros - at - quotient;
    if (following == 0 || first + (size_t)__builtin_ctzll(following) > keys)
        return true;
    size_t end = first + (size_t)__builtin_ctzll(following);
    bool found = false;
    do
        found |= fields_have(bits_at(words, remainders + first * filter.bits), filter.bits,
                             end - first, remainder_of(filter, place));
    while ((first += FIELDS_AT_ONCE) < end);
    return found;
}

bool quotient_filter_valid(const void *words, struct quotient_filter filter)
{
    const uint16_t *starts = words;
    bool valid = starts[0] == 0 && starts[quotient_groups(filter)] == filter.keys;
    for (size_t group = 0; group < quotient_groups(filter); group++)
        valid &= starts[group] <= starts[group + 1];
    return valid;
}
