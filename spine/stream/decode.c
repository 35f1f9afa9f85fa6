#include "spine/stream/decode.h"

enum {
    GROUP_ROWS = 256
}; /* Selected at a time. */

static void decode_field(struct rows *out, unsigned field, const struct column *image,
                         const struct column *column, uint32_t first, uint32_t count)
{
    const struct kernels *kernels = out->shape->kernels;
    if (column->form == FORM_CONSTANT) {
        rows_append_constant(out, field, count, column->base);
    } else if (shape_is_bytes(out->shape, field)) {
        size_t size =
            column->form == FORM_STRIDED ? column->base : shape_fixed_size(out->shape, field);
        column_read_bytes(rows_append_bytes(out, field, size), kernels, image, column, first,
                          count);
    } else {
        column_read_ints(rows_append_ints(out, field), kernels, image, column, first, count);
    }
}

static bool is_time(const struct shape *shape, unsigned field)
{
    return field >= FIELD_TIME && field < shape->first_diff;
}

bool decode_constant(uint64_t *value, const struct shape *shape, const keel_time *floor,
                     const struct column *image, const struct chunk_summary *summary,
                     unsigned field)
{
    if (!is_time(shape, field)) {
        *value = image[field].base;
        return image[field].form == FORM_CONSTANT;
    }
    unsigned d = field - FIELD_TIME;
    *value = max_u64(summary->least.at[d], floor->at[d]);
    return summary->greatest.at[d] <= *value;
}

/* Gives every field its new cells, and leaves `count` to the caller. */
static void decode(struct rows *out, const struct selection *selection, const struct source *source,
                   const struct column *image, const struct chunk_summary *summary, uint32_t first,
                   uint32_t count)
{
    const struct shape *shape = out->shape;
    for (unsigned field = 0; field < shape->fields; field++) {
        uint64_t least = 0;
        if (decode_constant(&least, shape, &selection->floor, image, summary, field)) {
            rows_append_constant(out, field, count, least);
            continue;
        }
        decode_field(out, field, image, &image[field], first, count);
        if (is_time(shape, field) && least > summary->least.at[field - FIELD_TIME])
            shape->kernels->raise(out->field[field].ints + out->count, count, least);
    }
    if (out->fields > shape->fields) {
        rows_append_constant(out, shape->fields + EXTRA_EPOCH, count, source->epoch);
        decode_field(out, shape->fields + EXTRA_STORED_TIME, image, &image[FIELD_TIME], first,
                     count);
    }
}

keel_status decode_rows(struct rows *out, struct loans *loans, const struct selection *selection,
                        const struct source *source, uint32_t chunk, struct row_range range)
{
    const struct chunk_summary *summary = &source->run->entries[chunk].chunk->summary;
    /* With the bounds exchanged, this asks whether any time between them could be selected. */
    if (!selection_takes(selection, source, &summary->greatest, &summary->least))
        return KEEL_OK;
    const struct column *image = NULL;
    TRY(chunk_open_rows(&image, loans, out->shape, source->run->entries[chunk].chunk, range));
    if (selection_takes(selection, source, &summary->least, &summary->greatest)) {
        decode(out, selection, source, image, summary, range.first, range.end - range.first);
        out->count += range.end - range.first;
        return KEEL_OK;
    }
    for (uint32_t first = range.first; first < range.end; first += GROUP_ROWS) {
        uint32_t count = (uint32_t)min_size(range.end - first, GROUP_ROWS);
        uint32_t kept[GROUP_ROWS];
        size_t kept_count = 0;
        for (uint32_t i = 0; i < count; i++) {
            keel_time time = image_time(out->shape, image, first + i);
            kept[kept_count] = i;
            kept_count += selection_takes(selection, source, &time, &time);
        }
        if (kept_count == 0)
            continue;
        decode(out, selection, source, image, summary, first, count);
        for (unsigned field = 0; field < out->fields; field++)
            rows_keep(out, field, out->count, kept, kept_count);
        out->count += kept_count;
    }
    return KEEL_OK;
}
