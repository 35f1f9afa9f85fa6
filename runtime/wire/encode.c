#include "runtime/wire/format.h"
#include "spine/read/cursor.h"

#include <keel/wire.h>

struct sender {
    keel_write_fn *write;
    void *context;
    uint64_t checksum;
    struct scratch scratch;
    uint64_t *sizes; /* Room for those of one column of bytes. */
    char *frame;
    size_t capacity;
};

static keel_status send_bytes(const struct sender *sender, const void *bytes, size_t size)
{
    return sender->write(sender->context, datum_bytes(bytes, size))
               ? KEEL_OK
               : FAIL(KEEL_E_IO, "the host could not take the image of the batch");
}

/* For at most `size` bytes of contents. */
static keel_status begin_frame(struct word_writer *writer, struct sender *sender, size_t size)
{
    size += 2 * (size_t)WORD_BYTES;
    if (size > sender->capacity) {
        sender->capacity = max_size(size, 2 * sender->capacity);
        if (!(sender->frame = scratch_take(&sender->scratch, sender->capacity)))
            return KEEL_E_MEMORY;
    }
    *writer = (struct word_writer){.out = sender->frame, .size = WORD_BYTES};
    return KEEL_OK;
}

static keel_status end_frame(struct word_writer *writer, struct sender *sender)
{
    uint64_t size = writer->size - WORD_BYTES;
    memcpy(writer->out, &size, sizeof size);
    sender->checksum = wire_checksum(writer->out, size, sender->checksum);
    put_word(writer, sender->checksum);
    return send_bytes(sender, writer->out, writer->size);
}

static void put_ints(struct word_writer *writer, const struct kernels *kernels,
                     const uint64_t *values, size_t count)
{
    struct range range = kernels->range(values, count, 0);
    struct range around_zero = kernels->range(values, count, SIGN_BIT);
    if (around_zero.greatest - around_zero.least < range.greatest - range.least)
        range = around_zero;
    unsigned width = (bit_width(range.greatest - range.least) + 7) / 8;
    width = width > 4 ? 8 : width + (width == 3);
    put_word(writer, range.least);
    put_word(writer, width);
    if (width != 0)
        kernels->narrow(put_room(writer, count * width), values, count, width, range.least);
}

static size_t total_size(uint64_t *sizes, const keel_datum *cells, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sizes[i] = cells[i].size;
    return total;
}

static void put_field(struct word_writer *writer, struct sender *sender, const struct rows *rows,
                      unsigned field, struct row_range range)
{
    const struct cells *cells = &rows->field[field];
    const struct kernels *kernels = rows->shape->kernels;
    size_t count = range.end - range.first;
    if (!shape_is_bytes(rows->shape, field)) {
        if (cells->constant)
            put_ints(writer, kernels, &cells->value, 1);
        else
            put_ints(writer, kernels, cells->ints + range.first, count);
        return;
    }
    size_t total = total_size(sender->sizes, cells->bytes + range.first, count);
    put_ints(writer, kernels, sender->sizes, count);
    char *out = put_room(writer, total);
    for (size_t row = range.first; row < range.end; out += cells->bytes[row++].size)
        bytes_copy(out, cells->bytes[row]);
}

static keel_status send_rows(struct sender *sender, const struct rows *rows, struct row_range range)
{
    size_t count = range.end - range.first;
    size_t most = WORD_BYTES + rows->fields * (count + 3) * WORD_BYTES;
    for (unsigned field = 0; field < rows->fields; field++)
        if (shape_is_bytes(rows->shape, field))
            most += total_size(sender->sizes, rows->field[field].bytes + range.first, count);
    struct word_writer writer;
    TRY(begin_frame(&writer, sender, most));
    put_word(&writer, count);
    for (unsigned field = 0; field < rows->fields; field++)
        put_field(&writer, sender, rows, field, range);
    return end_frame(&writer, sender);
}

static keel_status send_head(struct sender *sender, const struct shape *shape,
                             const struct description *description)
{
    uint64_t opening[2] = {0, WIRE_VERSION};
    memcpy(opening, WIRE_MAGIC, WORD_BYTES);
    TRY(send_bytes(sender, opening, sizeof opening));
    struct word_writer writer = {0};
    put_shape_record(&writer, shape);
    put_description(&writer, description);
    TRY(begin_frame(&writer, sender, writer.size));
    put_shape_record(&writer, shape);
    put_description(&writer, description);
    return end_frame(&writer, sender);
}

static keel_status send_all(struct sender *sender, keel_cursor *cursor,
                            struct description description)
{
    const struct shape *shape = cursor->reading.shape;
    size_t most_rows = min_u64(cursor->reading.rows, WIRE_FRAME_ROWS);
    if (shape->bytes_fields != 0 &&
        !(sender->sizes = scratch_take(&sender->scratch, most_rows * sizeof *sender->sizes)))
        return KEEL_E_MEMORY;
    description.since = cursor->reading.since;
    TRY(send_head(sender, shape, &description));
    for (keel_updates updates = {.count = 1}; updates.count != 0;) {
        TRY(keel_cursor_read(&updates, cursor));
        for (uint32_t first = 0; first < updates.count; first += WIRE_FRAME_ROWS)
            TRY(send_rows(sender, &cursor->window.rows,
                          (struct row_range){
                              first, (uint32_t)min_size(first + WIRE_FRAME_ROWS, updates.count)}));
    }
    struct word_writer writer;
    TRY(begin_frame(&writer, sender, 0));
    return end_frame(&writer, sender);
}

static keel_status encode(struct subject subject, struct description description, keel_query query,
                          keel_write_fn *write, void *context)
{
    keel_cursor *cursor = NULL;
    TRY(cursor_new_scan(&cursor, subject, &query));
    struct sender sender = {write, context, .checksum = WIRE_VERSION};
    scratch_init(&sender.scratch, subject_payer(subject), NULL, 0);
    keel_status status = send_all(&sender, cursor, description);
    scratch_clear(&sender.scratch);
    keel_cursor_close(cursor);
    return status;
}

keel_status keel_batch_encode(keel_batch *batch, const keel_datum *from, const keel_datum *before,
                              keel_write_fn *write, void *context)
{
    REQUIRE(batch);
    REQUIRE(write);
    if (batch->view)
        return FAIL(KEEL_E_ARGUMENT, "a view of a merger cannot be encoded");
    return encode((struct subject){.batch = batch}, batch->description,
                  (keel_query){KEEL_QUERY_DEFAULTS, .key_from = from, .key_before = before}, write,
                  context);
}

keel_status keel_snapshot_encode(keel_snapshot *snapshot, const keel_datum *from,
                                 const keel_datum *before, keel_write_fn *write, void *context)
{
    REQUIRE(snapshot);
    REQUIRE(write);
    return encode((struct subject){.snapshot = snapshot},
                  (struct description){.lower = frontier_start, .upper = list_upper(snapshot)},
                  (keel_query){KEEL_QUERY_DEFAULTS, .key_from = from, .key_before = before}, write,
                  context);
}
