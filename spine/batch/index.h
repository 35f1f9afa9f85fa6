/* A chunk's part of its run's fractional index: sampled keys, and a filter.
 *
 * It lies in the chunk's image, after the column descriptors. So it is leased, moved by reference,
 * spilled and checksummed with the rows it leads to, and a merge has no index to build at its end.
 * The hashes and the filter's bits are part of the file format. */
#ifndef KEEL_SPINE_BATCH_INDEX_H
#define KEEL_SPINE_BATCH_INDEX_H

#include "spine/batch/column.h"
#include "spine/batch/rows.h"

/* A chunk with fewer rows has no index. */
enum {
    INDEX_MIN_ROWS = 33,
    INDEX_MAX_SAMPLES = 256
};

struct index {
    uint64_t base; /* The head of the first key. */
    uint32_t skip; /* Leading bytes that all keys share; a byte key's head follows them. */
    uint32_t filter_at;
    uint32_t filter_words; /* May be 0. */
    uint8_t shift;
    uint8_t stride_log;
    uint16_t samples;
    uint16_t tags[]; /* (head - base) >> shift, of every (1 << stride_log)th key. */
};

struct row_range {
    uint32_t first;
    uint32_t end;
};

static inline const struct index *index_of(const struct shape *shape, const struct column *image,
                                           uint32_t rows)
{
    return rows >= INDEX_MIN_ROWS ? (const void *)&image[shape->fields] : NULL;
}

static inline uint64_t hash_int(uint64_t key)
{
    __extension__ typedef unsigned __int128 wide;
    wide product = (wide)(key ^ UINT64_C(0x2d358dccaa6c78a5)) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(keel_datum key);

static inline uint64_t hash_cell(const struct shape *shape, unsigned field, keel_datum cell)
{
    return shape_is_bytes(shape, field) ? hash_bytes(cell) : hash_int(cell.u64);
}

/* A key sets three bits of one word, so a probe costs one cache miss. */
static inline size_t filter_word(uint64_t hash, uint32_t words)
{
    return (size_t)(((hash >> 32) * words) >> 32);
}

static inline uint64_t filter_bits(uint64_t hash)
{
    return UINT64_C(1) << (hash % 64) | UINT64_C(1) << ((hash >> 6) % 64) |
           UINT64_C(1) << ((hash >> 12) % 64);
}

static inline bool filter_admits(const uint64_t *word, uint64_t hash)
{
    return (*word & filter_bits(hash)) == filter_bits(hash);
}

/* The words of a filter for `keys` distinct keys. */
uint32_t index_filter_words(const struct shape *shape, size_t keys);

/* The bytes that follow the descriptors of `rows` rows; the filter comes last in the image. */
size_t index_head_bytes(uint32_t rows);

/* Indexes `count` keys from row `first`. */
void index_write(struct column *image, size_t filter_at, uint32_t filter_words,
                 const struct rows *rows, size_t first, uint32_t count);

/* The rows that could hold `key`; earlier ones are less, and later ones greater. A byte key that
 * does not share the chunk's first `skip` bytes is absent, and gets an arbitrary range. */
struct row_range index_range(const struct shape *shape, const struct column *image, uint32_t rows,
                             keel_datum key);

bool index_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows);

#endif
