#include "spine/read/cursor.h"

enum {
    NEAR_ROWS = 32, /* Reading this many costs about as much as seeking past them. */
};

#define COLLATED_ROWS SEAM_LIMIT(window_rows, 96) /* A key with more is streamed. */

/* The first row from `first` on that is past the boundary. Gallops, since it is usually near. */
static size_t search_window(const keel_cursor *cursor, size_t first,
                            const struct boundary *boundary)
{
    size_t end = cursor->window.rows.count;
    for (size_t step = 1; first + step <= end; first += step, step *= 2) {
        if (!row_precedes(cursor, first + step - 1, boundary)) {
            end = first + step - 1;
            break;
        }
    }
    return cursor_bisect(cursor, first, end, boundary);
}

static inline size_t find_pair_end(const keel_cursor *cursor)
{
    const struct rows *rows = &cursor->window.rows;
    size_t next = cursor->at + 1;
    if (next == rows->count ||
        !same_cell(cursor, FIELD_VAL, next, rows_cell(rows, FIELD_VAL, cursor->at)) ||
        !same_cell(cursor, FIELD_KEY, next, cursor->key))
        return next;
    struct boundary boundary = {rows_pair(rows, cursor->at), .after = true};
    return search_window(cursor, next + 1, &boundary);
}

/* If `at` has left the window, fills the next. */
static keel_status refill(keel_cursor *cursor)
{
    const struct rows *rows = &cursor->window.rows;
    if (cursor->at < rows->count || cursor->detached || !merge_stream_peek(&cursor->window.stream))
        return KEEL_OK;
    bool follows = rows->count != 0;
    keel_datum last = follows ? rows_cell(rows, FIELD_KEY, rows->count - 1) : datum_int(0);
    cursor->at = 0;
    cursor->seeks_served = 0;
    TRY(window_fill(&cursor->window, &cursor->window_size));
    if (follows && rows->count != 0)
        cursor->opens_key = !same_cell(cursor, FIELD_KEY, 0, last);
    return KEEL_OK;
}

keel_status cursor_seek_sources(keel_cursor *cursor, const struct boundary *boundary, bool forward)
{
    const struct shape *shape = cursor->reading.shape;
    struct source *sources = cursor->reading.sources;
    struct search *searches = cursor->searches;
    size_t count = cursor->reading.count;
    for (size_t i = 0; i < count; i++) {
        searches[i].run = NULL;
        if (!forward || (position_before(sources[i].at, sources[i].end) &&
                         boundary_follows(shape, boundary, &sources[i].head)))
            TRY(search_chunks(&searches[i], shape, sources[i].run, boundary));
    }
    for (size_t i = 0; i < count; i++)
        if (searches[i].run)
            TRY(search_samples(&searches[i], &cursor->loans, shape, boundary));
    for (size_t i = 0; i < count; i++) {
        if (!searches[i].run)
            continue;
        struct position position = search_rows(&searches[i], shape, boundary);
        struct position start = reading_start(&cursor->reading, i);
        sources[i].at = position_before(start, position) ? position : start;
    }
    return KEEL_OK;
}

/* Starts the merge stream again at a boundary, or at the start if that is NULL. */
static keel_status restart(keel_cursor *cursor, const struct boundary *boundary, bool forward)
{
    const struct reading *reading = &cursor->reading;
    struct merge_stream *stream = &cursor->window.stream;
    uint64_t rows_left = stream->rows_left;
    cursor->window.rows.count = 0;
    cursor->at = cursor->back_size = 0;
    cursor->detached = false;
    cursor->opens_key = !boundary || boundary->whole_key;
    if (boundary)
        TRY(cursor_seek_sources(cursor, boundary, forward));
    for (size_t i = 0; !boundary && i < reading->count; i++)
        reading->sources[i].at = reading_start(reading, i);
    TRY(merge_stream_start(stream, reading->sources, reading->count));
    /* The window goes on growing while seeks land in it, or just past it. */
    bool near = forward && rows_left - stream->rows_left <= NEAR_ROWS;
    cursor->in_order = cursor->seeks_served >= 2 || near;
    if (!cursor->in_order)
        cursor->window_size = SEEK_ROWS;
    return refill(cursor);
}

/* Moves `at` to the first row past a boundary. A detached cursor seeks only among its key's values.
 */
static keel_status seek(keel_cursor *cursor, const struct boundary *boundary)
{
    size_t count = cursor->window.rows.count;
    bool reachable =
        count != 0 && (row_precedes(cursor, 0, boundary) ||
                       (cursor->opens_key && same_cell(cursor, FIELD_KEY, 0, boundary->pair.key)));
    if (!reachable)
        return restart(cursor, boundary, false);
    bool ahead = cursor->at < count && row_precedes(cursor, cursor->at, boundary);
    cursor->at = search_window(cursor, ahead ? cursor->at + 1 : 0, boundary);
    if (cursor->detached)
        return KEEL_OK;
    cursor->seeks_served += cursor->at < count;
    const struct pair *next = merge_stream_peek(&cursor->window.stream);
    if (cursor->at == count && next && boundary_follows(cursor->reading.shape, boundary, next))
        return restart(cursor, boundary, true);
    return refill(cursor);
}

static size_t rows_found(const struct prober *prober)
{
    size_t rows = 0;
    for (const struct hit *hit = prober->hits; hit < prober->hits_end; hit++)
        rows += hit_may_go_on(prober, hit) ? CHUNK_MAX_ROWS : hit_rows(hit);
    return rows;
}

/* Whether the key that was found closely follows the last. Such keys are cheaper to stream. */
static bool follows_closely(keel_cursor *cursor)
{
    const struct hit *hit = cursor->prober.hits;
    const struct run *run = hit_source(&cursor->prober, hit)->run;
    uint64_t row = hit->entry->rows_before + hit->rows.first;
    bool close = run == cursor->last_run && row - cursor->last_row <= NEAR_ROWS / 2 &&
                 run->totals.rows >= cursor->reading.rows / 8;
    cursor->last_run = run;
    cursor->last_row = row + hit_rows(hit);
    return close;
}

/* Detaches the cursor with the rows of `key`, which may be none, unless they are better streamed.
 */
static keel_status probe(bool *done, keel_cursor *cursor, keel_datum key)
{
    struct prober *prober = &cursor->prober;
    struct window *window = &cursor->window;
    if (!prober->hits) {
        TRY(prober_init(prober, &cursor->reading, &cursor->scratch, &cursor->loans, 1));
        collator_init(&cursor->collator, cursor->reading.shape);
    }
    TRY(prober_find(prober, shape_column_of(cursor->reading.shape, FIELD_KEY, &key), 0, 1));
    size_t rows = rows_found(prober);
    *done = rows == 0 || (rows <= COLLATED_ROWS && !follows_closely(cursor));
    if (!*done)
        return KEEL_OK;
    cursor->detached = cursor->opens_key = true;
    cursor->at = cursor->back_size = cursor->seeks_served = window->rows.count =
        window->lent.count = 0;
    if (rows == 0)
        return KEEL_OK;
    return collate(&window->rows, &(uint32_t){0}, &cursor->collator, &window->stream.consolidator,
                   prober, prober->hits, (size_t)(prober->hits_end - prober->hits), rows);
}

static bool window_spans(const keel_cursor *cursor, const struct boundary *boundary)
{
    size_t count = cursor->window.rows.count;
    return count != 0 && !row_precedes(cursor, count - 1, boundary) &&
           (row_precedes(cursor, 0, boundary) ||
            (cursor->opens_key && same_cell(cursor, FIELD_KEY, 0, boundary->pair.key)));
}

/* Moves `at` to the first row of `key`. If it has none: to the next key, or if `exact` perhaps to
 * none. */
static keel_status seek_key(keel_cursor *cursor, keel_datum key, bool exact)
{
    struct boundary boundary = {.pair.key = key, .whole_key = true};
    if (window_spans(cursor, &boundary))
        return seek(cursor, &boundary);
    bool done = false;
    if (cursor->detached || !cursor->in_order)
        TRY(probe(&done, cursor, key));
    if (done && (exact || cursor->window.rows.count != 0))
        return KEEL_OK;
    return cursor->detached ? restart(cursor, &boundary, false) : seek(cursor, &boundary);
}

static keel_status pass_key(keel_cursor *cursor)
{
    return seek(cursor,
                &(struct boundary){.pair.key = cursor->key, .whole_key = true, .after = true});
}

/* Starts the stream of a detached cursor, after its key. */
static keel_status leave_key(keel_cursor *cursor)
{
    struct boundary after = {.pair.key = cursor->key, .whole_key = true, .after = true};
    TRY(restart(cursor, &after, false));
    cursor->in_order = true;
    return KEEL_OK;
}

static bool note_failure(keel_cursor *cursor, keel_status status)
{
    cursor->failure = status;
    cursor->missed = cursor->unplaced = false;
    if (status != KEEL_OK) {
        cursor->has_key = cursor->has_val = false;
        cursor->window.rows.count = 0;
    }
    return status != KEEL_OK;
}

keel_status cursor_land_on_key(keel_cursor *cursor, keel_status status)
{
    if (note_failure(cursor, status))
        return status;
    cursor->has_key = cursor->has_val = cursor->at < cursor->window.rows.count;
    if (cursor->has_key) {
        cursor->key = rows_cell(&cursor->window.rows, FIELD_KEY, cursor->at);
        cursor->pair_end = find_pair_end(cursor);
    }
    return KEEL_OK;
}

keel_status cursor_land_on_val(keel_cursor *cursor, keel_status status)
{
    if (note_failure(cursor, status))
        return status;
    cursor->has_val = cursor->at < cursor->window.rows.count &&
                      same_cell(cursor, FIELD_KEY, cursor->at, cursor->key);
    if (cursor->has_val)
        cursor->pair_end = find_pair_end(cursor);
    return KEEL_OK;
}

keel_status cursor_earlier_failure(const keel_cursor *cursor)
{
    if (cursor->failure == KEEL_OK)
        return KEEL_OK;
    return FAIL(cursor->failure, "the cursor's last move failed (%s); seek or rewind it",
                keel_status_name(cursor->failure));
}

keel_status keel_cursor_rewind(keel_cursor *cursor)
{
    REQUIRE(cursor);
    cursor_sweep_loans(cursor);
    return cursor_land_on_key(cursor, restart(cursor, NULL, false));
}

keel_status keel_cursor_seek_key(keel_cursor *cursor, keel_datum key)
{
    REQUIRE(cursor);
    TRY(shape_check_datum(cursor->reading.shape, FIELD_KEY, key));
    cursor_sweep_loans(cursor);
    return cursor_land_on_key(cursor, seek_key(cursor, key, false));
}

keel_status keel_cursor_find_key(keel_cursor *cursor, keel_datum key)
{
    REQUIRE(cursor);
    TRY(shape_check_datum(cursor->reading.shape, FIELD_KEY, key));
    cursor_sweep_loans(cursor);
    TRY(cursor_land_on_key(cursor, seek_key(cursor, key, true)));
    cursor->missed = !cursor->has_key || !same_cell(cursor, FIELD_KEY, cursor->at, key);
    cursor->has_key = cursor->has_val = !cursor->missed;
    return KEEL_OK;
}

keel_status keel_cursor_step_key(keel_cursor *cursor)
{
    REQUIRE(cursor);
    if (!cursor->has_key)
        return cursor_earlier_failure(cursor);
    cursor_sweep_loans(cursor);
    if (cursor->detached)
        return cursor_land_on_key(cursor, leave_key(cursor));
    cursor->in_order = true;
    if (!cursor->has_val && !cursor->unplaced)
        return cursor_land_on_key(cursor, KEEL_OK);
    if (cursor->has_val && cursor->at + 1 < cursor->window.rows.count &&
        !same_cell(cursor, FIELD_KEY, cursor->at + 1, cursor->key)) {
        cursor->at++;
        return cursor_land_on_key(cursor, KEEL_OK);
    }
    return cursor_land_on_key(cursor, pass_key(cursor));
}

keel_status keel_cursor_step_val(keel_cursor *cursor)
{
    REQUIRE(cursor);
    if (!cursor->has_val)
        return cursor_earlier_failure(cursor);
    cursor_sweep_loans(cursor);
    cursor->at = cursor->pair_end;
    return cursor_land_on_val(cursor, refill(cursor));
}

keel_status keel_cursor_seek_val(keel_cursor *cursor, keel_datum val)
{
    REQUIRE(cursor);
    TRY(shape_check_datum(cursor->reading.shape, FIELD_VAL, val));
    if (!cursor->has_key)
        return cursor_earlier_failure(cursor);
    cursor_sweep_loans(cursor);
    return cursor_land_on_val(cursor, seek(cursor, &(struct boundary){.pair = {cursor->key, val}}));
}

keel_status keel_cursor_rewind_vals(keel_cursor *cursor)
{
    REQUIRE(cursor);
    if (!cursor->has_key)
        return cursor_earlier_failure(cursor);
    return keel_cursor_seek_key(cursor, cursor->key);
}

bool keel_cursor_has_key(const keel_cursor *cursor)
{
    return cursor && cursor->has_key;
}

bool keel_cursor_has_val(const keel_cursor *cursor)
{
    return cursor && cursor->has_val;
}

keel_datum keel_cursor_key(const keel_cursor *cursor)
{
    return keel_cursor_has_key(cursor) ? cursor->key : datum_int(0);
}

keel_datum keel_cursor_val(const keel_cursor *cursor)
{
    return keel_cursor_has_val(cursor) ? rows_cell(&cursor->window.rows, FIELD_VAL, cursor->at)
                                       : datum_int(0);
}

static keel_status lend(keel_updates *updates, keel_cursor *cursor, size_t end)
{
    if (end == cursor->at) {
        *updates = (keel_updates){0};
        return KEEL_OK;
    }
    TRY(window_lend(&cursor->window));
    *updates =
        updates_slice(cursor->reading.shape, &cursor->window.lent, cursor->at, end - cursor->at);
    return KEEL_OK;
}

keel_status keel_cursor_updates(keel_updates *updates, keel_cursor *cursor)
{
    REQUIRE(updates);
    REQUIRE(cursor);
    TRY(cursor_earlier_failure(cursor));
    return lend(updates, cursor, cursor->has_val ? cursor->pair_end : cursor->at);
}

keel_status keel_cursor_read(keel_updates *updates, keel_cursor *cursor)
{
    REQUIRE(updates);
    REQUIRE(cursor);
    TRY(cursor_earlier_failure(cursor));
    if (cursor->missed)
        return lend(updates, cursor, cursor->at);
    cursor_sweep_loans(cursor);
    if (cursor->unplaced && note_failure(cursor, pass_key(cursor)))
        return cursor->failure;
    bool leaves = cursor->detached && cursor->at == cursor->window.rows.count;
    if (note_failure(cursor, leaves ? leave_key(cursor) : refill(cursor)))
        return cursor->failure;
    TRY(lend(updates, cursor, cursor->window.rows.count));
    cursor->at = cursor->window.rows.count;
    cursor->has_key = cursor->has_val = false;
    return KEEL_OK;
}

static keel_status start(keel_cursor *cursor, const keel_query *query)
{
    struct reading *reading = &cursor->reading;
    TRY(reading_init(reading, &cursor->scratch, cursor->subject, query));
    cursor->searches = scratch_take(&cursor->scratch, reading->count * sizeof *cursor->searches);
    if (!cursor->searches)
        return KEEL_E_MEMORY;
    TRY(window_init(&cursor->window, reading->shape, &cursor->scratch, &cursor->loans,
                    &reading->selection, reading->count));
    cursor->window.traffic = reading->traffic;
    if (reading->in_files &&
        !(cursor->window.ahead = read_ahead_new(&cursor->scratch, reading->count)))
        return KEEL_E_MEMORY;
    cursor->missed = true;
    return KEEL_OK;
}

keel_status cursor_new(keel_cursor **cursor, struct subject subject, const keel_query *query)
{
    struct payer payer = subject_payer(subject);
    keel_cursor *opened = block_new(payer, sizeof *opened);
    if (!opened)
        return KEEL_E_MEMORY;
    memset(&opened->subject, 0, offsetof(keel_cursor, buffer) - offsetof(keel_cursor, subject));
    opened->subject =
        (struct subject){keel_snapshot_retain(subject.snapshot), keel_batch_retain(subject.batch)};
    scratch_init(&opened->scratch, payer, opened->buffer, sizeof opened->buffer);
    keel_status status = start(opened, query);
    if (status == KEEL_OK)
        *cursor = opened;
    else
        keel_cursor_close(opened);
    return status;
}

keel_status cursor_new_scan(keel_cursor **cursor, struct subject subject, const keel_query *query)
{
    keel_cursor *scan = NULL;
    TRY(cursor_new(&scan, subject, query));
    scan->missed = false;
    scan->window_size = WINDOW_ROWS;
    keel_status status =
        merge_stream_start(&scan->window.stream, scan->reading.sources, scan->reading.count);
    if (status == KEEL_OK)
        *cursor = scan;
    else
        keel_cursor_close(scan);
    return status;
}

void keel_cursor_close(keel_cursor *cursor)
{
    if (!cursor)
        return;
    merge_stream_clear(&cursor->window.stream);
    loans_clear(&cursor->loans);
    scratch_clear(&cursor->sums);
    scratch_clear(&cursor->scratch);
    keel_snapshot_release(cursor->subject.snapshot);
    keel_batch_release(cursor->subject.batch);
    block_free(&cursor->block);
}
