/* The sum of the diffs of a cursor's current pair. */
#include "spine/read/cursor.h"

static inline bool row_counts(const keel_cursor *cursor, size_t row, const keel_time *time)
{
    const struct rows *rows = &cursor->window.rows;
    bool counts = true;
    for (unsigned field = FIELD_TIME; field < rows->shape->first_diff; field++)
        counts &= cells_int(&rows->field[field], row) <= time->at[field - FIELD_TIME];
    return counts;
}

static keel_datum sum_lanes(keel_cursor *cursor, size_t end, const keel_time *time)
{
    const struct shape *shape = cursor->reading.shape;
    unsigned lanes = shape->stated.diff_lanes;
    uint64_t any = 0;
    for (unsigned lane = 0; lane < lanes; lane++) {
        uint64_t sum = 0;
        for (size_t row = cursor->at; row < end; row++)
            if (row_counts(cursor, row, time))
                sum += cells_int(&cursor->window.rows.field[shape->first_diff + lane], row);
        any |= cursor->lanes[lane] = sum;
    }
    return any ? datum_bytes(cursor->lanes, lanes * sizeof *cursor->lanes) : datum_int(0);
}

static keel_status sum_host_diffs(keel_datum *sum, keel_cursor *cursor, size_t end,
                                  const keel_time *time)
{
    const struct shape *shape = cursor->reading.shape;
    scratch_clear(&cursor->sums);
    scratch_init(&cursor->sums, cursor->scratch.payer, cursor->lanes, sizeof cursor->lanes);
    keel_datum *diffs = scratch_take(&cursor->sums, (end - cursor->at) * sizeof *diffs);
    if (!diffs)
        return KEEL_E_MEMORY;
    size_t count = 0;
    for (size_t row = cursor->at; row < end; row++)
        if (row_counts(cursor, row, time))
            diffs[count++] = rows_cell(&cursor->window.rows, shape->first_diff, row);
    TRY(diffs_compose(shape, &cursor->sums, KEEL_MAX_RECORD_BYTES, diffs, &count));
    if (count > 1)
        return FAIL(KEEL_E_LIMIT,
                    "the sum has more than %zu bytes; read the pair's updates instead",
                    KEEL_MAX_RECORD_BYTES);
    *sum = count == 0 || diff_is_zero(shape, diffs[0]) ? datum_int(0) : diffs[0];
    return KEEL_OK;
}

keel_status keel_cursor_sum(keel_datum *sum, keel_cursor *cursor, keel_time time)
{
    REQUIRE(sum);
    REQUIRE(cursor);
    TRY(cursor_earlier_failure(cursor));
    if (memcmp(&time, &cursor->checked, sizeof time) != 0 || !cursor->has_checked) {
        TRY(reading_check_time(&cursor->reading, &time));
        cursor->checked = time;
        cursor->has_checked = true;
    }
    size_t end = cursor->has_val ? cursor->pair_end : cursor->at;
    if (cursor->reading.shape->stated.diff)
        return sum_host_diffs(sum, cursor, end, &time);
    *sum = sum_lanes(cursor, end, &time);
    return KEEL_OK;
}

keel_status keel_cursor_count(int64_t *count, keel_cursor *cursor, keel_time time)
{
    REQUIRE(count);
    REQUIRE(cursor);
    if (cursor->reading.shape->stated.diff)
        return FAIL(KEEL_E_ARGUMENT, "the host's own diffs have no count; use keel_cursor_sum()");
    keel_datum sum;
    TRY(keel_cursor_sum(&sum, cursor, time));
    *count = (int64_t)cursor->lanes[0];
    return KEEL_OK;
}
