#include "spine/stream/merge_two_way.h"

#include "spine/stream/decode.h"

enum {
    MIN_SHARE = 16 /* A source with less than this part of the rows is not interleaved. */
};

/* The rest of a source's current chunk, if each field is either as `form` has it, or plain. */
static bool open_segment(struct cells_in *segment, const struct merge_stream *stream,
                         const struct source *source, const struct rows *form)
{
    if (!position_before(source->at, source->end))
        return false;
    struct chunk *chunk = source->run->entries[source->at.chunk].chunk;
    const struct column *image = NULL;
    if (chunk_open(&image, stream->loans, stream->shape, chunk) != KEEL_OK)
        return false; /* The merge stream will meet the same error. */
    const uint64_t *cells[FIELD_TIME] = {NULL};
    for (unsigned field = 0; field < form->fields; field++) {
        const struct column *column = &image[field];
        uint64_t value = 0;
        if (form->field[field].constant) {
            if (!decode_constant(&value, stream->shape, &stream->selection->floor, image,
                                 &chunk->summary, field) ||
                value != form->field[field].value)
                return false;
        } else if (field < FIELD_TIME && column_is_plain(column)) {
            cells[field] = (const uint64_t *)image_at(image, column->at) + source->at.row;
        } else {
            return false;
        }
    }
    *segment = (struct cells_in){cells[FIELD_KEY], cells[FIELD_VAL],
                                 source_end_row(source, source->at.chunk) - source->at.row};
    return segment->keys != NULL;
}

/* How many of `wanted` rows to merge next. Neither segment may run out before the last of them. */
static size_t rows_within(const struct cells_in *a, const struct cells_in *b, size_t wanted)
{
    size_t rows = min_size(min_size(a->count, b->count), wanted);
    if (rows >= TWO_WAY_ROWS)
        return rows / TWO_WAY_ROWS * TWO_WAY_ROWS;
    /* Look no further than has been prefetched. */
    uint32_t a_count = (uint32_t)min_size(a->count, TWO_WAY_ROWS);
    uint32_t b_count = (uint32_t)min_size(b->count, TWO_WAY_ROWS);
    uint64_t a_last = a->keys[a_count - 1];
    uint64_t b_last = b->keys[b_count - 1];
    rows = a_last <= b_last
               ? a_count + narrow_search(b->keys, 0, b_count, a_last, sizeof a_last)
               : b_count + narrow_search(a->keys, 0, a_count, b_last + 1, sizeof b_last);
    return min_size(rows, wanted);
}

/* Fills `rows` from the two sources, and moves them on. */
static bool merge_rows(struct rows *rows, struct merge_stream *stream, struct source *sources)
{
    size_t total_a = 0;
    for (size_t done = 0; done < rows->count;) {
        struct cells_in a;
        struct cells_in b;
        if (!open_segment(&a, stream, &sources[0], rows) ||
            !open_segment(&b, stream, &sources[1], rows))
            return false;
        size_t count = rows_within(&a, &b, rows->count - done);
        struct cells_out out = {rows->field[FIELD_KEY].ints + done,
                                a.vals ? rows->field[FIELD_VAL].ints + done : NULL};
        size_t from_a = rows->shape->kernels->merge_two_way(out, a, b, count);
        size_t taken[] = {from_a, count - from_a};
        for (size_t i = 0; i < 2; i++)
            sources[i].at = run_position(sources[i].run, sources[i].at.chunk,
                                         sources[i].at.row + (uint32_t)taken[i]);
        total_a += from_a;
        done += count;
    }
    return min_size(total_a, rows->count - total_a) >= rows->count / MIN_SHARE;
}

/* Rows with equal keys may be out of order, or need to be consolidated. */
static keel_status keys_differ(bool *differ, struct loans *loans, const struct rows *rows,
                               const struct source *sources)
{
    const uint64_t *keys = rows->field[FIELD_KEY].ints;
    *differ = rows->shape->kernels->count_repeats(keys, rows->count) == 0;
    for (size_t i = 0; *differ && i < 2; i++) {
        struct pair next;
        if (!position_before(sources[i].at, sources[i].end))
            continue;
        TRY(run_pair(&next, loans, rows->shape, sources[i].run, sources[i].at));
        *differ = next.key.u64 != keys[rows->count - 1];
    }
    return KEEL_OK;
}

keel_status merge_two_way(bool *merged, struct merge_stream *stream, struct encoder *encoder)
{
    *merged = false;
    const struct shape *shape = stream->shape;
    if (stream->heap_count != 2 || encoder->rows.count != 0 || shape->bytes_fields != 0 ||
        shape->compact || stream->rows_left < encoder->chunk_rows)
        return KEEL_OK;
    struct source *originals[] = {&stream->sources[stream->heap[0]],
                                  &stream->sources[stream->heap[1]]};
    struct source sources[] = {*originals[0], *originals[1]};
    struct chunk *first = sources[0].run->entries[sources[0].at.chunk].chunk;
    const struct column *image = NULL;
    TRY(chunk_open(&image, stream->loans, shape, first));
    struct rows rows;
    rows_init(&rows, shape, 0);
    for (unsigned field = FIELD_VAL; field < shape->fields; field++)
        rows.field[field].constant =
            decode_constant(&rows.field[field].value, stream->shape, &stream->selection->floor,
                            image, &first->summary, field);
    struct cells_in segment;
    if (!open_segment(&segment, stream, &sources[0], &rows) ||
        !open_segment(&segment, stream, &sources[1], &rows))
        return KEEL_OK;

    struct chunk *chunk = encoder_lend(&rows, encoder);
    if (!chunk)
        return KEEL_E_MEMORY;
    for (unsigned field = FIELD_KEY; field < FIELD_TIME; field++)
        if (!rows.field[field].constant)
            prefetch_range(rows.field[field].ints,
                           min_size(rows.count, TWO_WAY_ROWS) * sizeof(uint64_t));
    stream->ahead.count = 0;
    for (size_t i = 0; i < 2; i++)
        merge_stream_look_ahead(stream, originals[i], 2 * rows.count);
    keel_status status = KEEL_OK;
    if (merge_rows(&rows, stream, sources))
        status = keys_differ(merged, stream->loans, &rows, sources);
    if (status != KEEL_OK || !*merged) {
        chunk_release(chunk);
        return status;
    }
    originals[0]->at = sources[0].at;
    originals[1]->at = sources[1].at;
    TRY(encoder_accept(encoder, chunk, &rows, &stream->ahead));
    return merge_stream_moved(stream, rows.count);
}
