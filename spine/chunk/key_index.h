/* What stays in memory of the keys of a chunk in a file, so that a search reads nothing for a key
 * that the chunk lacks, and one page for a key that it has. That is a filter; the last key, if it
 * is too long for a fence; and a copy of the image's root, if it is paged. It is the same bytes in
 * memory and in a file's footer. */
#ifndef KEEL_SPINE_CHUNK_KEY_INDEX_H
#define KEEL_SPINE_CHUNK_KEY_INDEX_H

#include "spine/chunk/leaf_directory.h"
#include "spine/chunk/quotient_filter.h"

struct key_index {
    struct quotient_filter filter;
    uint16_t last_key_bytes; /* Or 0 if that key is not kept. It follows the filter's words. */
    uint16_t root_bytes;     /* Or 0. The root comes last. */
    uint64_t words[];
};

/* The image that an index is for. */
struct indexed_image {
    const struct shape *shape;
    const struct column *image;
    uint32_t rows;
    uint32_t bytes;
};

/* Makes one in `scratch`, for an image that takes `stored_bytes` in its file. Every run costs an
 * absent key the same chance of a read, so a `minor` one, with a small share of the spine, gets a
 * finer filter. */
keel_status key_index_make(const struct key_index **out, struct scratch *scratch,
                           struct indexed_image of, size_t stored_bytes, bool minor);

/* Whether `size` bytes from a file begin with an index that is safe to use for such an image. */
bool key_index_valid(const struct key_index *index, size_t size, const struct shape *shape,
                     uint32_t rows, uint32_t image_bytes);

/* Whether it leads to every key of the image, and has the right last one and checksums. */
bool key_index_matches(const struct key_index *index, struct indexed_image of);

/* Whether `copy` is that of the root of a valid image. */
bool key_index_copies_root(const struct column *copy, const struct shape *shape,
                           const struct column *image);

/* With the header; a multiple of 8. */
static inline size_t key_index_bytes(const struct key_index *index)
{
    return sizeof *index + quotient_filter_bytes(index->filter) +
           round_up(index->last_key_bytes, sizeof(uint64_t)) + index->root_bytes;
}

static inline keel_datum key_index_last_key(const struct key_index *index)
{
    return datum_bytes((const char *)index->words + quotient_filter_bytes(index->filter),
                       index->last_key_bytes);
}

static inline const struct column *key_index_root(const struct key_index *index)
{
    return (const void *)((const char *)index + key_index_bytes(index) - index->root_bytes);
}

#endif
