/* The forms that a column may take in a chunk's image, and the descriptor that says which.
 *
 * Offsets count from the start of the image. Integers are little-endian. A form may refer to other
 * columns, whose descriptors then lie at `at`. */
#ifndef KEEL_SPINE_CHUNK_FORM_H
#define KEEL_SPINE_CHUNK_FORM_H

#include "alloc/util.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "images are little-endian");

enum form {
    /* Integers. Each is `base` plus an offset, wrapping. */
    FORM_CONSTANT,   /* No offset. */
    FORM_NARROW,     /* Offsets of `width` bytes: 1, 2, 4 or 8. */
    FORM_PACKED,     /* Offsets of `width` bits, at most 56. */
    FORM_ELIAS_FANO, /* Ascending offsets; see bitpack.c. */
    /* Bytes. */
    FORM_STRIDED, /* Cells of `base` bytes: back to back if `width` is 1, a single one if 0. */
    FORM_OFFSETS, /* A column of rows + 1 offsets into the bytes at `base`. */
    /* Either. */
    FORM_CODED, /* A column of codes, and a column of the `count` cells that they stand for. */
    /* Keys alone: a column of the `count` distinct ones, and then count + 1 16-bit rows, at which
     * each starts and the last ends. */
    FORM_GROUPED,
    /* Field `count` of each leaf of a paged image; see leaf_directory.h. */
    FORM_PAGED,
};

/* Rows, or where a comment says so, stored keys, leaves or chunks. */
struct row_range {
    uint32_t first;
    uint32_t end;
};

struct column {
    uint64_t base;
    uint32_t at;
    uint8_t form;
    uint8_t width;
    uint16_t count;
};

static inline const void *image_at(const struct column *image, size_t offset)
{
    return (const char *)image + offset;
}

/* Whether an image of `size` bytes has an aligned section of `bytes` at `at`. */
static inline bool image_holds(size_t size, uint64_t at, uint64_t bytes)
{
    return at % sizeof(uint64_t) == 0 && at <= size && bytes <= size - at;
}

/* Whether the cells are an array of the integers themselves. */
static inline bool column_is_plain(const struct column *column)
{
    return column->form == FORM_NARROW && column->width == sizeof(uint64_t) && column->base == 0;
}

/* A chunk's keys as they are stored: each once if the column is grouped, or else one for each row.
 */
struct stored_keys {
    const struct column *column;
    const uint16_t *starts; /* NULL unless they are grouped. */
    uint32_t count;
};

static inline struct stored_keys grouped_keys(const struct column *image)
{
    const struct column *distinct = image_at(image, image->at);
    assert(distinct);
    return (struct stored_keys){distinct, (const void *)(distinct + 1), image->count};
}

/* The keys are the image's first column. */
static inline struct stored_keys image_keys(const struct column *image, uint32_t rows)
{
    return image->form == FORM_GROUPED ? grouped_keys(image)
                                       : (struct stored_keys){image, NULL, rows};
}

#endif
