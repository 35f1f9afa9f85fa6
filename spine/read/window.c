#include "spine/read/window.h"

enum {
    CROSSING_SOURCES = 64, /* The oldest. */
    CROSSING_WINDOW_ROWS = 512,
};

#define MIN_CROSSED_ROWS SEAM_LIMIT(window_rows, 128)

keel_status window_init(struct window *window, const struct shape *shape, struct scratch *scratch,
                        struct loans *loans, const struct selection *selection, size_t sources)
{
    rows_init(&window->rows, shape, 0);
    window->lent.count = 0;
    window->spare = NULL;
    window->spare_rows = 0;
    window->traffic = NULL;
    window->ahead = NULL;
    return merge_stream_init(&window->stream, shape, scratch, loans, selection, sources);
}

/* Where each source was when a window first came up empty. */
struct crossing {
    uint64_t rows_left; /* In the stream. */
    size_t count;
    uint64_t first_rows[CROSSING_SOURCES];
};

static void crossing_begin(struct crossing *crossing, const struct merge_stream *stream)
{
    crossing->rows_left = stream->rows_left;
    crossing->count = min_size(stream->source_count, CROSSING_SOURCES);
    for (size_t i = 0; i < crossing->count; i++)
        crossing->first_rows[i] = run_rows_before(stream->sources[i].run, stream->sources[i].at);
}

/* Reports the stretch of the source that has moved furthest. That first window had `skipped`
 * rows. */
static void crossing_end(const struct crossing *crossing, const struct window *window,
                         uint64_t skipped)
{
    const struct merge_stream *stream = &window->stream;
    uint64_t crossed = crossing->rows_left - stream->rows_left - window->rows.count;
    struct stretch longest = {0};
    for (size_t i = 0; crossed >= MIN_CROSSED_ROWS && i < crossing->count; i++) {
        const struct run *run = stream->sources[i].run;
        uint64_t first = crossing->first_rows[i] - min_u64(crossing->first_rows[i], skipped);
        uint64_t end = run_rows_before(run, stream->sources[i].at);
        if (end > crossing->first_rows[i] && end - first > longest.rows)
            longest = (struct stretch){stretch_tag(run->totals.rows),
                                       (uint32_t)min_u64(end - first, UINT32_MAX), first};
    }
    if (longest.rows != 0)
        traffic_note_crossing(window->traffic, crossed, longest);
}

/* A seek that lands among dead rows wants only the first live one, so windows grow quickly to a
 * size that is efficient, and then slowly. */
static size_t size_after_none(size_t size, uint64_t crossed)
{
    return max_size(size, min_u64(4 * size, max_u64(CROSSING_WINDOW_ROWS, crossed / 4)));
}

keel_status window_fill(struct window *window, size_t *size)
{
    struct merge_stream *stream = &window->stream;
    uint64_t rows_left = stream->rows_left;
    struct loans *loans = stream->loans;
    size_t older_loans = loans_count(loans);
    struct crossing crossing;
    crossing.count = 0;
    window->rows.count = 0;
    window->lent.count = 0;
    while (window->rows.count == 0 && merge_stream_peek(stream)) {
        if (stream->rows_left != rows_left && crossing.count == 0 && window->traffic)
            crossing_begin(&crossing, stream);
        merge_stream_clear(stream);
        if (loans_count(loans) > older_loans) { /* Those of dead rows. */
            merge_stream_mark_loans(stream);
            loans_sweep(loans, older_loans);
        }
        *size = min_size(*size, WINDOW_ROWS);
        if (window->ahead)
            read_ahead_step(window->ahead, stream->sources, stream->source_count, *size);
        loans->is_pass = *size == WINDOW_ROWS;
        keel_status status = merge_stream_next(stream, &window->rows, *size);
        loans->is_pass = false;
        *size = window->rows.count != 0 ? 2 * *size
                                        : size_after_none(*size, rows_left - stream->rows_left);
        if (status != KEEL_OK) {
            window->rows.count = 0;
            return status;
        }
    }
    if (crossing.count != 0)
        crossing_end(&crossing, window, rows_left - crossing.rows_left);
    return KEEL_OK;
}

void window_sweep_loans(const struct window *window)
{
    struct loans *loans = window->stream.loans;
    const struct rows *rows = &window->rows;
    for (unsigned field = 0; field < rows->shape->fields; field++)
        for (size_t row = 0; shape_is_bytes(rows->shape, field) && row < rows->count; row++)
            loans_mark_byte(loans, rows_cell(rows, field, row).data);
    merge_stream_mark_loans(&window->stream);
    loans_sweep(loans, 0);
}

keel_status window_lend(struct window *window)
{
    struct rows *rows = &window->rows;
    if (window->lent.count == rows->count)
        return KEEL_OK;
    size_t words = rows_lend_words(rows->shape);
    if (words != 0 && window->spare_rows < rows->count) {
        uint64_t *spare = scratch_take(window->stream.consolidator.scratch,
                                       rows->capacity * words * sizeof *spare);
        if (!spare)
            return KEEL_E_MEMORY;
        window->spare = spare;
        window->spare_rows = rows->capacity;
    }
    window->lent = rows_lend(rows, window->spare);
    return KEEL_OK;
}
