#include "spine/chunk/encoder.h"

#include "alloc/seam.h"
#include "spine/chunk/paged_image.h"

enum {
    FIRST_GUESS_ROWS = 3680, /* What fills a chunk with 64-bit keys and values. */
    SLACK_BYTES = 256,       /* Aimed under the limit, so that a guess seldom fails. */
};

static size_t max_rows(void)
{
    return SEAM_LIMIT(chunk_rows, CHUNK_MAX_ROWS);
}

void encoder_init(struct encoder *encoder, const struct shape *shape, struct scratch *scratch,
                  uint64_t run_rows, bool probed)
{
    rows_init(&encoder->rows, shape, 0);
    encoder->chunks = (struct chunks){.scratch = scratch, .probed = probed};
    encoder->indexing = probed ? INDEX_HASHED : INDEX_FILTERED;
    if (run_rows < min_size(FILTER_MIN_RUN_ROWS, max_rows()))
        encoder->indexing = INDEX_SAMPLED;
    encoder->overshot = false;
    encoder->leaf_rows = 0;
    encoder->chunk_rows = min_size(FIRST_GUESS_ROWS, max_rows());
    encoder->place = NULL;
}

void encoder_aim_at_file(struct encoder *encoder)
{
    encoder->indexing = INDEX_SAMPLED;
    if (encoder->rows.shape->compression == KEEL_COMPRESSION_NONE)
        encoder->leaf_rows = FIRST_GUESS_ROWS / MAX_LEAVES;
}

/* Shortens `*count` to the rows whose bytes could fit a chunk, or to one. */
static keel_status fit_bytes(uint32_t *count, const struct rows *rows, size_t first, size_t limit)
{
    const struct shape *shape = rows->shape;
    size_t total = 0;
    for (size_t row = first; row < first + *count; row++) {
        for (uint32_t fields = shape->bytes_fields; fields != 0; fields &= fields - 1) {
            const keel_datum *cell = &rows->field[__builtin_ctz(fields)].bytes[row];
            if (!shape->compact || row == first || cell[0].data != cell[-1].data)
                total += cell->size;
        }
        if (total <= limit)
            continue;
        if (row == first && total > KEEL_MAX_RECORD_BYTES)
            return FAIL(KEEL_E_LIMIT, "a record has grown to %zu bytes; the limit is %zu", total,
                        KEEL_MAX_RECORD_BYTES);
        *count = (uint32_t)max_size(row - first, 1);
    }
    return KEEL_OK;
}

static size_t rows_to_fill(const struct image_plan *plan, size_t limit)
{
    size_t rows = plan->count * (limit - SLACK_BYTES) / plan->bytes;
    return min_size(max_size(rows, 1), max_rows());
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

static void plan_lent(struct image_plan *plan, const struct encoder *encoder,
                      const struct rows *rows)
{
    (void)image_plan_plain(plan, rows, encoder->indexing, NULL); /* Integers cannot fail. */
}

static keel_status write_chunk(struct encoder *encoder, const struct image_plan *plan)
{
    struct chunk *chunk = chunk_new(encoder->chunks.scratch->payer,
                                    &(struct chunk_summary){.image_bytes = (uint32_t)plan->bytes});
    if (!chunk)
        return KEEL_E_MEMORY;
    /* A new block is unlikely to be in cache; its cells are fetched while the filter is built. */
    const char *image = (const char *)chunk->tail;
    struct lookahead cells;
    cells.count = 0;
    lookahead_add(&cells, (struct byte_range){image, image + plan->index.filter_at});
    image_write(chunk, &encoder->rows, plan, &cells);
    return add_chunk(encoder, chunk);
}

struct chunk *encoder_lend(struct rows *rows, struct encoder *encoder)
{
    struct image_plan plan;
    rows->count = min_size(FIRST_GUESS_ROWS, max_rows());
    plan_lent(&plan, encoder, rows);
    rows->count = rows_to_fill(&plan, CHUNK_IMAGE_BYTES);
    plan_lent(&plan, encoder, rows);
    struct chunk *chunk = chunk_new(encoder->chunks.scratch->payer,
                                    &(struct chunk_summary){.image_bytes = (uint32_t)plan.bytes});
    size_t used = index_cells_at(rows->shape, &plan.index);
    for (unsigned field = 0; chunk && field < rows->fields; field++) {
        rows->field[field].ints = chunk->tail + used / sizeof *chunk->tail;
        used += plan.layouts[field].bytes;
    }
    if (chunk) {
        prefetch_range(chunk->tail, index_cells_at(rows->shape, &plan.index));
        prefetch_range((char *)chunk->tail + used, plan.bytes - used);
    }
    return chunk;
}

keel_status encoder_accept(struct encoder *encoder, struct chunk *chunk, const struct rows *rows,
                           struct lookahead *ahead)
{
    struct image_plan plan;
    plan_lent(&plan, encoder, rows);
    image_write(chunk, rows, &plan, ahead);
    return add_chunk(encoder, chunk);
}

/* Plans a chunk from row `*done`, and either writes it or makes a better guess at its rows. */
static keel_status try_chunk(struct encoder *encoder, size_t *done, struct scratch *scratch)
{
    size_t limit = CHUNK_IMAGE_BYTES;
    struct image_plan plan;
    plan.first = *done;
    plan.count = (uint32_t)min_size(encoder->rows.count - *done, encoder->chunk_rows);
    TRY(image_plan(&plan, &encoder->rows, encoder->indexing, scratch));
    /* Where some rows are far larger than others, a guess from the average would be a poor one. */
    if (plan.bytes > limit + limit / 8 && encoder->rows.shape->bytes_fields != 0) {
        uint32_t planned = plan.count;
        TRY(fit_bytes(&plan.count, &encoder->rows, plan.first, limit));
        if (plan.count != planned)
            TRY(image_plan(&plan, &encoder->rows, encoder->indexing, scratch));
    }
    size_t guess = rows_to_fill(&plan, limit);
    if (plan.bytes > limit && plan.count > 1) {
        encoder->chunk_rows = guess;
        encoder->overshot = true;
    } else if (plan.bytes < limit - limit / 32 && plan.count == encoder->chunk_rows &&
               guess > plan.count && !encoder->overshot) {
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

/* The same for a paged one. A single leaf is a chunk as it is. */
static keel_status try_paged_chunk(struct encoder *encoder, size_t *done, bool flush,
                                   struct scratch *scratch)
{
    struct paged_plan plan;
    TRY(paged_plan(&plan, &encoder->rows, *done, &encoder->leaf_rows, scratch));
    encoder->chunk_rows =
        min_size(plan.count + plan.count / (plan.is_full ? 16 : 2) + 1, max_rows());
    if (plan.count == 0)
        return try_chunk(encoder, done, scratch);
    if (!plan.is_full && !flush)
        return KEEL_OK;
    *done += plan.count;
    if (plan.leaf_count == 1)
        return write_chunk(encoder, plan.leaves);
    struct chunk *chunk = chunk_new(encoder->chunks.scratch->payer,
                                    &(struct chunk_summary){.image_bytes = (uint32_t)plan.bytes});
    if (!chunk)
        return KEEL_E_MEMORY;
    paged_write(chunk, &encoder->rows, &plan);
    return add_chunk(encoder, chunk);
}

keel_status encoder_drain(struct encoder *encoder, bool flush)
{
    keel_status status = KEEL_OK;
    size_t done = 0;
    while (status == KEEL_OK && encoder->rows.count - done >= (flush ? 1 : encoder->chunk_rows)) {
        uint64_t buffer[256];
        struct scratch scratch;
        scratch_init(&scratch, encoder->chunks.scratch->payer, buffer, sizeof buffer);
        status = encoder->leaf_rows != 0 ? try_paged_chunk(encoder, &done, flush, &scratch)
                                         : try_chunk(encoder, &done, &scratch);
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
