#include "runtime/arrow/input.h"

#include <inttypes.h>
#include <strings.h>

enum {
    INLINE_VIEW_BYTES = 12
};

/* A name that is the same in every letter is preferred. */
static keel_status find_child(size_t *index, const struct ArrowSchema *schema,
                              const struct arrow_column *column)
{
    int (*const comparisons[])(const char *, const char *) = {strcmp, strcasecmp};
    size_t found = 0;
    for (size_t pass = 0; pass < COUNT_OF(comparisons) && found == 0; pass++) {
        for (int64_t i = 0; i < schema->n_children; i++) {
            const struct ArrowSchema *child = schema->children[i];
            if (child && child->name && comparisons[pass](child->name, column->name) == 0) {
                *index = (size_t)i;
                found++;
            }
        }
    }
    return found > 1
               ? COLUMN_FAIL(KEEL_E_ARGUMENT, column, "is in the record batch %zu times", found)
               : KEEL_OK;
}

keel_status arrow_input_find(struct arrow_input *input, const struct ArrowSchema *schema,
                             const struct arrow_part *part, const struct arrow_column *column)
{
    *input =
        (struct arrow_input){column, .index = SIZE_MAX, .words = part->words + (part->words == 0)};
    TRY(find_child(&input->index, schema, column));
    if (input->index == SIZE_MAX)
        return part->is_optional
                   ? KEEL_OK
                   : COLUMN_FAIL(KEEL_E_ARGUMENT, column,
                                 "is not among the record batch's %" PRId64, schema->n_children);
    const struct ArrowSchema *child = schema->children[input->index];
    input->type = arrow_type_of(child->format);
    input->is_list = input->type.storage == ARROW_LIST && input->type.width == part->words &&
                     child->n_children == 1 && child->children && child->children[0];
    if (input->is_list) {
        child = child->children[0];
        input->type = arrow_type_of(child->format);
    } else if (input->words > 1) {
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column,
                           "has the format \"%.40s\", and must be a fixed-size list of %u",
                           input->type.format, input->words);
    }
    if (child->dictionary)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column, "is dictionary-encoded; cast it to \"%.40s\"",
                           column->type.format);
    /* A time may be a timestamp, in the host's own unit. */
    bool is_time = part->encoding == ENCODED_AS_WORDS && column->type.storage == ARROW_UNSIGNED;
    if (!(is_time && arrow_is_integer(&input->type)) &&
        !arrow_type_takes(&column->type, &input->type))
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column,
                           "has the format \"%.40s\", which cannot be read as \"%.40s\"",
                           input->type.format, column->type.format);
    return KEEL_OK;
}

static bool bit_at(const void *bits, size_t index)
{
    return ((const unsigned char *)bits)[index / 8] >> index % 8 & 1;
}

static bool is_null(const struct ArrowArray *array, size_t index)
{
    return array->n_buffers == 0 ||
           (array->null_count != 0 && array->buffers[0] && !bit_at(array->buffers[0], index));
}

size_t arrow_first_null(const struct ArrowArray *array, size_t first, size_t count)
{
    if (array->n_buffers != 0 && (array->null_count == 0 || !array->buffers[0]))
        return count;
    size_t index = 0;
    while (index < count && !is_null(array, first + index))
        index++;
    return index;
}

static bool has_buffers(const struct ArrowArray *array, enum arrow_storage storage)
{
    if (storage == ARROW_NULLS)
        return array->n_buffers == 0;
    int64_t least = storage == ARROW_LIST ? 1 : 2 + (storage > ARROW_FIXED_BYTES);
    return array->n_buffers >= least && array->buffers &&
           (storage == ARROW_LIST ? array->n_children == 1 && array->children
                                  : array->buffers[1] != NULL);
}

/* Moves to `array`, whose cells from `first` on are `per_row` for each of the record batch's. */
static keel_status enter(struct arrow_input *input, const struct ArrowArray *array,
                         enum arrow_storage storage, size_t rows, size_t per_row)
{
    if (!array || !array->release || array->offset < 0 || array->length < 0 ||
        (uint64_t)array->length < input->first + rows * per_row || !has_buffers(array, storage))
        return COLUMN_FAIL(KEEL_E_ARGUMENT, input->column,
                           "is not a whole array of %zu rows, of the schema's type", rows);
    input->array = array;
    input->first += (size_t)array->offset;
    size_t null = input->column->nulls
                      ? rows
                      : arrow_first_null(array, input->first, rows * per_row) / per_row;
    return null == rows ? KEEL_OK
                        : COLUMN_FAIL(KEEL_E_ARGUMENT, input->column, "is null in row %zu", null);
}

keel_status arrow_input_open(struct arrow_input *input, const struct ArrowArray *batch)
{
    size_t rows = (size_t)batch->length;
    const struct ArrowArray *array = batch->children[input->index];
    input->first = (size_t)batch->offset;
    if (input->is_list) {
        TRY(enter(input, array, ARROW_LIST, rows, 1));
        array = array->children[0];
        input->first *= input->words;
    }
    return enter(input, array, input->type.storage, rows, input->words);
}

static const char *cell_at(const struct arrow_input *input, size_t index)
{
    return (const char *)input->array->buffers[1] + index * input->type.width;
}

static uint64_t read_integer(const void *cell, size_t width, bool is_signed)
{
    uint64_t value = 0;
    memcpy(&value, cell, width);
    unsigned unused = 64 - 8 * (unsigned)width;
    return is_signed ? (uint64_t)((int64_t)(value << unused) >> unused) : value;
}

/* NULL data if it is malformed. */
static keel_datum read_view(const struct arrow_input *input, size_t index)
{
    struct {
        int32_t size, prefix, buffer, offset;
    } view;
    memcpy(&view, cell_at(input, index), sizeof view);
    if (view.size >= 0 && view.size <= INLINE_VIEW_BYTES)
        return datum_bytes(cell_at(input, index) + sizeof view.size, (size_t)view.size);
    if (view.size < 0 || view.offset < 0 || view.buffer < 0 ||
        view.buffer >= input->array->n_buffers - 3)
        return datum_int(0);
    return datum_bytes((const char *)input->array->buffers[2 + view.buffer] + view.offset,
                       (size_t)view.size);
}

static keel_datum read_bytes(const struct arrow_input *input, size_t index)
{
    size_t width = input->type.width;
    if (input->type.storage == ARROW_FIXED_BYTES)
        return datum_bytes(cell_at(input, index), width);
    if (input->type.storage == ARROW_VIEWS)
        return read_view(input, index);
    int64_t start = (int64_t)read_integer(cell_at(input, index), width, true);
    int64_t end = (int64_t)read_integer(cell_at(input, index + 1), width, true);
    const char *bytes = input->array->buffers[2];
    if (start == end)
        return datum_bytes("", 0);
    return start >= 0 && start < end && bytes ? datum_bytes(bytes + start, (size_t)(end - start))
                                              : datum_int(0);
}

static keel_status check_bytes(keel_datum bytes, const struct arrow_column *column, size_t row)
{
    if (!bytes.data)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column, "has impossible offsets in row %zu", row);
    if (bytes.size > KEEL_MAX_RECORD_BYTES)
        return COLUMN_FAIL(KEEL_E_LIMIT, column, "has more than %zu bytes in row %zu",
                           KEEL_MAX_RECORD_BYTES, row);
    return arrow_check_bytes(column, bytes, row);
}

keel_status arrow_input_read(keel_field *cell, const struct arrow_input *input, size_t index)
{
    const struct arrow_column *column = input->column;
    const struct arrow_type *type = &input->type;
    size_t row = index / input->words;
    index += input->first;
    *cell = arrow_empty_cell(column);
    if (column->nulls && is_null(input->array, index)) {
        cell->kind |= KEEL_FIELD_IS_NULL;
    } else if (arrow_is_bytes(type)) {
        cell->bytes = read_bytes(input, index);
        return check_bytes(cell->bytes, column, row);
    } else if (arrow_is_integer(type)) {
        cell->u64 = read_integer(cell_at(input, index), type->width, type->storage == ARROW_SIGNED);
        return arrow_check_integer(column, cell->u64, type->storage == ARROW_SIGNED, row);
    } else if (type->storage == ARROW_BITS) {
        cell->u64 = bit_at(input->array->buffers[1], index);
    } else if (type->width == sizeof(float)) {
        float narrow = 0;
        memcpy(&narrow, cell_at(input, index), sizeof narrow);
        cell->f64 = narrow;
    } else if (type->storage == ARROW_DECIMAL) {
        cell->bytes = datum_bytes(cell_at(input, index), type->width);
    } else {
        memcpy(&cell->f64, cell_at(input, index), sizeof cell->f64);
    }
    return KEEL_OK;
}

const void *arrow_input_lend(const struct arrow_input *input)
{
    const struct arrow_type *ours = &input->column->type;
    if (input->type.storage != ours->storage || input->type.width != ours->width)
        return NULL;
    const char *cells = cell_at(input, input->first);
    bool is_words = arrow_is_integer(ours) && ours->width == sizeof(uint64_t) &&
                    (uintptr_t)cells % sizeof(uint64_t) == 0;
    return is_words || ours->storage == ARROW_FIXED_BYTES ? cells : NULL;
}
