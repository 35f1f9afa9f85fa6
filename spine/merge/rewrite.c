#include "spine/merge/rewrite.h"

#include "spine/merge/zip.h"

/* Past this, the rows that refer to composed diffs are written out, so that those can be freed. */
enum {
    COMPOSED_BYTES = 1024 * 1024
};

#ifdef KEEL_TESTING
static void drop_row(struct rows *rows, size_t row)
{
    for (; row + 1 < rows->count; row++)
        for (unsigned field = 0; field < rows->fields; field++)
            rows_keep(rows, field, row, &(uint32_t){1}, 1);
    rows->count--;
}

/* Damages the rows from `first` on. */
static void plant_bugs(struct rows *rows, size_t first)
{
    const struct shape *shape = rows->shape;
    if (rows->count == first)
        return;
    if (SEAM_MUTANT(MUTANT_DROP_UPDATE))
        rows->count--;
    if (SEAM_MUTANT(MUTANT_ALTER_VALUE) && shape->stated.val == KEEL_U64)
        rows_append_ints(rows, FIELD_VAL)[-1]++;
    bool swap = SEAM_MUTANT(MUTANT_SWAP_DIFFS);
    if (shape->stated.diff || !(swap || SEAM_MUTANT(MUTANT_DROP_PAIR)))
        return;
    uint64_t *diffs = rows_append_ints(rows, shape->first_diff) - rows->count;
    uint64_t diff = diffs[first];
    for (size_t row = first + 1; row < rows->count; row++) {
        if (swap ? diffs[row] == diff : diffs[row] + diff != 0)
            continue;
        diffs[first] = diffs[row];
        diffs[row] = diff;
        if (!swap) {
            drop_row(rows, row);
            drop_row(rows, first);
        }
        return;
    }
}
#else
static void plant_bugs(struct rows *rows, size_t first)
{
    (void)rows;
    (void)first;
}
#endif

/* Sizes the buffers once, so that they do not grow in steps. */
static keel_status reserve(struct weave *weave, struct encoder *encoder, struct pile *pile)
{
    size_t window = WINDOW_ROWS + WINDOW_ROWS / 8;
    TRY(pile_expect(pile, weave->rows_left * weave->shape->fields * sizeof(uint64_t)));
    TRY(rows_reserve(&encoder->rows, pile, min_u64(weave->rows_left, 2 * window)));
    if (weave->heap_count < 2)
        return KEEL_OK;
    TRY(rows_reserve(&weave->window, pile, min_u64(weave->rows_left, window)));
    return sorter_reserve(&weave->consolidator.sorter, pile, min_u64(weave->rows_left, window));
}

static keel_status pump(struct rewrite *rewrite, struct weave *weave, struct encoder *encoder)
{
    for (bool zipping = rewrite->reuse; weave_peek(weave);) {
        struct chunk *whole = NULL;
        if (rewrite->reuse)
            TRY(weave_reuse(&whole, weave));
        if (whole) {
            rewrite->reused_chunks++;
            TRY(encoder_reuse(encoder, whole));
            continue;
        }
        if (zipping)
            TRY(zip_chunk(&zipping, weave, encoder));
        if (zipping)
            continue;
        if (encoder->rows.capacity == 0)
            TRY(reserve(weave, encoder, encoder->chunks.pile));
        size_t first = encoder->rows.count;
        TRY(weave_next(weave, &encoder->rows, WINDOW_ROWS));
        if (rewrite->is_slice)
            plant_bugs(&encoder->rows, first);
        bool flush = weave->consolidator.composed.allocated_bytes > COMPOSED_BYTES;
        TRY(encoder_drain(encoder, flush));
        if (flush)
            weave_clear(weave);
    }
    return encoder_drain(encoder, true);
}

keel_status rewrite_run(struct run **run, struct rewrite *rewrite, struct pile *pile)
{
    *run = NULL;
    struct weave weave;
    TRY(weave_init(&weave, rewrite->shape, pile, &rewrite->selection, rewrite->source_count));
    weave.reuse = rewrite->reuse;
    TRY(weave_start(&weave, rewrite->sources, rewrite->source_count));
    rewrite->input_rows = weave.rows_left;

    struct encoder encoder;
    encoder_init(&encoder, rewrite->shape, pile, max_u64(rewrite->run_rows, weave.rows_left));
    encoder.place = rewrite->place;
    encoder.context = rewrite->context;
    keel_status status = pump(rewrite, &weave, &encoder);
    rewrite->wraps = weave.consolidator.wraps;
    weave_clear(&weave);
    return chunks_finish(run, &encoder.chunks, rewrite->shape, status);
}
