/* What stays in memory of the keys of a chunk in a file, so that a search for a key which the chunk
 * lacks reads nothing: a split-block Bloom filter, and the last key if that is too long for a
 * fence. It is the same bytes in memory and in a file's footer. */
#ifndef KEEL_SPINE_CHUNK_KEY_FILTER_H
#define KEEL_SPINE_CHUNK_KEY_FILTER_H

#include "spine/chunk/column.h"
#include "spine/kernels/filter.h"

struct key_filter {
    uint32_t blocks;         /* At least one. */
    uint32_t last_key_bytes; /* Or 0 if that key is not kept. It follows the blocks. */
    uint32_t words[];
};

/* Sets the header of the filter that an image of `image_bytes` gets. Every run costs an absent key
 * the same chance of a read, so a `minor` one, with a small share of the spine, gets more bits. */
void key_filter_plan(struct key_filter *filter, const struct shape *shape,
                     const struct column *image, uint32_t rows, uint32_t image_bytes, bool minor);

/* Fills in a filter whose header has been planned. */
void key_filter_fill(struct key_filter *filter, const struct shape *shape,
                     const struct column *image, uint32_t rows);

/* Whether a header from a file could be that of a chunk with `rows`. */
bool key_filter_valid(const struct key_filter *filter, const struct shape *shape, uint32_t rows);

/* Whether it lets every key of the image through, and has the right last one. */
bool key_filter_matches(const struct key_filter *filter, const struct shape *shape,
                        const struct column *image, uint32_t rows);

/* With the header; a multiple of 8. */
static inline size_t key_filter_bytes(const struct key_filter *filter)
{
    return sizeof *filter + (size_t)filter->blocks * SPLIT_BLOCK_WORDS * sizeof(uint32_t) +
           round_up(filter->last_key_bytes, sizeof(uint64_t));
}

/* For split_block_admits(), with a key's filter_hash(). */
static inline const uint32_t *key_filter_block(const struct key_filter *filter, uint32_t hash)
{
    return filter->words + split_block_at(hash, filter->blocks);
}

static inline keel_datum key_filter_last_key(const struct key_filter *filter)
{
    return datum_bytes(filter->words + (size_t)filter->blocks * SPLIT_BLOCK_WORDS,
                       filter->last_key_bytes);
}

#endif
