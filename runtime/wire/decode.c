/* A checksum shows only that bytes are as they were sent, so every row is checked as well. */
#include "runtime/wire/format.h"
#include "spine/chunk/encoder.h"
#include "spine/insert.h"

#include <keel/wire.h>

#include <inttypes.h>

struct receiver {
    const struct shape *shape;
    struct word_reader image;
    struct description description;
    uint64_t rows;
    struct scratch scratch;
    uint64_t *sizes;
    struct encoder encoder;
    /* The last row so far. */
    bool has_last;
    keel_datum last[FIELD_TIME + KEEL_MAX_TIME_DIMS];
};

static keel_status damaged(const char *what)
{
    return FAIL(KEEL_E_CORRUPT, "the image of the batch is damaged: %s", what);
}

/* Its contents are NULL if it is not whole. */
static struct word_reader take_frame(struct word_reader *image)
{
    uint64_t size = take_word(image);
    image->spoiled |= size % WORD_BYTES != 0;
    const char *contents = take_items(image, size, 1);
    (void)take_word(image);
    return image->spoiled ? (struct word_reader){.spoiled = true}
                          : (struct word_reader){contents, size, false};
}

/* Also counts the rows. */
static keel_status check_frames(struct receiver *receiver)
{
    struct word_reader image = receiver->image;
    uint64_t checksum = WIRE_VERSION;
    for (size_t index = 0, size = 1; size != 0; index++) {
        struct word_reader frame = take_frame(&image);
        if (!frame.at)
            return damaged("it is cut short");
        size = frame.left;
        checksum = wire_checksum(frame.at - WORD_BYTES, size, checksum);
        if (memcmp(&checksum, frame.at + size, sizeof checksum) != 0)
            return damaged("a frame does not match its checksum");
        uint64_t count = index != 0 && size != 0 ? take_word(&frame) : 1;
        if (count == 0 || count > WIRE_FRAME_ROWS)
            return damaged("a frame has an impossible number of rows");
        receiver->rows += index != 0 && size != 0 ? count : 0;
    }
    return used_up(&image) ? KEEL_OK : damaged("bytes follow its end");
}

static keel_status read_head(struct receiver *receiver)
{
    struct word_reader *image = &receiver->image;
    const void *magic = take_items(image, 1, WORD_BYTES);
    uint64_t version = take_word(image);
    if (image->spoiled || memcmp(magic, WIRE_MAGIC, WORD_BYTES) != 0 || version == 0)
        return damaged("it does not begin with " WIRE_MAGIC " and a version");
    if (version > WIRE_VERSION)
        return FAIL(KEEL_E_FORMAT, "the image has version %" PRIu64 ", and this Keel reads %d",
                    version, WIRE_VERSION);
    TRY(check_frames(receiver));
    struct word_reader head = take_frame(image);
    struct shape_record theirs = take_shape_record(&head);
    receiver->description = take_description(&head);
    if (!used_up(&head))
        return damaged("its first frame is malformed");
    struct shape_record ours = shape_record_of(receiver->shape);
    if (!shape_record_equal(&theirs, &ours))
        return FAIL(KEEL_E_ARGUMENT, "the image has the shape (%s), but spine \"%s\" has (%s)",
                    shape_record_text(&theirs).text, receiver->shape->spine_name,
                    shape_record_text(&ours).text);
    return description_valid(&receiver->description, receiver->shape->stated.time_dims)
               ? KEEL_OK
               : damaged("it has impossible frontiers");
}

struct sent_ints {
    uint64_t base;
    unsigned width;
    const void *cells;
};

static struct sent_ints take_ints(struct word_reader *frame, size_t count)
{
    uint64_t base = take_word(frame);
    uint64_t width = take_word(frame);
    frame->spoiled |= width > WORD_BYTES || (width & (width - 1)) != 0;
    const void *cells = take_items(frame, count * width, 1);
    return (struct sent_ints){base, cells ? (unsigned)width : 0, cells};
}

static void take_bytes(struct receiver *receiver, struct word_reader *frame, unsigned field,
                       size_t count)
{
    const struct shape *shape = receiver->shape;
    struct sent_ints sizes = take_ints(frame, count);
    if (sizes.width == 0)
        shape->kernels->fill(receiver->sizes, count, sizes.base);
    else
        shape->kernels->widen(receiver->sizes, sizes.cells, count, sizes.width, sizes.base);
    struct range range = shape->kernels->range(receiver->sizes, count, 0);
    size_t fixed = shape_fixed_size(shape, field);
    frame->spoiled |= range.greatest > KEEL_MAX_RECORD_BYTES ||
                      (fixed != 0 && (range.least != fixed || range.greatest != fixed));
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += receiver->sizes[i];
    const char *bytes = take_items(frame, total, 1);
    keel_datum *cells = rows_append_bytes(&receiver->encoder.rows, field, fixed);
    for (size_t i = 0; bytes && i < count; bytes += receiver->sizes[i++])
        cells[i] = datum_bytes(bytes, receiver->sizes[i]);
}

static keel_status append_rows(struct receiver *receiver, struct word_reader frame)
{
    struct rows *rows = &receiver->encoder.rows;
    size_t count = take_word(&frame);
    TRY(rows_reserve(rows, &receiver->scratch, count));
    for (unsigned field = 0; field < rows->fields; field++) {
        if (shape_is_bytes(rows->shape, field)) {
            take_bytes(receiver, &frame, field, count);
            continue;
        }
        struct sent_ints ints = take_ints(&frame, count);
        frame.spoiled |= field == FIELD_VAL && rows->shape->stated.val == KEEL_NONE &&
                         (ints.base | ints.width) != 0;
        if (ints.width == 0)
            rows_append_constant(rows, field, count, ints.base);
        else
            rows->shape->kernels->widen(rows_append_ints(rows, field), ints.cells, count,
                                        ints.width, ints.base);
    }
    if (!used_up(&frame))
        return damaged("a frame of rows is malformed");
    rows->count += count;
    return KEEL_OK;
}

static bool follows(const struct rows *rows, size_t row, const keel_datum *last)
{
    const struct shape *shape = rows->shape;
    int order = 0;
    for (unsigned field = 0; order == 0 && field < shape->first_diff; field++)
        order = datum_compare(shape, field, last ? last[field] : rows_cell(rows, field, row - 1),
                              rows_cell(rows, field, row));
    return order < 0 || (order == 0 && shape_has_equal_rows(shape));
}

static bool is_in_order(struct receiver *receiver, size_t first)
{
    const struct rows *rows = &receiver->encoder.rows;
    const struct cells *keys = &rows->field[FIELD_KEY];
    bool plain_keys = !shape_is_bytes(rows->shape, FIELD_KEY) && !keys->constant;
    if (receiver->has_last && !follows(rows, first, receiver->last))
        return false;
    for (size_t row = first + 1; row < rows->count; row++)
        if (!(plain_keys && keys->ints[row - 1] < keys->ints[row]) && !follows(rows, row, NULL))
            return false;
    for (unsigned field = 0; field < rows->shape->first_diff; field++)
        receiver->last[field] = rows_cell(rows, field, rows->count - 1);
    receiver->has_last = true;
    return true;
}

/* The end of the rows from `first` on that must be looked at, for some integer fields. */
static size_t distinct_end(const struct rows *rows, size_t first, unsigned field, unsigned end)
{
    while (field < end && rows->field[field].constant)
        field++;
    return field == end ? first + 1 : rows->count;
}

static bool has_right_times(const struct receiver *receiver, size_t first)
{
    const struct rows *rows = &receiver->encoder.rows;
    keel_time floor = frontier_floor(receiver->description.since);
    size_t end = distinct_end(rows, first, FIELD_TIME, rows->shape->first_diff);
    for (size_t row = first; row < end; row++)
        if (!description_allows(&receiver->description, &floor, rows_time(rows, row)))
            return false;
    return true;
}

static bool has_zero_diff(const struct rows *rows, size_t first)
{
    const struct shape *shape = rows->shape;
    size_t end = distinct_end(rows, first, shape->first_diff, shape->fields);
    for (size_t row = first; row < end; row++) {
        bool zero =
            !shape->stated.diff || diff_is_zero(shape, rows_cell(rows, shape->first_diff, row));
        for (unsigned field = shape->first_diff; !shape->stated.diff && field < shape->fields;
             field++)
            zero &= cells_int(&rows->field[field], row) == 0;
        if (zero)
            return true;
    }
    return false;
}

static keel_status read_rows(struct receiver *receiver)
{
    struct rows *rows = &receiver->encoder.rows;
    rows->keys_repeat = true;
    for (struct word_reader frame; (frame = take_frame(&receiver->image)).left != 0;) {
        size_t first = rows->count;
        TRY(append_rows(receiver, frame));
        if (!is_in_order(receiver, first))
            return damaged("its rows are out of order");
        if (!has_right_times(receiver, first))
            return damaged("a row has a time outside its frontiers");
        if (has_zero_diff(rows, first))
            return damaged("a row has a diff of zero");
        TRY(encoder_drain(&receiver->encoder, false));
    }
    return encoder_drain(&receiver->encoder, true);
}

static keel_status form_batch(keel_batch **batch, const struct description *description,
                              void *context)
{
    struct receiver *receiver = context;
    struct scratch *scratch = &receiver->scratch;
    size_t most_rows = min_u64(receiver->rows, WIRE_FRAME_ROWS);
    if (receiver->shape->bytes_fields != 0 &&
        !(receiver->sizes = scratch_take(scratch, most_rows * sizeof *receiver->sizes)))
        return KEEL_E_MEMORY;
    struct part part = {0};
    TRY(chunks_finish(&part.run, &receiver->encoder.chunks, receiver->shape, read_rows(receiver)));
    *batch = batch_new(scratch->payer, receiver->shape, description, &part, part.run != NULL);
    run_release(part.run);
    if (!*batch)
        return KEEL_E_MEMORY;
    (*batch)->fresh = frontier_at_most(description->since, frontier_start);
    return KEEL_OK;
}

static keel_status decode(keel_batch **batch, keel_spine *spine, struct receiver *receiver,
                          keel_datum image)
{
    if (image.size % WORD_BYTES != 0)
        return damaged("it is cut short");
    if ((uintptr_t)image.data % WORD_BYTES != 0) {
        void *aligned = scratch_take(&receiver->scratch, image.size);
        if (!aligned)
            return KEEL_E_MEMORY;
        image.data = memcpy(aligned, image.data, image.size);
    }
    receiver->image = (struct word_reader){.at = image.data, .left = image.size};
    TRY(read_head(receiver));
    if (receiver->rows != 0 &&
        frontier_at_most(receiver->description.upper, receiver->description.lower))
        return damaged("it has rows, and covers no time");
    encoder_init(&receiver->encoder, receiver->shape, &receiver->scratch, receiver->rows,
                 read_ratio_is_probed(RELAXED_LOAD(&spine->traffic.read_ratio)));
    return spine_adopt(batch, spine, &receiver->description, form_batch, receiver);
}

keel_status keel_batch_decode(keel_batch **batch, keel_spine *spine, keel_datum image)
{
    REQUIRE(batch);
    REQUIRE(spine);
    REQUIRE(image.data);
    struct receiver receiver = {.shape = &spine->shape};
    scratch_init(&receiver.scratch, spine_payer(spine, BLOCK_WORKSPACE), NULL, 0);
    keel_batch *made = NULL;
    keel_status status = decode(&made, spine, &receiver, image);
    scratch_clear(&receiver.scratch);
    TRY(status);
    *batch = made;
    return KEEL_OK;
}
