/* One field of a chunk's rows, in the form that suits it.
 *
 * Offsets count from the start of the image. Integers are little-endian. A form may refer to other
 * columns, whose descriptors then lie at `at`. */
#ifndef KEEL_SPINE_BATCH_COLUMN_H
#define KEEL_SPINE_BATCH_COLUMN_H

#include "spine/batch/shape.h"
#include "spine/merge/lookahead.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "images are little-endian");

enum form {
    /* Integers. Each is `base` plus an offset, wrapping. */
    FORM_CONSTANT,   /* No offset. */
    FORM_NARROW,     /* Offsets of `width` bytes: 1, 2, 4 or 8. */
    FORM_PACKED,     /* Offsets of `width` bits, at most 56. */
    FORM_ELIAS_FANO, /* Ascending offsets; see compact.c. */
    /* Bytes. */
    FORM_STRIDED, /* Cells of `base` bytes: back to back if `width` is 1, a single one if 0. */
    FORM_SPANS,   /* A column of rows + 1 offsets into the bytes at `base`. */
    /* Either. */
    FORM_CODED, /* A column of codes, and a column of the `count` cells that they stand for. */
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

SPECIALISED uint64_t narrow_load(const void *cells, size_t row, unsigned width)
{
    switch (width) {
    case 1:
        return ((const uint8_t *)cells)[row];
    case 2:
        return ((const uint16_t *)cells)[row];
    case 4:
        return ((const uint32_t *)cells)[row];
    default:
        return ((const uint64_t *)cells)[row];
    }
}

/* The first of `count` cells, at least one, whose offset is `target` or more. Branch-free. */
SPECIALISED uint32_t narrow_search(const void *cells, uint32_t first, uint32_t count,
                                   uint64_t target, unsigned width)
{
    for (uint32_t half = count / 2; half > 0; count -= half, half = count / 2)
        first += half & (0U - (narrow_load(cells, first + half - 1, width) < target));
    return first + (narrow_load(cells, first, width) < target);
}

keel_datum column_decode_cell(const struct column *image, const struct column *column,
                              uint32_t row);

static inline keel_datum column_cell(const struct column *image, const struct column *column,
                                     uint32_t row)
{
    if (column->form == FORM_NARROW)
        return datum_int(column->base +
                         narrow_load(image_at(image, column->at), row, column->width));
    if (column->form == FORM_CONSTANT)
        return datum_int(column->base);
    return column_decode_cell(image, column, row);
}

/* Decode `count` cells, from row `first`. */
void column_read_ints(uint64_t *out, const struct kernels *kernels, const struct column *image,
                      const struct column *column, uint32_t first, uint32_t count);
void column_read_bytes(keel_datum *out, const struct kernels *kernels, const struct column *image,
                       const struct column *column, uint32_t first, uint32_t count);

/* The first row in [first, end) whose cell is at least `target`, or greater if `after`; else `end`.
 * The cells there are in order. */
uint32_t column_search(const struct column *image, const struct column *column, bool bytes,
                       uint32_t first, uint32_t end, keel_datum target, bool after);

/* Where some cells lie, for prefetching; empty if that takes a search. */
struct byte_range column_extent(const struct column *image, const struct column *column,
                                uint32_t first, uint32_t count);

/* Whether every one of `rows` cells can be decoded without leaving an image of `size` bytes. */
bool column_valid(const struct column *image, size_t size, const struct column *column, bool bytes,
                  uint32_t rows);

#endif
