/* Reading one field of a chunk's rows, whatever its form. */
#ifndef KEEL_SPINE_CHUNK_COLUMN_H
#define KEEL_SPINE_CHUNK_COLUMN_H

#include "spine/chunk/form.h"
#include "spine/data/shape.h"
#include "spine/kernels/narrow.h"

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
