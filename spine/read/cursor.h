/* A cursor steps through a window of consolidated rows, which the merge kernels refill. The window
 * is small after a seek and doubles as the cursor goes on, so a seek costs little and a scan has no
 * heap step for each row.
 *
 * A seek for a key that is there needs no stream at all: it probes, and collates that key's rows
 * into the window. The cursor is then *detached*, and starts the stream only if it steps to another
 * key. A window that is filled backwards is like any other afterwards. */
#ifndef KEEL_SPINE_READ_CURSOR_H
#define KEEL_SPINE_READ_CURSOR_H

#include "spine/read/collate.h"
#include "spine/read/window.h"

enum {
    SEEK_ROWS = 4,
    CURSOR_INLINE_WORDS = 1280
};

struct keel_cursor {
    struct block block;
    struct subject subject;
    struct reading reading;
    struct search *searches;
    struct loans loans;
    struct window window;
    size_t window_size;
    size_t seeks_served; /* By this window. */
    bool opens_key;      /* Its first row is the first of that key. */

    size_t back_size; /* Of the next window backwards, or 0 after a move forwards. */

    struct prober prober; /* With `collator`, prepared for the first seek. */
    struct collator collator;
    bool detached;
    bool in_order; /* The cursor has been stepping, or seeking keys that lie close together. */
    const struct run *last_run; /* Where the last detached key ended in its first run. */
    uint64_t last_row;

    size_t pair_end; /* While it has a value, the row after the current pair. */
    size_t at;       /* The current pair's first row; with no value, the next pair's. */
    keel_datum key;
    bool has_key;
    bool has_val;
    bool missed;   /* It is on no key, and nothing follows. */
    bool unplaced; /* It ran out of values backwards, and `at` is not yet past its key. */
    keel_status failure;

    keel_time checked; /* The last time that was found fit to sum at. */
    bool has_checked;
    uint64_t lanes[KEEL_MAX_DIFF_LANES]; /* The last sum, or where it was composed. */
    struct scratch sums;
    struct scratch scratch;
    uint64_t buffer[CURSOR_INLINE_WORDS];
};

static inline bool same_cell(const keel_cursor *cursor, unsigned field, size_t row, keel_datum cell)
{
    const struct rows *rows = &cursor->window.rows;
    keel_datum other = rows_cell(rows, field, row);
    return shape_is_bytes(rows->shape, field) ? bytes_equal(other, cell) : other.u64 == cell.u64;
}

static inline bool row_precedes(const keel_cursor *cursor, size_t row,
                                const struct boundary *boundary)
{
    struct pair pair = rows_pair(&cursor->window.rows, row);
    return boundary_follows(cursor->reading.shape, boundary, &pair);
}

/* The first of the window's rows [first, end) that is past the boundary, or `end`. */
static inline size_t cursor_bisect(const keel_cursor *cursor, size_t first, size_t end,
                                   const struct boundary *boundary)
{
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (row_precedes(cursor, middle, boundary))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Opens a cursor on no key. */
keel_status cursor_new(keel_cursor **cursor, struct subject subject, const keel_query *query);

/* The same, for keel_cursor_read() to read to the end in large windows, which are then
 * `window.rows`. */
keel_status cursor_new_scan(keel_cursor **cursor, struct subject subject, const keel_query *query);

/* Moves the sources to a boundary. Going `forward`, those already past it stay where they are. */
keel_status cursor_seek_sources(keel_cursor *cursor, const struct boundary *boundary, bool forward);

/* Begins a move. What the last one lent is kept through this one, whose argument it may be. */
static inline void cursor_sweep_loans(keel_cursor *cursor)
{
    if (!cursor->loans.grown)
        return;
    loans_mark_cells(&cursor->loans, &cursor->key, 1);
    window_sweep_loans(&cursor->window);
}

/* End a move that may have changed the key, and one among the key's values. */
keel_status cursor_land_on_key(keel_cursor *cursor, keel_status status);
keel_status cursor_land_on_val(keel_cursor *cursor, keel_status status);

/* So that a failure is never taken for the end of the data. */
keel_status cursor_earlier_failure(const keel_cursor *cursor);

#endif
