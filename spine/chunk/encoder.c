#include "spine/chunk/encoder.h"

#include "alloc/seam.h"
#include "spine/chunk/image_sum.h"
#include "spine/chunk/index.h"
#include "spine/chunk/layout.h"

enum {
    FIRST_GUESS_ROWS = 3680, /* What fills a chunk with 64-bit keys and values. */
    SLACK_BYTES = 256,       /* Aimed under the limit, so that a guess seldom fails. */
    FULL_BYTES = FRAME_BYTES / 32 * 31,
};

/* The chunk that some rows would make. */
struct chunk_plan {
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

void encoder_init(struct encoder *encoder, const struct shape *shape, struct scratch *scratch,
                  uint64_t run_rows)
{
    rows_init(&encoder->rows, shape, 0);
    encoder->chunks = (struct chunks){.scratch = scratch};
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

/* A filter is sized by the distinct keys. For byte keys, a last word that differs saves a
 * comparison. */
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

/* Sizes all of a plan but its cells. */
static void size_index(struct chunk_plan *plan, const struct encoder *encoder)
{
    const struct shape *shape = encoder->rows.shape;
    plan->filter_bytes = encoder->filters && plan->count >= INDEX_MIN_ROWS
                             ? index_filter_bytes(shape, plan->count - plan->key_repeats)
                             : 0;
    plan->bytes = cells_at(shape, plan->count) + plan->filter_bytes;
}

static keel_status plan_chunk(struct chunk_plan *plan, const struct encoder *encoder,
                              struct scratch *scratch)
{
    const struct rows *rows = &encoder->rows;
    const struct shape *shape = rows->shape;
    plan->key_repeats = rows->keys_repeat ? count_key_repeats(rows, plan->first, plan->count) : 0;
    size_index(plan, encoder);
    for (unsigned field = 0; field < shape->fields; field++) {
        TRY(layout_choose(&plan->layouts[field], shape, scratch, rows, field, plan->first,
                          plan->count));
        plan->bytes += plan->layouts[field].bytes;
    }
    return KEEL_OK;
}

static size_t rows_to_fill(const struct chunk_plan *plan)
{
    size_t rows = plan->count * (CHUNK_IMAGE_BYTES - SLACK_BYTES) / plan->bytes;
    return min_size(max_size(rows, 1), max_rows());
}

static struct chunk_summary summarise(const struct rows *rows, const struct chunk_plan *plan)
{
    const struct shape *shape = rows->shape;
    size_t first = plan->first;
    struct chunk_summary summary = {.rows = plan->count, .image_bytes = (uint32_t)plan->bytes};
    fence_of(summary.fence, shape, rows_cell(rows, FIELD_KEY, first + plan->count - 1));
    assert(shape->first_diff < shape->fields && shape->fields == rows->fields);
    bool times_vary = false;
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++) {
        const struct column *column = &plan->layouts[field].column;
        struct range range = {column->base, column->base};
        if (column->form != FORM_CONSTANT) {
            range = shape->kernels->range(rows->field[field].ints + first, plan->count, 0);
            times_vary = true;
        }
        summary.least.at[field - FIELD_TIME] = range.least;
        summary.greatest.at[field - FIELD_TIME] = range.greatest;
    }
    size_t end = first + plan->count;
    for (size_t row = times_vary && plan->key_repeats != 0 ? first + 1 : end;
         row <= end && row < rows->count; row++)
        summary.repeats +=
            repeats_previous(rows, FIELD_VAL, row) && repeats_previous(rows, FIELD_KEY, row);
    const struct layout *lane = &plan->layouts[shape->first_diff];
    if (lane->column.form == FORM_CONSTANT)
        summary.retractions = lane->column.base >= SIGN_BIT ? plan->count : 0;
    else if (!shape->stated.diff)
        summary.retractions = (uint32_t)shape->kernels->count_negative(lane->ints, plan->count);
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
                               const struct rows *rows, const struct chunk_plan *plan,
                               struct lookahead *ahead)
{
    const struct shape *shape = rows->shape;
    struct column *image = (struct column *)chunk->tail;
    index_write(image, plan->bytes - plan->filter_bytes, plan->filter_bytes, rows, plan->first,
                plan->count, ahead);
    size_t used = cells_at(shape, plan->count);
    for (unsigned field = 0; field < shape->fields; field++)
        layout_write(&image[field], image, &used, shape->kernels, &plan->layouts[field]);
    chunk->summary.sum = image_sum(shape, image, plan->count);
    return add_chunk(encoder, chunk);
}

static keel_status write_chunk(struct encoder *encoder, const struct chunk_plan *plan)
{
    struct chunk_summary summary = summarise(&encoder->rows, plan);
    struct chunk *chunk = chunk_new(encoder->chunks.scratch->payer, &summary);
    if (!chunk)
        return KEEL_E_MEMORY;
    /* A new block is unlikely to be in cache; its cells are fetched while the filter is built. */
    const char *image = (const char *)chunk->tail;
    struct lookahead cells;
    cells.count = 0;
    lookahead_add(&cells, (struct byte_range){image, image + plan->bytes - plan->filter_bytes});
    return write_image(encoder, chunk, &encoder->rows, plan, &cells);
}

static void plan_plain(struct chunk_plan *plan, const struct encoder *encoder,
                       const struct rows *rows)
{
    plan->first = 0;
    plan->count = (uint32_t)rows->count;
    plan->key_repeats = 0;
    size_index(plan, encoder);
    for (unsigned field = 0; field < rows->fields; field++) {
        plan->layouts[field] = layout_plain(&rows->field[field], plan->count);
        plan->bytes += plan->layouts[field].bytes;
    }
}

struct chunk *encoder_lend(struct rows *rows, struct encoder *encoder)
{
    struct chunk_plan plan;
    rows->count = min_size(FIRST_GUESS_ROWS, max_rows());
    plan_plain(&plan, encoder, rows);
    rows->count = rows_to_fill(&plan);
    plan_plain(&plan, encoder, rows);
    struct chunk *chunk = chunk_new(encoder->chunks.scratch->payer,
                                    &(struct chunk_summary){.image_bytes = (uint32_t)plan.bytes});
    size_t used = cells_at(rows->shape, plan.count);
    for (unsigned field = 0; chunk && field < rows->fields; field++) {
        rows->field[field].ints = chunk->tail + used / sizeof *chunk->tail;
        used += plan.layouts[field].bytes;
    }
    if (chunk) {
        prefetch_range(chunk->tail, cells_at(rows->shape, plan.count));
        prefetch_range((char *)chunk->tail + used, plan.filter_bytes);
    }
    return chunk;
}

keel_status encoder_accept(struct encoder *encoder, struct chunk *chunk, const struct rows *rows,
                           struct lookahead *ahead)
{
    struct chunk_plan plan;
    plan_plain(&plan, encoder, rows);
    chunk->summary = summarise(rows, &plan);
    return write_image(encoder, chunk, rows, &plan, ahead);
}

/* Plans a chunk from row `*done`, and either writes it or makes a better guess at its rows. */
static keel_status try_chunk(struct encoder *encoder, size_t *done, struct scratch *scratch)
{
    struct chunk_plan plan;
    plan.first = *done;
    plan.count = (uint32_t)min_size(encoder->rows.count - *done, encoder->chunk_rows);
    TRY(plan_chunk(&plan, encoder, scratch));
    /* Where some rows are far larger than others, a guess from the average would be a poor one. */
    if (plan.bytes > FRAME_BYTES + FRAME_BYTES / 8 && encoder->rows.shape->bytes_fields != 0) {
        uint32_t planned = plan.count;
        TRY(fit_bytes(&plan.count, &encoder->rows, plan.first));
        if (plan.count != planned)
            TRY(plan_chunk(&plan, encoder, scratch));
    }
    size_t guess = rows_to_fill(&plan);
    if (plan.bytes > CHUNK_IMAGE_BYTES && plan.count > 1) {
        encoder->chunk_rows = guess;
        encoder->overshot = true;
    } else if (plan.bytes < FULL_BYTES && plan.count == encoder->chunk_rows && guess > plan.count &&
               !encoder->overshot) {
        encoder->chunk_rows = guess;
    } else {
        TRY(write_chunk(encoder, &plan));
        if (plan.count < encoder->chunk_rows && *done + plan.count < encoder->rows.count)
            encoder->chunk_rows = guess;
        encoder->overshot = false;
        *done += plan.count;
    }
    return KEEL_OK;
}

keel_status encoder_drain(struct encoder *encoder, bool flush)
{
    keel_status status = KEEL_OK;
    size_t done = 0;
    while (status == KEEL_OK && encoder->rows.count - done >= (flush ? 1 : encoder->chunk_rows)) {
        uint64_t buffer[256];
        struct scratch scratch;
        scratch_init(&scratch, encoder->chunks.scratch->payer, buffer, sizeof buffer);
        status = try_chunk(encoder, &done, &scratch);
        scratch_clear(&scratch);
    }
    rows_drop_front(&encoder->rows, done);
    return status;
}

keel_status encoder_reuse(struct encoder *encoder, struct chunk *chunk)
{
    TRY(encoder_drain(encoder, true));
    return add_chunk(encoder, chunk_retain(chunk));
}
