/* A *paged* image keeps the fields of each row together, so that a search reads one page of a file.
 *
 * Its rows lie in *leaves*, each an ordinary image that fills a page where it can. Its *root* comes
 * first: a descriptor for each field, which is constant or FORM_PAGED, and this directory. A chunk
 * in a file keeps a copy of the root in memory, and reads its leaves through that. */
#ifndef KEEL_SPINE_CHUNK_LEAF_DIRECTORY_H
#define KEEL_SPINE_CHUNK_LEAF_DIRECTORY_H

#include "spine/chunk/form.h"
#include "spine/data/shape.h"

enum {
    LEAF_BYTES = 4096,
    MAX_LEAVES = 16,
};

struct leaf_directory {
    uint32_t skip; /* Leading bytes that all keys share; a byte key's head follows them. */
    uint16_t count;
    uint16_t ties; /* A bit for each leaf whose last head is also the first of the next. */
    uint16_t ends[MAX_LEAVES];    /* The row after each leaf; UINT16_MAX for those past `count`. */
    uint16_t offsets[MAX_LEAVES]; /* In the image. A leaf ends where the next one starts. */
    uint64_t heads[MAX_LEAVES];   /* Of each one's last key. */
    uint64_t checksums[MAX_LEAVES];
};

_Static_assert(sizeof(struct leaf_directory) == 328, "the format is fixed");

/* In a copy of the root, one of these for each leaf follows the directory. It is NULL until that
 * leaf has been checked. */
typedef _Atomic(const struct column *) leaf_address;

static inline bool image_is_paged(const struct column *image)
{
    return image->form == FORM_PAGED;
}

static inline size_t paged_root_bytes(const struct shape *shape)
{
    return shape->fields * sizeof(struct column) + sizeof(struct leaf_directory);
}

static inline const struct leaf_directory *leaves_of(const struct column *image)
{
    return image_at(image, image->at);
}

static inline leaf_address *leaf_addresses(const struct column *copy)
{
    return (leaf_address *)(uintptr_t)(leaves_of(copy) + 1);
}

/* For a copy of the root, NULL if the leaf has not been checked. */
static inline const struct column *leaf_image(const struct column *image, uint32_t leaf)
{
    /* Acquire: pairs with the releases in chunk.c, and so follows the leaf's mapping and checks. */
    return image->width != 0
               ? atomic_load_explicit(&leaf_addresses(image)[leaf], memory_order_acquire)
               : image_at(image, leaves_of(image)->offsets[leaf]);
}

/* What a search reads of a copy of the root. */
static inline void leaves_prefetch(const struct column *copy, const struct shape *shape)
{
    const struct leaf_directory *leaves = (const void *)&copy[shape->fields];
    prefetch_lines(copy, (size_t)((const char *)leaves->checksums - (const char *)copy), true);
    prefetch_lines(leaves + 1, MAX_LEAVES * sizeof(leaf_address), true);
}

static inline uint32_t leaf_of_row(const struct leaf_directory *leaves, uint32_t row)
{
    uint16_t leaf = 0;
    for (size_t i = 0; i < MAX_LEAVES; i++)
        leaf = (uint16_t)(leaf + (leaves->ends[i] <= (uint16_t)row));
    return leaf;
}

static inline struct row_range leaf_rows(const struct leaf_directory *leaves, uint32_t leaf)
{
    return (struct row_range){leaf != 0 ? leaves->ends[leaf - 1] : 0U, leaves->ends[leaf]};
}

/* Where a leaf ends, with the zeros that follow it. */
static inline size_t leaf_end(const struct leaf_directory *leaves, uint32_t leaf,
                              size_t image_bytes)
{
    return leaf + 1 < leaves->count ? leaves->offsets[leaf + 1] : image_bytes;
}

static inline uint64_t leaf_head(const struct leaf_directory *leaves, const struct shape *shape,
                                 keel_datum key)
{
    return shape_is_bytes(shape, FIELD_KEY) ? bytes_head(key, leaves->skip) : key.u64;
}

/* The leaves that could have `key`: at least one, and seldom more. Earlier ones have lesser keys
 * and later ones greater, unless it is a byte key that does not share the first `skip` bytes. */
static inline struct row_range leaves_for_key(const struct leaf_directory *leaves,
                                              const struct shape *shape, keel_datum key)
{
    uint64_t head = leaf_head(leaves, shape, key);
    uint32_t first = 0;
    for (uint32_t leaf = 0; leaf + 1 < leaves->count; leaf++)
        first += leaves->heads[leaf] < head;
    uint32_t last = first;
    while (last + 1 < leaves->count && leaves->heads[last] == head && (leaves->ties >> last & 1))
        last++;
    return (struct row_range){first, last + 1};
}

#endif
