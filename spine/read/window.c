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
    window->places = NULL;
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

static void note_stretch(struct stretch *longest, const struct run *run, uint64_t first,
                         uint64_t end)
{
    if (end > first && end - first > longest->rows)
        *longest = (struct stretch){stretch_tag(run->totals.rows),
                                    (uint32_t)min_u64(end - first, UINT32_MAX), first};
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
        if (end > crossing->first_rows[i])
            note_stretch(&longest, run, first, end);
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

static uint64_t rows_behind(const struct reading *reading, size_t index)
{
    const struct source *source = &reading->sources[index];
    uint64_t start = run_rows_before(source->run, reading_start(reading, index));
    return max_u64(run_rows_before(source->run, source->end), start) - start;
}

/* Moves each source's `at` to about `size` rows in all before their ends. Each offers a share of
 * that, and the window begins at the greatest pair at which an offer does. */
static keel_status choose_start(const struct reading *reading, uint64_t total, size_t size)
{
    SCOPED_LOANS(loans);
    struct boundary start = {0};
    struct source *chosen = NULL;
    for (size_t i = 0; i < reading->count; i++) {
        struct source *source = &reading->sources[i];
        uint64_t rows = rows_behind(reading, i);
        uint64_t offer = max_u64(size * rows / total, size / reading->count) + 1;
        source->at = rows != 0 ? reading_start(reading, i) : source->end;
        if (rows <= offer)
            continue;
        source->stop =
            run_position_of(source->run, run_rows_before(source->run, source->end) - offer);
        struct pair first;
        TRY(run_pair(&first, &loans, reading->shape, source->run, source->stop));
        if (!chosen || pair_compare(reading->shape, &first, &start.pair) > 0) {
            chosen = source;
            start.pair = first;
        }
    }
    for (size_t i = 0; chosen && i < reading->count; i++) {
        struct source *source = &reading->sources[i];
        struct position found = source->end;
        if (position_before(source->at, source->end))
            TRY(run_seek(&found, reading->shape, source->run, &start));
        /* Even a damaged run gives up the rows that it offered. */
        struct position latest = source == chosen ? source->stop : source->end;
        if (position_before(source->at, found))
            source->at = position_before(found, latest) ? found : latest;
    }
    return KEEL_OK;
}

/* Reads the last rows before the sources' ends, and moves those back past them. */
static keel_status read_back(struct window *window, const struct reading *reading,
                             struct position *firsts, uint64_t total, size_t size)
{
    struct merge_stream *stream = &window->stream;
    TRY(choose_start(reading, total, size));
    if (window->ahead)
        read_ahead_back(reading->sources, reading->count, size);
    TRY(merge_stream_start(stream, reading->sources, reading->count));
    for (size_t i = 0; i < reading->count; i++)
        firsts[i] = reading->sources[i].at;
    while (merge_stream_peek(stream))
        TRY(merge_stream_next(stream, &window->rows, WINDOW_ROWS));
    for (size_t i = 0; i < reading->count; i++)
        reading->sources[i].end = firsts[i];
    return KEEL_OK;
}

static uint64_t all_rows_behind(const struct reading *reading)
{
    uint64_t rows = 0;
    for (size_t i = 0; i < reading->count; i++)
        rows += rows_behind(reading, i);
    return rows;
}

static void note_crossing_back(const struct window *window, const struct reading *reading,
                               const struct position *stops, uint64_t crossed)
{
    struct stretch longest = {0};
    for (size_t i = 0; i < reading->count; i++) {
        const struct run *run = reading->sources[i].run;
        note_stretch(&longest, run, run_rows_before(run, reading->sources[i].end),
                     run_rows_before(run, stops[i]));
    }
    traffic_note_crossing(window->traffic, crossed, longest);
}

keel_status window_fill_back(struct window *window, const struct reading *reading, size_t *size)
{
    struct merge_stream *stream = &window->stream;
    size_t count = reading->count;
    if (!window->places && !(window->places = scratch_take(stream->consolidator.scratch,
                                                           3 * count * sizeof *window->places)))
        return KEEL_E_MEMORY;
    struct position *ends = window->places;
    struct position *stops = ends + count;
    for (size_t i = 0; i < count; i++) {
        struct source *source = &reading->sources[i];
        ends[i] = source->end;
        if (position_before(source->at, source->end))
            source->end = source->at;
        stops[i] = source->end;
    }
    window->rows.count = window->lent.count = 0;
    size_t older_loans = loans_count(stream->loans);
    keel_status status = KEEL_OK;
    uint64_t total = all_rows_behind(reading);
    uint64_t crossed = 0;
    for (uint64_t left = total; left != 0 && window->rows.count == 0 && status == KEEL_OK;
         left = all_rows_behind(reading)) {
        crossed = total - left;
        merge_stream_clear(stream);
        loans_sweep(stream->loans, older_loans); /* Those of dead rows. */
        *size = min_size(*size, WINDOW_ROWS);
        status = read_back(window, reading, stops + count, left, *size);
        *size = window->rows.count != 0 ? 2 * *size : size_after_none(*size, crossed);
    }
    if (window->rows.count == 0)
        crossed = total;
    if (status == KEEL_OK && window->traffic && crossed >= MIN_CROSSED_ROWS)
        note_crossing_back(window, reading, stops, crossed);
    for (size_t i = 0; i < count; i++) {
        reading->sources[i].at = stops[i];
        reading->sources[i].end = ends[i];
    }
    TRY(status);
    return merge_stream_start(stream, reading->sources, count);
}

void window_sweep_loans(const struct window *window)
{
    struct loans *loans = window->stream.loans;
    const struct rows *rows = &window->rows;
    merge_stream_mark_loans(&window->stream);
    for (unsigned field = 0; field < rows->shape->fields; field++)
        if (shape_is_bytes(rows->shape, field))
            loans_mark_cells(loans, rows->field[field].bytes, rows->count);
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
