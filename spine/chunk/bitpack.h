/* The two bit-level forms of an integer column: packed, and Elias-Fano. */
#ifndef KEEL_SPINE_CHUNK_BITPACK_H
#define KEEL_SPINE_CHUNK_BITPACK_H

#include "spine/chunk/form.h"

#include <string.h>

/* A packed cell is read with one unaligned 8-byte load, so it has at most 56 bits, and the cells
 * are followed by padding. */
enum {
    PACKED_MAX_BITS = 56
};

static inline size_t packed_bytes(unsigned bits, size_t rows)
{
    return round_up(rows * bits / 8 + sizeof(uint64_t), sizeof(uint64_t));
}

static inline uint64_t packed_get(const void *cells, unsigned bits, size_t row)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)cells + row * bits / 8, sizeof word);
    return (word >> (row * bits % 8)) & ((UINT64_C(1) << bits) - 1);
}

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* In each byte, how many bits are set in it and the bytes below. */
static inline uint64_t running_counts(uint64_t word)
{
    word -= (word >> 1) & 0x55 * EACH_BYTE;
    word = (word & 0x33 * EACH_BYTE) + ((word >> 2) & 0x33 * EACH_BYTE);
    return ((word + (word >> 4)) & 0x0f * EACH_BYTE) * EACH_BYTE;
}

/* The first byte of `counts` that is more than `skip`. Only there does the top bit survive. */
static inline unsigned first_byte_past(uint64_t counts, unsigned skip)
{
    return (unsigned)__builtin_ctzll((counts + (0x7f - skip) * EACH_BYTE) & 0x80 * EACH_BYTE) / 8;
}

/* The position of the set bit that follows `skip` others, given the word's running_counts(). The
 * byte that has it is spread out, a bit to a byte, and searched in the same way. */
static inline unsigned select_bit(uint64_t word, uint64_t counts, unsigned skip)
{
    unsigned shift = 8 * first_byte_past(counts, skip);
    uint64_t spread = (word >> shift & 0xff) * EACH_BYTE & UINT64_C(0x8040201008040201);
    uint64_t flags = (spread + 0x7f * EACH_BYTE) >> 7 & EACH_BYTE;
    return shift +
           first_byte_past(flags * EACH_BYTE, skip - (unsigned)(counts << 8 >> shift & 0xff));
}

void packed_read(uint64_t *out, const void *cells, unsigned bits, uint32_t first, uint32_t count,
                 uint64_t base);
/* Keeps the low `bits` of each offset. */
void packed_write(void *cells, unsigned bits, const uint64_t *values, uint32_t count,
                  uint64_t base);

/* The descriptor for `count` ascending values from `least` to `greatest`, but for its `at`. */
struct column elias_fano_column(uint64_t least, uint64_t greatest, uint32_t count);
size_t elias_fano_bytes(const struct column *column, uint32_t rows);
void elias_fano_write(void *cells, const struct column *column, const uint64_t *values,
                      uint32_t count);
uint64_t elias_fano_get(const struct column *image, const struct column *column, uint32_t row);
void elias_fano_read(uint64_t *out, const struct column *image, const struct column *column,
                     uint32_t first, uint32_t count);
bool elias_fano_valid(const struct column *image, const struct column *column, uint32_t rows);

#endif
