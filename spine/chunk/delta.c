#include "spine/chunk/delta.h"

enum {
    MIN_CELLS = 16
};

static void add(struct ascending_arrays *arrays, size_t size, size_t at, uint32_t cells,
                uint32_t width)
{
    if (cells >= MIN_CELLS && (width == 1 || width == 2 || width == 4 || width == 8) &&
        image_holds(size, at, (uint64_t)cells * width))
        arrays->items[arrays->count++] = (struct ascending_array){(uint32_t)at, cells, width};
}

void delta_list(struct ascending_arrays *arrays, const struct shape *shape,
                const struct column *image, size_t size, uint32_t rows)
{
    arrays->count = 0;
    for (unsigned field = 0; field < shape->fields && size >= shape->fields * sizeof *image;
         field++) {
        const struct column *column = &image[field];
        bool ascends = field == FIELD_KEY;
        uint32_t cells = rows;
        if (ascends && column->form == FORM_GROUPED &&
            image_holds(size, column->at, sizeof *column)) {
            cells = column->count;
            add(arrays, size, column->at + sizeof *column, cells + 1, sizeof(uint16_t));
            column = image_at(image, column->at);
        }
        if (column->form == FORM_OFFSETS && image_holds(size, column->at, sizeof *column)) {
            column = image_at(image, column->at);
            ascends = true;
            cells++;
        }
        if (ascends && column->form == FORM_NARROW)
            add(arrays, size, column->at, cells, column->width);
    }
}

SPECIALISED void encode_as(uint8_t *restrict out, const void *restrict in, size_t cells,
                           unsigned width)
{
    uint64_t last = 0;
    for (size_t i = 0; i < cells; i++) {
        uint64_t cell = narrow_load(in, i, width);
        for (unsigned plane = 0; plane < width; plane++)
            out[plane * cells + i] = (uint8_t)((cell - last) >> 8 * plane);
        last = cell;
    }
}

SPECIALISED void decode_as(uint8_t *restrict out, const uint8_t *restrict in, size_t cells,
                           unsigned width)
{
    uint64_t cell = 0;
    for (size_t i = 0; i < cells; i++) {
        for (unsigned plane = 0; plane < width; plane++)
            cell += (uint64_t)in[plane * cells + i] << 8 * plane;
        memcpy(out + i * width, &cell, width);
    }
}

SPECIALISED void convert(void *out, const void *in, struct ascending_array array, bool encodes)
{
#pragma GCC unroll 4
    for (unsigned width = 1; width <= sizeof(uint64_t); width *= 2)
        if (width == array.width)
            (encodes ? encode_as(out, in, array.cells, width)
                     : decode_as(out, in, array.cells, width));
}

void delta_encode(void *out, const void *in, struct ascending_array array)
{
    convert(out, in, array, true);
}

void delta_decode(void *out, const void *in, struct ascending_array array)
{
    convert(out, in, array, false);
}
