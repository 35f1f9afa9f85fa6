#include "spine/stream/merge_two_way.h"

#include "spine/stream/decode.h"

enum {
    LANES = 4, /* Each step waits for the one before, so independent parts go side by side. */
    LONG_LANE_ROWS = 128,
    LONG_ROWS = LANES * LONG_LANE_ROWS,

    LINE_CELLS = CACHE_LINE / sizeof(uint64_t),
    MIN_SHARE = 16, /* A source with less than this part of the rows is not interleaved. */
};

/* Keys and values; `vals` is NULL if they are constant. */
struct cells_in {
    const uint64_t *keys;
    const uint64_t *vals;
    size_t count;
};

struct cells_out {
    uint64_t *keys;
    uint64_t *vals;
};

/* The rest of a source's current chunk, if each field is either as `form` has it, or plain. */
static bool open_segment(struct cells_in *segment, const struct merge_stream *stream,
                         const struct source *source, const struct rows *form)
{
    if (!position_before(source->at, source->end))
        return false;
    struct chunk *chunk = source->run->entries[source->at.chunk].chunk;
    const struct column *image = NULL;
    if (chunk_open(&image, stream->shape, chunk) != KEEL_OK)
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

/* How many of the first `count` merged rows come from `a`, which wins ties.  */
SPECIALISED size_t merge_path(struct cells_in a, struct cells_in b, size_t count)
{
    size_t low = count - min_size(count, b.count);
    size_t left = min_size(count, a.count) - low + 1;
    for (size_t half = left / 2; half > 0; left -= half, half = left / 2)
        low += half & (0 - (size_t)(a.keys[low + half - 1] <= b.keys[count - low - half]));
    return low;
}

/* How many of `wanted` rows to merge next. Neither segment may run out before the last of them. */
static size_t rows_within(const struct cells_in *a, const struct cells_in *b, size_t wanted)
{
    size_t rows = min_size(min_size(a->count, b->count), wanted);
    if (rows >= LONG_ROWS)
        return rows / LONG_ROWS * LONG_ROWS;
    /* Look no further than has been prefetched. */
    uint32_t a_count = (uint32_t)min_size(a->count, LONG_ROWS);
    uint32_t b_count = (uint32_t)min_size(b->count, LONG_ROWS);
    uint64_t a_last = a->keys[a_count - 1];
    uint64_t b_last = b->keys[b_count - 1];
    rows = a_last <= b_last
               ? a_count + narrow_search(b->keys, 0, b_count, a_last, sizeof a_last)
               : b_count + narrow_search(a->keys, 0, a_count, b_last + 1, sizeof b_last);
    return min_size(rows, wanted);
}

/* These may point past the end. */
SPECIALISED void prefetch_cell(const uint64_t *cells, size_t index)
{
    __builtin_prefetch((const void *)((uintptr_t)cells + index * sizeof *cells));
}

/* Of the block of rows after this one, brings in the part that matches `row` of this one's lanes.
 */
SPECIALISED void prefetch_next(const uint64_t *out, const uint64_t *a, const uint64_t *b,
                               size_t row, size_t lane_rows)
{
    prefetch_cell(a, LANES / 2 * (lane_rows + row));
    prefetch_cell(b, LANES / 2 * (lane_rows + row));
    prefetch_cell(out, LANES * (lane_rows + row));
    prefetch_cell(out, LANES * (lane_rows + row) + LINE_CELLS);
}

/* Writes a row of a lane, of whose predecessors `*in_a` came from `a`. */
SPECIALISED void step(struct cells_out out, struct cells_in a, struct cells_in b, size_t row,
                      size_t lane_start, size_t *in_a, bool vals)
{
    size_t at = lane_start + row;
    ptrdiff_t in_b = (ptrdiff_t)(row - *in_a); /* From the start of the lane. */
    const uint64_t *b_key = b.keys + lane_start + in_b;
    const uint64_t *b_val = vals ? b.vals + lane_start + in_b : b_key;
    uint64_t key = a.keys[*in_a];
    uint64_t val = vals ? a.vals[*in_a] : 0;
#ifdef __x86_64__ /* Compilers would make a branch of this, which is wrong half the time. */
    __asm__("cmp %[key], %[b_key]\n\t"
            "cmovb %[b_key], %[key]\n\t"
            "cmovb %[b_val], %[val]\n\t"
            "sbb $-1, %[in_a]"
            : [key] "+&r"(key), [val] "+&r"(val), [in_a] "+r"(*in_a)
            : [b_key] "m"(*b_key), [b_val] "m"(*b_val)
            : "cc");
#else
    bool from_b = *b_key < key;
    key = from_b ? *b_key : key;
    val = vals && from_b ? *b_val : val;
    *in_a += !from_b;
#endif
    out.keys[at] = key;
    if (vals)
        out.vals[at] = val;
}

static struct cells_in skip_in(struct cells_in in, size_t rows)
{
    return (struct cells_in){in.keys + rows, in.vals ? in.vals + rows : NULL, in.count - rows};
}

static struct cells_out skip_out(struct cells_out out, size_t rows)
{
    return (struct cells_out){out.keys + rows, out.vals ? out.vals + rows : NULL};
}

/* Merges the first `lanes * lane_rows` rows, and returns how many came from `a`. */
SPECIALISED size_t merge_block(struct cells_out out, struct cells_in a, struct cells_in b,
                               size_t lanes, size_t lane_rows, bool vals)
{
    size_t in_a[LANES] = {0};
#pragma GCC unroll 4
    for (size_t lane = 1; lane < lanes; lane++)
        in_a[lane] = merge_path(a, b, lane * lane_rows);
#pragma GCC unroll 1
    for (size_t row = 0; row < lane_rows; row++) {
        if (lanes == LANES && row % (2 * LINE_CELLS / LANES) == 0) {
            prefetch_next(out.keys, a.keys, b.keys, row, lane_rows);
            if (vals)
                prefetch_next(out.vals, a.vals, b.vals, row, lane_rows);
        }
#pragma GCC unroll 4
        for (size_t lane = 0; lane < lanes; lane++)
            step(out, a, b, row, lane * lane_rows, &in_a[lane], vals);
    }
    return in_a[lanes - 1];
}

/* Kept out of line, where its loop has every register. */
__attribute__((noinline)) static size_t
merge_long(const struct cells_out *out, const struct cells_in *a, const struct cells_in *b)
{
    return a->vals ? merge_block(*out, *a, *b, LANES, LONG_LANE_ROWS, true)
                   : merge_block(*out, *a, *b, LANES, LONG_LANE_ROWS, false);
}

/* The same for `count` rows. */
static size_t merge_cells(struct cells_out out, struct cells_in a, struct cells_in b, size_t count)
{
    size_t a_count = a.count;
    while (count > 0) {
        size_t rows = 1;
        size_t from_a = 0;
        if (count >= LONG_ROWS) {
            rows = LONG_ROWS;
            from_a = merge_long(&out, &a, &b);
        } else if (count >= LANES) {
            rows = count / LANES * LANES;
            from_a = merge_block(out, a, b, LANES, count / LANES, a.vals);
        } else {
            from_a = merge_block(out, a, b, 1, 1, a.vals);
        }
        out = skip_out(out, rows);
        a = skip_in(a, from_a);
        b = skip_in(b, rows - from_a);
        count -= rows;
    }
    return a_count - a.count;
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
        size_t from_a = merge_cells(out, a, b, count);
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
static keel_status keys_differ(bool *differ, const struct rows *rows, const struct source *sources)
{
    const uint64_t *keys = rows->field[FIELD_KEY].ints;
    *differ = rows->shape->kernels->count_repeats(keys, rows->count) == 0;
    for (size_t i = 0; *differ && i < 2; i++) {
        struct pair next;
        if (!position_before(sources[i].at, sources[i].end))
            continue;
        TRY(run_pair(&next, rows->shape, sources[i].run, sources[i].at));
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
    const struct chunk *first = sources[0].run->entries[sources[0].at.chunk].chunk;
    struct rows rows;
    rows_init(&rows, shape, 0);
    for (unsigned field = FIELD_VAL; field < shape->fields; field++)
        rows.field[field].constant =
            decode_constant(&rows.field[field].value, stream->shape, &stream->selection->floor,
                            chunk_peek(first), &first->summary, field);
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
                           min_size(rows.count, LONG_ROWS) * sizeof(uint64_t));
    stream->ahead.count = 0;
    for (size_t i = 0; i < 2; i++)
        merge_stream_look_ahead(stream, originals[i], 2 * rows.count);
    keel_status status = KEEL_OK;
    if (merge_rows(&rows, stream, sources))
        status = keys_differ(merged, &rows, sources);
    if (status != KEEL_OK || !*merged) {
        chunk_release(chunk);
        return status;
    }
    originals[0]->at = sources[0].at;
    originals[1]->at = sources[1].at;
    TRY(encoder_accept(encoder, chunk, &rows, &stream->ahead));
    return merge_stream_moved(stream, rows.count);
}
