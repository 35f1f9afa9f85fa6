#include "spine/batch/encoder.h"

#include "alloc/seam.h"
#include "spine/batch/audit.h"
#include "spine/batch/index.h"
#include "spine/batch/layout.h"

enum {
    FIRST_GUESS_ROWS = 3680, /* What fills a chunk with 64-bit keys and values. */
    SLACK_BYTES = 256,       /* Aimed under the limit, so that a guess seldom fails. */
    FULL_BYTES = FRAME_BYTES / 32 * 31,
};

/* The chunk that some rows would make. */
struct draft {
    size_t first;
    uint32_t count;
    uint32_t key_repeats;
    size_t filter_bytes;
    size_t bytes;
    struct layout layouts[MAX_FIELDS];
};

static size_t max_rows(void)
{
    return SEAM_LIMIT(chunk_rows, CHUNK_MAX_ROWS);
}

void encoder_init(struct encoder *encoder, const struct shape *shape, struct pile *pile,
                  uint64_t run_rows)
{
    rows_init(&encoder->rows, shape, 0);
    encoder->chunks = (struct chunks){.pile = pile};
    encoder->filters = run_rows >= min_size(FILTER_MIN_RUN_ROWS, max_rows());
    encoder->overshot = false;
    encoder->chunk_rows = min_size(FIRST_GUESS_ROWS, max_rows());
    encoder->place = NULL;
}

/* Shortens `*count` to the rows whose bytes could fit a chunk, or to one. */
static keel_status fit_bytes(uint32_t *count, const struct rows *rows, size_t first)
{
    const struct shape *shape = rows->shape;
    size_t total = 0;
    for (size_t row = first; row < first + *count; row++) {
        for (uint32_t fields = shape->bytes_fields; fields != 0; fields &= fields - 1) {
            const keel_datum *cell = &rows->field[__builtin_ctz(fields)].bytes[row];
            if (!shape->compact || row == first || cell[0].data != cell[-1].data)
                total += cell->size;
        }
        if (total <= CHUNK_IMAGE_BYTES)
            continue;
        if (row == first && total > KEEL_MAX_RECORD_BYTES)
            return FAIL(KEEL_E_LIMIT, "a record has grown to %zu bytes; the limit is %zu", total,
                        KEEL_MAX_RECORD_BYTES);
        *count = (uint32_t)max_size(row - first, 1);
    }
    return KEEL_OK;
}

static bool repeats_previous(const struct rows *rows, unsigned field, size_t row)
{
    keel_datum a = rows_cell(rows, field, row - 1);
    keel_datum b = rows_cell(rows, field, row);
    return shape_is_bytes(rows->shape, field) ? bytes_equal(a, b) : a.u64 == b.u64;
}

/* Filters are sized by this. For byte keys, a last word that differs saves a comparison. */
static uint32_t count_key_repeats(const struct rows *rows, size_t first, uint32_t count)
{
    const struct cells *keys = &rows->field[FIELD_KEY];
    if (keys->constant)
        return count - 1;
    if (!shape_is_bytes(rows->shape, FIELD_KEY))
        return (uint32_t)rows->shape->kernels->count_repeats(keys->ints + first, count);
    uint32_t repeats = 0;
    uint64_t previous = 0;
    for (size_t row = first; row < first + count; row++) {
        keel_datum key = keys->bytes[row];
        uint64_t tail = bytes_head(key, key.size - min_size(key.size, sizeof tail));
        repeats += tail == previous && row > first && bytes_equal(keys->bytes[row - 1], key);
        previous = tail;
    }
    return repeats;
}

static size_t cells_at(const struct shape *shape, uint32_t rows)
{
    return shape->fields * sizeof(struct column) + index_head_bytes(rows);
}

/* Sizes all of a draft but its cells. */
static void size_index(struct draft *draft, const struct encoder *encoder)
{
    const struct shape *shape = encoder->rows.shape;
    draft->filter_bytes = encoder->filters && draft->count >= INDEX_MIN_ROWS
                              ? index_filter_bytes(shape, draft->count - draft->key_repeats)
                              : 0;
    draft->bytes = cells_at(shape, draft->count) + draft->filter_bytes;
}

static keel_status draft_chunk(struct draft *draft, const struct encoder *encoder,
                               struct pile *pile)
{
    const struct rows *rows = &encoder->rows;
    const struct shape *shape = rows->shape;
    draft->key_repeats =
        rows->keys_repeat ? count_key_repeats(rows, draft->first, draft->count) : 0;
    size_index(draft, encoder);
    for (unsigned field = 0; field < shape->fields; field++) {
        TRY(layout_choose(&draft->layouts[field], shape, pile, rows, field, draft->first,
                          draft->count));
        draft->bytes += draft->layouts[field].bytes;
    }
    return KEEL_OK;
}

static size_t rows_to_fill(const struct draft *draft)
{
    size_t rows = draft->count * (CHUNK_IMAGE_BYTES - SLACK_BYTES) / draft->bytes;
    return min_size(max_size(rows, 1), max_rows());
}

static struct chunk_summary summarise(const struct rows *rows, const struct draft *draft)
{
    const struct shape *shape = rows->shape;
    size_t first = draft->first;
    struct chunk_summary summary = {.rows = draft->count, .image_bytes = (uint32_t)draft->bytes};
    fence_of(summary.fence, shape, rows_cell(rows, FIELD_KEY, first + draft->count - 1));
    assert(shape->first_diff < shape->fields && shape->fields == rows->fields);
    bool times_vary = false;
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++) {
        const struct column *column = &draft->layouts[field].column;
        struct range range = {column->base, column->base};
        if (column->form != FORM_CONSTANT) {
            range = shape->kernels->range(rows->field[field].ints + first, draft->count, 0);
            times_vary = true;
        }
        summary.least.at[field - FIELD_TIME] = range.least;
        summary.greatest.at[field - FIELD_TIME] = range.greatest;
    }
    size_t end = first + draft->count;
    for (size_t row = times_vary && draft->key_repeats != 0 ? first + 1 : end;
         row <= end && row < rows->count; row++)
        summary.repeats +=
            repeats_previous(rows, FIELD_VAL, row) && repeats_previous(rows, FIELD_KEY, row);
    const struct layout *lane = &draft->layouts[shape->first_diff];
    if (lane->column.form == FORM_CONSTANT)
        summary.retractions = lane->column.base >= SIGN_BIT ? draft->count : 0;
    else if (!shape->stated.diff)
        summary.retractions = (uint32_t)shape->kernels->count_negative(lane->ints, draft->count);
    return summary;
}

static keel_status add_chunk(struct encoder *encoder, struct chunk *chunk)
{
    keel_status status = encoder->place ? encoder->place(&chunk, encoder->context) : KEEL_OK;
    if (status != KEEL_OK) {
        chunk_release(chunk);
        return status;
    }
    return chunks_push(&encoder->chunks, chunk);
}

static keel_status write_image(struct encoder *encoder, struct chunk *chunk,
                               const struct rows *rows, const struct draft *draft,
                               struct lookahead *ahead)
{
    const struct shape *shape = rows->shape;
    struct column *image = (struct column *)chunk->tail;
    index_write(image, draft->bytes - draft->filter_bytes, draft->filter_bytes, rows, draft->first,
                draft->count, ahead);
    size_t used = cells_at(shape, draft->count);
    for (unsigned field = 0; field < shape->fields; field++)
        layout_write(&image[field], image, &used, shape->kernels, &draft->layouts[field]);
    chunk->summary.sum = image_sum(shape, image, draft->count);
    return add_chunk(encoder, chunk);
}

static keel_status write_chunk(struct encoder *encoder, const struct draft *draft)
{
    struct chunk_summary summary = summarise(&encoder->rows, draft);
    struct chunk *chunk = chunk_new(encoder->chunks.pile->payer, &summary);
    if (!chunk)
        return KEEL_E_MEMORY;
    /* A new block is unlikely to be in cache; its cells are fetched while the filter is built. */
    const char *image = (const char *)chunk->tail;
    struct lookahead cells;
    cells.count = 0;
    lookahead_add(&cells, (struct byte_range){image, image + draft->bytes - draft->filter_bytes});
    return write_image(encoder, chunk, &encoder->rows, draft, &cells);
}

static void draft_plain(struct draft *draft, const struct encoder *encoder, const struct rows *rows)
{
    draft->first = 0;
    draft->count = (uint32_t)rows->count;
    draft->key_repeats = 0;
    size_index(draft, encoder);
    for (unsigned field = 0; field < rows->fields; field++) {
        draft->layouts[field] = layout_plain(&rows->field[field], draft->count);
        draft->bytes += draft->layouts[field].bytes;
    }
}

struct chunk *encoder_lend(struct rows *rows, struct encoder *encoder)
{
    struct draft draft;
    rows->count = min_size(FIRST_GUESS_ROWS, max_rows());
    draft_plain(&draft, encoder, rows);
    rows->count = rows_to_fill(&draft);
    draft_plain(&draft, encoder, rows);
    struct chunk *chunk = chunk_new(encoder->chunks.pile->payer,
                                    &(struct chunk_summary){.image_bytes = (uint32_t)draft.bytes});
    size_t used = cells_at(rows->shape, draft.count);
    for (unsigned field = 0; chunk && field < rows->fields; field++) {
        rows->field[field].ints = chunk->tail + used / sizeof *chunk->tail;
        used += draft.layouts[field].bytes;
    }
    if (chunk) {
        prefetch_range(chunk->tail, cells_at(rows->shape, draft.count));
        prefetch_range((char *)chunk->tail + used, draft.filter_bytes);
    }
    return chunk;
}

keel_status encoder_accept(struct encoder *encoder, struct chunk *chunk, const struct rows *rows,
                           struct lookahead *ahead)
{
    struct draft draft;
    draft_plain(&draft, encoder, rows);
    chunk->summary = summarise(rows, &draft);
    return write_image(encoder, chunk, rows, &draft, ahead);
}

/* Drafts a chunk from row `*done`, and either writes it or makes a better guess at its rows. */
static keel_status try_chunk(struct encoder *encoder, size_t *done, struct pile *pile)
{
    struct draft draft;
    draft.first = *done;
    draft.count = (uint32_t)min_size(encoder->rows.count - *done, encoder->chunk_rows);
    TRY(draft_chunk(&draft, encoder, pile));
    /* Where some rows are far larger than others, a guess from the average would be a poor one. */
    if (draft.bytes > FRAME_BYTES + FRAME_BYTES / 8 && encoder->rows.shape->bytes_fields != 0) {
        uint32_t drafted = draft.count;
        TRY(fit_bytes(&draft.count, &encoder->rows, draft.first));
        if (draft.count != drafted)
            TRY(draft_chunk(&draft, encoder, pile));
    }
    size_t guess = rows_to_fill(&draft);
    if (draft.bytes > CHUNK_IMAGE_BYTES && draft.count > 1) {
        encoder->chunk_rows = guess;
        encoder->overshot = true;
    } else if (draft.bytes < FULL_BYTES && draft.count == encoder->chunk_rows &&
               guess > draft.count && !encoder->overshot) {
        encoder->chunk_rows = guess;
    } else {
        TRY(write_chunk(encoder, &draft));
        if (draft.count < encoder->chunk_rows && *done + draft.count < encoder->rows.count)
            encoder->chunk_rows = guess;
        encoder->overshot = false;
        *done += draft.count;
    }
    return KEEL_OK;
}

keel_status encoder_drain(struct encoder *encoder, bool flush)
{
    keel_status status = KEEL_OK;
    size_t done = 0;
    while (status == KEEL_OK && encoder->rows.count - done >= (flush ? 1 : encoder->chunk_rows)) {
        uint64_t buffer[256];
        struct pile pile;
        pile_init(&pile, encoder->chunks.pile->payer, buffer, sizeof buffer);
        status = try_chunk(encoder, &done, &pile);
        pile_clear(&pile);
    }
    rows_drop_front(&encoder->rows, done);
    return status;
}

keel_status encoder_reuse(struct encoder *encoder, struct chunk *chunk)
{
    TRY(encoder_drain(encoder, true));
    return add_chunk(encoder, chunk_retain(chunk));
}
