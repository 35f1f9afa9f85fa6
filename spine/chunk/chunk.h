/* A chunk: sorted, consolidated updates in columns.
 *
 * Its *image* is the same bytes in memory and in a file: a `struct column` for each field, then an
 * index if it has enough rows (index.h), then the cells; or it is paged (leaf_directory.h). The
 * struct here adds a summary, so that planning and checking need not touch the image. */
#ifndef KEEL_SPINE_CHUNK_CHUNK_H
#define KEEL_SPINE_CHUNK_CHUNK_H

#include "spine/chunk/column.h"
#include "spine/chunk/file.h"
#include "spine/chunk/key_index.h"
#include "spine/chunk/loans.h"
#include "spine/data/diff.h"

enum {
    CHUNK_MAX_ROWS = 16384,
    FENCE_WORDS = 4
};

struct chunk_summary {
    uint32_t rows;        /* At least one. */
    uint32_t image_bytes; /* A multiple of 8. */
    uint32_t repeats;     /* Rows with the same key and value as the next row of the run. */
    uint32_t retractions; /* Rows whose first built-in lane is negative, or delete markers. */
    /* The last key: an integer in word 0, or its first bytes as heads. */
    uint64_t fence[FENCE_WORDS];
    keel_time least; /* Of each time coordinate. */
    keel_time greatest;
    struct sum sum;
};

struct chunk {
    struct block block;
    /* In memory, this points at `tail`. In a file, it is NULL until the whole image has been
     * checked, and for ever if that is compressed. For a paged one it is then chunk_root(). */
    _Atomic(const struct column *) image;
    struct file *file;
    struct chunk_summary summary;
    /* These are for a chunk in a file. They also start an image in a frame on a cache line. */
    _Atomic uint32_t borrowed_parts; /* See paging.h. */
    uint16_t has_index;
    uint16_t root_at; /* Where in `tail` the root of a paged image is copied, or 0. */
    /* The image; or a `struct file_tail`, its key index, and its leaves' addresses. */
    uint64_t tail[];
};

struct file_tail {
    struct extent extent;
    _Atomic uint64_t ticket; /* Of its decoded image in the file's cache, or 0. Only a hint. */
};

/* The most that an image takes, unless it holds a single row. */
#define CHUNK_IMAGE_BYTES (FRAME_BYTES - sizeof(struct chunk))

/* The size that the policy goes by, which merging does not change: eight bytes for each cell, and
 * where some cells are bytes, the image as well. */
static inline uint64_t chunk_raw_bytes(const struct shape *shape,
                                       const struct chunk_summary *summary)
{
    return summary->rows * shape_row_bytes(shape) +
           (shape->bytes_fields != 0 ? summary->image_bytes : 0);
}

/* The same for some of its rows, if they are of average size. */
static inline uint64_t chunk_share(const struct shape *shape, const struct chunk_summary *summary,
                                   uint32_t rows)
{
    return rows != 0 ? chunk_raw_bytes(shape, summary) * rows / summary->rows : 0;
}

/* Each returns NULL with a message if memory is short. chunk_new() leaves the image to the caller;
 * chunk_in_file() takes its own reference to `file`, and copies `index`, which may be NULL. */
struct chunk *chunk_new(struct payer payer, const struct chunk_summary *summary);
struct chunk *chunk_in_file(struct payer payer, const struct chunk_summary *summary,
                            struct file *file, struct extent extent, const struct key_index *index);

static inline struct stored_image stored_as_it_is(const struct column *image, size_t size)
{
    return (struct stored_image){image, size, .is_paged = image_is_paged(image)};
}

/* An image that is compressed stays as it is, and any other is compressed as `shape` says. Borrows
 * from the chunk and `scratch`. */
keel_status chunk_store(struct stored_image *stored, const struct shape *shape, struct chunk *chunk,
                        struct scratch *scratch);

/* Copies a chunk to `file`, or to memory if that is NULL. `shape` is read only if either is in a
 * file. A copy in a file has a key index. */
keel_status chunk_copy(struct chunk **copy, struct payer payer, const struct shape *shape,
                       struct chunk *chunk, struct file *file);

/* Lends the key index for a chunk's image at `extent`: its own, or else a new one in `scratch`. */
keel_status chunk_index_for(const struct key_index **index, struct scratch *scratch,
                            const struct shape *shape, struct chunk *chunk, struct extent extent,
                            bool minor);

/* A chunk for the same bytes of the same file, with a key index. */
keel_status chunk_add_index(struct chunk **copy, struct payer payer, const struct shape *shape,
                            struct chunk *chunk);

/* Points a chunk at the image that follows it. */
static inline void chunk_init(struct chunk *chunk)
{
    atomic_init(&chunk->image, (const struct column *)chunk->tail);
    chunk->file = NULL;
}

/* These two are for a chunk in a file. */
static inline struct file_tail *chunk_file_tail(const struct chunk *chunk)
{
    return (struct file_tail *)chunk->tail;
}

static inline struct extent chunk_extent(const struct chunk *chunk)
{
    return chunk_file_tail(chunk)->extent;
}

static inline bool chunk_is_compressed(const struct chunk *chunk)
{
    return chunk->file && chunk_extent(chunk).compression.codec != 0;
}

/* What its image takes in a file, or else in memory. */
static inline uint64_t chunk_stored_bytes(const struct chunk *chunk)
{
    return chunk->file ? stored_bytes(chunk_extent(chunk).compression, chunk->summary.image_bytes)
                       : chunk->summary.image_bytes;
}

/* NULL for a chunk in memory, and for one from a file that has no indexes. */
static inline const struct key_index *chunk_key_index(const struct chunk *chunk)
{
    return chunk->file && chunk->has_index ? (const void *)(chunk_file_tail(chunk) + 1) : NULL;
}

/* The copy of its root, for a chunk in a file whose leaves can be read one by one; or else NULL. */
static inline const struct column *chunk_root(const struct chunk *chunk)
{
    return chunk->file && chunk->root_at != 0
               ? (const void *)((const char *)chunk->tail + chunk->root_at)
               : NULL;
}

/* Where some of those leaves lie. */
static inline struct extent chunk_leaves_extent(size_t *bytes, const struct chunk *chunk,
                                                struct row_range range)
{
    const struct leaf_directory *leaves = leaves_of(chunk_root(chunk));
    size_t offset = leaves->offsets[range.first];
    *bytes = leaf_end(leaves, range.end - 1, chunk->summary.image_bytes) - offset;
    return (struct extent){chunk_extent(chunk).offset + offset,
                           .checksum = leaves->checksums[range.first]};
}

void chunk_release(struct chunk *chunk);

/* The same, but returns whether the caller is to free the block. */
bool chunk_drop(struct chunk *chunk);

static inline struct chunk *chunk_retain(struct chunk *chunk)
{
    block_retain(&chunk->block);
    return chunk;
}

keel_status chunk_load(const struct column **image, struct loans *loans, const struct shape *shape,
                       struct chunk *chunk);

/* What chunk_open() would lend, or NULL if that is compressed, or has yet to be checked whole. */
static inline const struct column *chunk_peek(const struct chunk *chunk)
{
    /* Acquire: pairs with the release in chunk.c, and so follows its mapping and checks. */
    return atomic_load_explicit(&chunk->image, memory_order_acquire);
}

/* Whether some of a chunk in a file has been used. */
static inline bool chunk_was_read(const struct chunk *chunk)
{
    const struct column *root = chunk_root(chunk);
    for (uint32_t leaf = 0; root && leaf < leaves_of(root)->count; leaf++)
        if (leaf_image(root, leaf))
            return true;
    return chunk_peek(chunk) || RELAXED_LOAD(&chunk_file_tail(chunk)->ticket) != 0;
}

/* Lends the image, for as long as the chunk lasts and `loans` keeps it. The first use of one in a
 * file, and each decoding, checks its checksum, and that every offset in it stays inside it. For a
 * paged one there, it lends the copy of its root, through which columns can be read but no bytes.
 */
static inline keel_status chunk_open(const struct column **image, struct loans *loans,
                                     const struct shape *shape, struct chunk *chunk)
{
    *image = chunk_peek(chunk);
    return *image ? KEEL_OK : chunk_load(image, loans, shape, chunk);
}

keel_status chunk_load_rows(const struct column **image, struct loans *loans,
                            const struct shape *shape, struct chunk *chunk, struct row_range rows);
keel_status chunk_load_key(const struct column **image, struct loans *loans,
                           const struct shape *shape, struct chunk *chunk, keel_datum key);

/* The same for a caller that will read only some rows, or only the leaves_for_key(). Of a paged
 * image, no others are then read or checked. */
static inline keel_status chunk_open_rows(const struct column **image, struct loans *loans,
                                          const struct shape *shape, struct chunk *chunk,
                                          struct row_range rows)
{
    *image = chunk_peek(chunk);
    return *image ? KEEL_OK : chunk_load_rows(image, loans, shape, chunk, rows);
}

static inline keel_status chunk_open_key(const struct column **image, struct loans *loans,
                                         const struct shape *shape, struct chunk *chunk,
                                         keel_datum key)
{
    *image = chunk_peek(chunk);
    return *image ? KEEL_OK : chunk_load_key(image, loans, shape, chunk, key);
}

/* Lends the whole image, for bytes that are about to be written elsewhere: the checksum of an image
 * in a file is checked again, or damage since its first use would go out under a fresh one. */
keel_status chunk_open_verified(const struct column **image, struct loans *loans,
                                const struct shape *shape, struct chunk *chunk);

static inline keel_datum image_cell(const struct column *image, unsigned field, uint32_t row)
{
    return column_cell(image, &image[field], row);
}

static inline struct pair image_pair(const struct column *image, uint32_t row)
{
    return (struct pair){image_cell(image, FIELD_KEY, row), image_cell(image, FIELD_VAL, row)};
}

static inline keel_time image_time(const struct shape *shape, const struct column *image,
                                   uint32_t row)
{
    keel_time time = {{0}};
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++)
        time.at[field - FIELD_TIME] = image_cell(image, field, row).u64;
    return time;
}

/* Writes the fence of a key. */
void fence_of(uint64_t fence[FENCE_WORDS], const struct shape *shape, keel_datum key);

static inline int fence_compare(const uint64_t a[FENCE_WORDS], const uint64_t b[FENCE_WORDS])
{
    size_t word = 0;
    while (word + 1 < FENCE_WORDS && a[word] == b[word])
        word++;
    return compare_u64(a[word], b[word]);
}

/* The eight bytes of a fence that follow the first `skip`. */
static inline uint64_t fence_head(const uint64_t fence[FENCE_WORDS], uint32_t skip)
{
    unsigned shift = skip % 8 * 8;
    return shift ? fence[skip / 8] << shift | fence[skip / 8 + 1] >> (64 - shift) : fence[skip / 8];
}

#endif
