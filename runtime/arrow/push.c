/* Record batches become updates. */
#include "runtime/arrow/input.h"
#include "spine/batcher.h"
#include "spine/data/import.h"

enum {
    BUFFER_WORDS = 256,
    FIELD_OVERHEAD_BYTES = 17, /* The most that a tuple's field takes, apart from its bytes. */
};

struct pusher {
    keel_batcher *batcher;
    keel_time time;
    int64_t children;
    struct arrow_layout layout;
    struct arrow_input *inputs[PARTS];
    struct scratch lasting;
    struct scratch converted; /* For one record batch. */
};

static keel_status to_numbers(const uint64_t **numbers, struct scratch *scratch,
                              const struct arrow_part *part, const struct arrow_input *input,
                              size_t rows)
{
    keel_field_kind kind = part->encoding == ENCODED_AS_WORDS
                               ? KEEL_FIELD_U64
                               : arrow_field_kind(&part->columns->type);
    if (kind == KEEL_FIELD_U64 && (*numbers = arrow_input_lend(input)))
        return KEEL_OK;
    uint64_t *out = scratch_take(scratch, rows * input->words * sizeof *out);
    if (!(*numbers = out))
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < rows * input->words; i++) {
        keel_field cell;
        TRY(arrow_input_read(&cell, input, i));
        out[i] = kind == KEEL_FIELD_I64   ? keel_encode_i64(cell.i64)
                 : kind == KEEL_FIELD_F64 ? keel_encode_f64(cell.f64)
                                          : cell.u64;
    }
    return KEEL_OK;
}

static keel_status to_tuple(keel_datum *tuple, struct scratch *scratch, const keel_field *cells,
                            size_t count)
{
    size_t most = count * FIELD_OVERHEAD_BYTES;
    for (size_t i = 0; i < count; i++)
        most += (cells[i].kind & UINT8_MAX) == KEEL_FIELD_BYTES ? 2 * cells[i].bytes.size : 0;
    TRY(scratch_reserve(scratch, round_up(most, sizeof(uint64_t))));
    TRY(keel_encode_tuple(tuple, scratch->next, most, cells, count));
    (void)scratch_take(scratch, tuple->size);
    return KEEL_OK;
}

static keel_status to_bytes(keel_column *column, struct scratch *scratch,
                            const struct arrow_part *part, const struct arrow_input *inputs,
                            size_t rows)
{
    if (part->encoding == ENCODED_AS_BYTES && part->columns->type.storage == ARROW_FIXED_BYTES &&
        part->columns->type.width == part->fixed_bytes &&
        (column->packed = arrow_input_lend(inputs)))
        return KEEL_OK;
    keel_datum *out = scratch_take(scratch, rows * sizeof *out);
    keel_field *cells = scratch_take(scratch, part->count * sizeof *cells);
    if (!(column->bytes = out) || !cells)
        return KEEL_E_MEMORY;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < part->count; i++)
            TRY(arrow_input_read(&cells[i], &inputs[i], row));
        if (part->encoding == ENCODED_AS_TUPLE)
            TRY(to_tuple(&out[row], scratch, cells, part->count));
        else
            out[row] = cells->bytes;
        if (part->fixed_bytes != 0 && out[row].size != part->fixed_bytes)
            return COLUMN_FAIL(KEEL_E_ARGUMENT, part->columns,
                               "%stakes %zu bytes in row %zu, but the spine has %zu",
                               part->count > 1 ? "with those after it " : "", (size_t)out[row].size,
                               row, part->fixed_bytes);
    }
    return KEEL_OK;
}

static keel_status convert(keel_column *column, struct pusher *pusher, size_t index,
                           const struct ArrowArray *batch)
{
    const struct arrow_part *part = &pusher->layout.parts[index];
    struct arrow_input *inputs = pusher->inputs[index];
    if (part->count == 0 || inputs->index == SIZE_MAX)
        return KEEL_OK;
    for (size_t i = 0; i < part->count; i++)
        TRY(arrow_input_open(&inputs[i], batch));
    if (part->encoding == ENCODED_AS_BYTES || part->encoding == ENCODED_AS_TUPLE)
        return to_bytes(column, &pusher->converted, part, inputs, (size_t)batch->length);
    return to_numbers(&column->u64, &pusher->converted, part, inputs, (size_t)batch->length);
}

static keel_status push_batch(struct pusher *pusher, const struct ArrowArray *batch)
{
    if (!batch->release || batch->length < 0 || (size_t)batch->length > MAX_UPDATES ||
        batch->offset < 0 || batch->n_children != pusher->children || !batch->children ||
        batch->n_buffers != 1 || !batch->buffers)
        return FAIL(KEEL_E_ARGUMENT, "the array is not a record batch of the schema's columns");
    size_t rows = (size_t)batch->length;
    size_t null = arrow_first_null(batch, (size_t)batch->offset, rows);
    if (null != rows)
        return FAIL(KEEL_E_ARGUMENT, "row %zu of the record batch is null", null);
    if (rows == 0)
        return KEEL_OK;
    scratch_clear(&pusher->converted);
    keel_column columns[PARTS] = {0};
    for (size_t i = 0; i < PARTS; i++)
        TRY(convert(&columns[i], pusher, i, batch));
    keel_updates updates = {rows,
                            columns[PART_KEY],
                            columns[PART_VAL],
                            columns[PART_TIME].u64,
                            columns[PART_DIFF],
                            pusher->time};
    if (updates.diffs.u64)
        updates.diffs = (keel_column){.i64 = (const int64_t *)updates.diffs.u64};
    keel_status status = keel_batcher_push(pusher->batcher, &updates);
    if (status == KEEL_E_FRONTIER && updates.times)
        return COLUMN_FAIL(status, pusher->layout.parts[PART_TIME].columns, "is late: %s",
                           keel_error_message());
    return status;
}

static keel_status find_columns(struct pusher *pusher, const struct ArrowSchema *schema,
                                const keel_arrow_layout *layout)
{
    if (!schema->release || !schema->format || strcmp(schema->format, "+s") != 0 ||
        (schema->n_children != 0 && !schema->children))
        return FAIL(KEEL_E_ARGUMENT, "the schema is not that of a record batch, which is a struct");
    pusher->children = schema->n_children;
    TRY(arrow_layout_init(&pusher->layout, &pusher->lasting, &batcher_spine(pusher->batcher)->shape,
                          layout, ""));
    for (size_t p = 0; p < PARTS; p++) {
        const struct arrow_part *part = &pusher->layout.parts[p];
        if (!(pusher->inputs[p] =
                  scratch_take(&pusher->lasting, part->count * sizeof **pusher->inputs)))
            return KEEL_E_MEMORY;
        for (size_t i = 0; i < part->count; i++)
            TRY(arrow_input_find(&pusher->inputs[p][i], schema, part, &part->columns[i]));
    }
    return KEEL_OK;
}

static keel_status stream_failure(struct ArrowArrayStream *stream, int error)
{
    const char *cause = stream->get_last_error(stream);
    return FAIL(KEEL_E_IO, "the Arrow stream failed with error %d: %s", error,
                cause ? cause : "it gave no cause");
}

static keel_status push_stream(struct pusher *pusher, struct ArrowArrayStream *stream)
{
    for (;;) {
        struct ArrowArray batch = {0};
        int error = stream->get_next(stream, &batch);
        if (error != 0 || !batch.release)
            return error != 0 ? stream_failure(stream, error) : KEEL_OK;
        keel_status status = push_batch(pusher, &batch);
        batch.release(&batch);
        TRY(status);
    }
}

/* Of `batch`, or else of `stream`. */
static keel_status push(struct pusher pusher, const struct ArrowSchema *schema,
                        const keel_arrow_layout *layout, const struct ArrowArray *batch,
                        struct ArrowArrayStream *stream)
{
    uint64_t buffer[BUFFER_WORDS];
    struct payer payer = spine_payer(batcher_spine(pusher.batcher), BLOCK_BATCHER);
    scratch_init(&pusher.lasting, payer, buffer, sizeof buffer);
    scratch_init(&pusher.converted, payer, NULL, 0);
    keel_status status = find_columns(&pusher, schema, layout);
    if (status == KEEL_OK)
        status = batch ? push_batch(&pusher, batch) : push_stream(&pusher, stream);
    scratch_clear(&pusher.converted);
    scratch_clear(&pusher.lasting);
    return status;
}

keel_status keel_batcher_push_arrow(keel_batcher *batcher, const struct ArrowSchema *schema,
                                    const struct ArrowArray *array, const keel_arrow_layout *layout,
                                    keel_time time)
{
    REQUIRE(batcher);
    REQUIRE(schema);
    REQUIRE(array);
    return push((struct pusher){batcher, .time = time}, schema, layout, array, NULL);
}

keel_status keel_batcher_push_arrow_stream(keel_batcher *batcher, struct ArrowArrayStream *stream,
                                           const keel_arrow_layout *layout, keel_time time)
{
    REQUIRE(batcher);
    REQUIRE(stream);
    REQUIRE(stream->release);
    struct ArrowSchema schema = {0};
    int error = stream->get_schema(stream, &schema);
    if (error != 0)
        return stream_failure(stream, error);
    keel_status status =
        push((struct pusher){batcher, .time = time}, &schema, layout, NULL, stream);
    if (schema.release)
        schema.release(&schema);
    return status;
}
