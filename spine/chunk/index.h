/* A chunk's part of its run's fractional index: sampled keys, and a filter or a hash table.
 *
 * It lies in the chunk's image, after the column descriptors. So it is leased, moved by reference,
 * spilled and checksummed with the rows it leads to, and a merge has no index to build at its end.
 * The hashes and the filter's bits are part of the file format. */
#ifndef KEEL_SPINE_CHUNK_INDEX_H
#define KEEL_SPINE_CHUNK_INDEX_H

#include "spine/chunk/column.h"
#include "spine/chunk/key_list.h"
#include "spine/chunk/keyed_bucket.h"

/* A chunk with fewer rows has no index. In a paged one, each leaf has its own. */
enum {
    INDEX_MIN_ROWS = 33,
    INDEX_MAX_SAMPLES = 256,
    INDEX_NEAR_SAMPLES = 16,
    INDEX_MIN_STRIDE_LOG = 4,
};

struct index {
    uint64_t base; /* The head of the first key. */
    uint32_t skip; /* Leading bytes that all keys share; a byte key's head follows them. */
    uint32_t filter_at;
    uint16_t filter_words; /* At most one of these two is not 0. */
    uint16_t buckets : 15;
    uint16_t keyed : 1; /* They are keyed buckets. */
    uint8_t shift;
    uint8_t stride_log;
    uint16_t samples;
    uint16_t tags[]; /* (head - base) >> shift, of every (1 << stride_log)th stored key. */
};

static inline const struct index *index_of(const struct shape *shape, const struct column *image,
                                           uint32_t rows)
{
    return rows >= INDEX_MIN_ROWS && !image_is_paged(image) ? (const void *)&image[shape->fields]
                                                            : NULL;
}

static inline unsigned index_stride_log(uint32_t keys)
{
    return (unsigned)max_size(INDEX_MIN_STRIDE_LOG, bit_width((keys - 1) / INDEX_MAX_SAMPLES));
}

static inline uint32_t index_samples(uint32_t keys)
{
    return ((keys - 1) >> index_stride_log(keys)) + 1;
}

static inline uint64_t hash_int(uint64_t key)
{
    __extension__ typedef unsigned __int128 wide;
    wide product = (wide)(key ^ UINT64_C(0x2d358dccaa6c78a5)) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(keel_datum key);

SPECIALISED uint64_t fold_word(uint64_t folded, keel_datum key, size_t at)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)key.data + at, sizeof word);
    folded = (folded ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return folded << 32 | folded >> 32;
}

SPECIALISED uint64_t fold_words(keel_datum key, size_t words)
{
    uint64_t folded = fold_word(key.size, key, key.size - 8);
    for (size_t word = 0; word + 1 < words; word++)
        folded = fold_word(folded, key, 8 * word);
    return folded;
}

/* The integer that stands for a byte key in a filter. It is hashed again there, so a short key
 * needs less mixing than XXH3 gives, which would be a quarter of the cost of merging it. */
static inline uint64_t filter_fold(keel_datum key)
{
    return key.size >= 8 && key.size <= 32 ? fold_words(key, (key.size + 7) / 8) : hash_bytes(key);
}

static inline uint32_t filter_hash(bool bytes, keel_datum key)
{
    return filter_hash_int(bytes ? filter_fold(key) : key.u64);
}

/* The bytes of a filter for `keys` distinct keys; a multiple of 8. */
size_t index_filter_bytes(const struct shape *shape, size_t keys);

/* Adds an image's keys to a filter that lies elsewhere. */
void filter_add_image(uint32_t *filter, uint32_t words, const struct shape *shape,
                      const struct column *image, uint32_t rows);

/* What a chunk's index will be. Its filter or table comes last in the image. */
struct index_plan {
    struct key_list keys; /* As they are stored. */
    uint32_t rows;
    bool repeats; /* Some key may be stored more than once. */
    uint32_t filter_at;
    uint16_t filter_words;
    uint16_t buckets;
    bool keyed;
};

static inline size_t bucket_bytes(bool keyed)
{
    return keyed ? sizeof(struct keyed_bucket) : sizeof(struct bucket);
}

/* The bytes that follow the descriptors, for `rows` rows with `keys` stored keys. */
static inline size_t index_head_bytes(uint32_t rows, uint32_t keys)
{
    if (rows < INDEX_MIN_ROWS)
        return 0;
    return round_up(sizeof(struct index) + index_samples(keys) * sizeof(uint16_t),
                    sizeof(uint64_t));
}

void index_write(struct column *image, const struct shape *shape, const struct index_plan *plan,
                 struct lookahead *ahead);

/* Of `keys` stored keys, those that could equal `key`; earlier ones are less, and later ones
 * greater. `index` may be NULL. A byte key that does not share the chunk's first `skip` bytes is
 * absent, and gets an arbitrary range. */
struct row_range index_range(const struct shape *shape, const struct index *index, uint32_t keys,
                             keel_datum key);

/* The same, but it looks first among the INDEX_NEAR_SAMPLES samples from `near` on. */
struct row_range index_range_near(const struct index *index, uint32_t keys, uint64_t key,
                                  uint32_t near);

/* The key column must have been found valid. */
bool index_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows);

#endif
