/* Reading one field of a chunk's rows, whatever its form. */
#ifndef KEEL_SPINE_CHUNK_COLUMN_H
#define KEEL_SPINE_CHUNK_COLUMN_H

#include "spine/chunk/leaf_directory.h"
#include "spine/kernels/narrow.h"

keel_datum column_decode_cell(const struct column *image, const struct column *column,
                              uint32_t row);

/* A cell of a constant or narrow column, with no branch on which, or on the width. */
static inline uint64_t column_simple_cell(const struct column *image, const struct column *column,
                                          uint32_t row)
{
    static const uint64_t masks[] = {0, UINT8_MAX, UINT16_MAX, [4] = UINT32_MAX, [8] = UINT64_MAX};
    size_t at = column->at + (size_t)row * column->width;
    uint64_t word = *(const uint64_t *)image_at(image, at & ~(sizeof word - 1));
    return column->base + (word >> (at * 8 % 64) & masks[column->width]);
}

static inline keel_datum column_cell(const struct column *image, const struct column *column,
                                     uint32_t row)
{
    return column->form <= FORM_NARROW ? datum_int(column_simple_cell(image, column, row))
                                       : column_decode_cell(image, column, row);
}

static inline keel_datum column_strided_cell(const struct column *image,
                                             const struct column *column, uint32_t row)
{
    return datum_bytes(image_at(image, column->at + row * column->base * column->width),
                       column->base);
}

/* column_cell() for a column of bytes, with no call for the usual forms. */
static inline keel_datum column_bytes_cell(const struct column *image, const struct column *column,
                                           uint32_t row)
{
    if (column->form == FORM_STRIDED)
        return column_strided_cell(image, column, row);
    const struct column *offsets = image_at(image, column->at);
    if (column->form != FORM_OFFSETS || offsets->form > FORM_NARROW)
        return column_decode_cell(image, column, row);
    uint64_t start = column_simple_cell(image, offsets, row);
    return datum_bytes(image_at(image, column->base + start),
                       column_simple_cell(image, offsets, row + 1) - start);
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

/* Where some cells lie, for prefetching: those in one leaf, and none if that takes a search. */
struct byte_range column_extent(const struct column *image, const struct column *column,
                                uint32_t first, uint32_t count);

/* The bytes of the first `rows` cells, if they vary in size; or else 0. */
uint64_t column_varied_bytes(const struct column *image, const struct column *column,
                             uint32_t rows);

/* Whether every one of `rows` cells can be decoded without leaving an image of `size` bytes. A
 * paged column is checked with its image. */
bool column_valid(const struct column *image, size_t size, const struct column *column, bool bytes,
                  uint32_t rows);

#endif
