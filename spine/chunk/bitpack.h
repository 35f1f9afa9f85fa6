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
/* Fetches what a read of `row` needs, if its bit is near `position`. */
void elias_fano_prefetch(const struct column *image, const struct column *column, uint32_t row,
                         size_t position);
bool elias_fano_valid(const struct column *image, const struct column *column, uint32_t rows);

#endif
