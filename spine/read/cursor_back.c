/* A cursor's moves backwards. Each goes to the last pair before some boundary. */
#include "spine/read/cursor.h"

/* The first row that is past the boundary, as those from `end` on are. Gallops backwards. */
static size_t search_back(const keel_cursor *cursor, size_t end, const struct boundary *boundary)
{
    size_t first = 0;
    for (size_t step = 1; step <= end; end -= step, step *= 2) {
        if (row_precedes(cursor, end - step, boundary)) {
            first = end - step + 1;
            break;
        }
    }
    return cursor_bisect(cursor, first, end, boundary);
}

/* Whether the window has the last row before the boundary. */
static bool window_has_last(const keel_cursor *cursor, const struct boundary *boundary)
{
    size_t count = cursor->window.rows.count;
    if (count == 0 || !boundary || !row_precedes(cursor, 0, boundary))
        return false;
    if (cursor->detached)
        return same_cell(cursor, FIELD_KEY, 0, boundary->pair.key);
    const struct pair *next = merge_stream_peek(&cursor->window.stream);
    return !next || !boundary_follows(cursor->reading.shape, boundary, next);
}

static keel_status fill_back(keel_cursor *cursor, const struct boundary *boundary, bool steps)
{
    const struct reading *reading = &cursor->reading;
    if (boundary)
        TRY(cursor_seek_sources(cursor, boundary, false));
    for (size_t i = 0; !boundary && i < reading->count; i++)
        reading->sources[i].at = reading->sources[i].end;
    if (!steps || cursor->back_size == 0)
        cursor->back_size = SEEK_ROWS;
    cursor->window_size = SEEK_ROWS;
    cursor->seeks_served = 0;
    cursor->detached = cursor->opens_key = cursor->in_order = false;
    return window_fill_back(&cursor->window, reading, &cursor->back_size);
}

/* Moves `at` to the last pair before a boundary, or before the end if that is NULL. If there is no
 * such pair, the window is empty. */
static keel_status seek_back(keel_cursor *cursor, const struct boundary *boundary, bool steps)
{
    const struct rows *rows = &cursor->window.rows;
    size_t end = 0;
    if (window_has_last(cursor, boundary)) {
        bool behind = cursor->at < rows->count && !row_precedes(cursor, cursor->at, boundary);
        end = search_back(cursor, behind ? cursor->at : rows->count, boundary);
    } else {
        TRY(fill_back(cursor, boundary, steps));
        end = rows->count;
    }
    cursor->at = end == 0 ? 0
                          : search_back(cursor, end - 1,
                                        &(struct boundary){.pair = rows_pair(rows, end - 1)});
    return KEEL_OK;
}

static keel_status move_among_keys(keel_cursor *cursor, const struct boundary *boundary, bool steps)
{
    cursor_sweep_loans(cursor);
    TRY(cursor_land_on_key(cursor, seek_back(cursor, boundary, steps)));
    cursor->missed = !cursor->has_key;
    return KEEL_OK;
}

static keel_status move_among_vals(keel_cursor *cursor, const struct boundary *boundary, bool steps)
{
    if (!cursor->has_key)
        return cursor_earlier_failure(cursor);
    cursor_sweep_loans(cursor);
    const struct rows *rows = &cursor->window.rows;
    keel_status status = KEEL_OK;
    if (rows->count != 0 && cursor->opens_key && same_cell(cursor, FIELD_KEY, 0, cursor->key) &&
        !row_precedes(cursor, 0, boundary))
        cursor->at = rows->count;
    else
        status = seek_back(cursor, boundary, steps);
    TRY(cursor_land_on_val(cursor, status));
    cursor->unplaced = !cursor->has_val;
    return KEEL_OK;
}

keel_status keel_cursor_last_key(keel_cursor *cursor)
{
    REQUIRE(cursor);
    return move_among_keys(cursor, NULL, false);
}

keel_status keel_cursor_seek_key_back(keel_cursor *cursor, keel_datum key)
{
    REQUIRE(cursor);
    TRY(shape_check_datum(cursor->reading.shape, FIELD_KEY, key));
    return move_among_keys(
        cursor, &(struct boundary){.pair.key = key, .whole_key = true, .after = true}, false);
}

keel_status keel_cursor_step_key_back(keel_cursor *cursor)
{
    REQUIRE(cursor);
    if (!cursor->has_key)
        return cursor_earlier_failure(cursor);
    return move_among_keys(cursor, &(struct boundary){.pair.key = cursor->key, .whole_key = true},
                           true);
}

keel_status keel_cursor_last_val(keel_cursor *cursor)
{
    REQUIRE(cursor);
    return move_among_vals(
        cursor, &(struct boundary){.pair.key = cursor->key, .whole_key = true, .after = true},
        false);
}

keel_status keel_cursor_seek_val_back(keel_cursor *cursor, keel_datum val)
{
    REQUIRE(cursor);
    TRY(shape_check_datum(cursor->reading.shape, FIELD_VAL, val));
    return move_among_vals(cursor, &(struct boundary){.pair = {cursor->key, val}, .after = true},
                           false);
}

keel_status keel_cursor_step_val_back(keel_cursor *cursor)
{
    REQUIRE(cursor);
    if (!cursor->has_val)
        return cursor_earlier_failure(cursor);
    return move_among_vals(
        cursor, &(struct boundary){.pair = rows_pair(&cursor->window.rows, cursor->at)}, true);
}
