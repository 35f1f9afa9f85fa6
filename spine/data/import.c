#include "spine/data/import.h"

static keel_status check_times(const struct shape *shape, const keel_updates *updates,
                               struct frontier lower)
{
    unsigned dims = shape->stated.time_dims;
    keel_time time = {{0}};
    size_t count = updates->count;
    if (!updates->times) {
        TRY(time_import(&updates->time, dims, "the time of these updates"));
        time = updates->time;
        count = 1;
    } else if (dims == 1) {
        time.at[0] = shape->kernels->range(updates->times, count, 0).least;
        if (time_beyond(&time, lower))
            return KEEL_OK;
    }
    for (size_t i = 0; i < count; i++) {
        for (unsigned d = 0; updates->times && d < dims; d++)
            time.at[d] = updates->times[i * dims + d];
        if (!time_beyond(&time, lower))
            return FAIL(KEEL_E_FRONTIER, "update %zu is at time %s, before the sealed frontier %s",
                        i, time_text(&time, dims).text, frontier_text(lower, dims).text);
    }
    return KEEL_OK;
}

static keel_column column_of(const keel_updates *updates, unsigned field)
{
    return field == FIELD_KEY ? updates->keys
                              : (field == FIELD_VAL ? updates->vals : updates->diffs);
}

static keel_status check_sizes(const struct shape *shape, const keel_updates *updates)
{
    const unsigned fields[] = {FIELD_KEY, FIELD_VAL, shape->first_diff};
    for (size_t i = 0; i < updates->count; i++) {
        size_t size = 0;
        for (size_t f = 0; f < COUNT_OF(fields); f++)
            if (shape_is_bytes(shape, fields[f]))
                size += shape_column_cell(shape, fields[f], column_of(updates, fields[f]), i).size;
        if (size > KEEL_MAX_RECORD_BYTES)
            return FAIL(KEEL_E_LIMIT, "update %zu has %zu bytes; a record holds at most %zu", i,
                        size, KEEL_MAX_RECORD_BYTES);
    }
    return KEEL_OK;
}

keel_status updates_check(const struct shape *shape, const keel_updates *updates,
                          struct frontier lower)
{
    if (updates->count == 0)
        return KEEL_OK;
    if (updates->count > MAX_UPDATES)
        return FAIL(KEEL_E_LIMIT, "%zu updates are too many for one push", updates->count);
    TRY(shape_check_column(shape, FIELD_KEY, updates->keys, updates->count));
    TRY(shape_check_column(shape, FIELD_VAL, updates->vals, updates->count));
    TRY(shape_check_column(shape, shape->first_diff, updates->diffs, updates->count));
    if (shape->bytes_fields & (shape->bytes_fields - 1))
        TRY(check_sizes(shape, updates));
    return check_times(shape, updates, lower);
}

/* `values` has `stride` integers for each row, or is NULL if each row has `otherwise`. */
static void import_ints(struct rows *rows, unsigned field, const uint64_t *values, size_t stride,
                        size_t first, size_t count, uint64_t otherwise)
{
    if (!values) {
        rows_append_constant(rows, field, count, otherwise);
        return;
    }
    values += first * stride;
    if (stride != 1) {
        uint64_t *out = rows_append_ints(rows, field);
        for (size_t i = 0; i < count; i++)
            out[i] = values[i * stride];
    } else if (values[0] == values[count - 1] &&
               rows->shape->kernels->count_repeats(values, count) == count - 1) {
        rows_append_constant(rows, field, count, values[0]);
    } else {
        memcpy(rows_append_ints(rows, field), values, count * sizeof *values);
    }
}

static keel_status import_bytes(struct rows *rows, struct scratch *scratch, unsigned field,
                                keel_column column, size_t first, size_t count)
{
    keel_datum *out = rows_append_bytes(rows, field, shape_fixed_size(rows->shape, field));
    for (size_t i = 0; i < count; i++) {
        keel_datum cell = shape_column_cell(rows->shape, field, column, first + i);
        char *copy = scratch_take(scratch, cell.size);
        if (!copy)
            return KEEL_E_MEMORY;
        bytes_copy(copy, cell);
        out[i] = datum_bytes(copy, cell.size);
    }
    return KEEL_OK;
}

keel_status updates_import(struct rows *rows, struct scratch *scratch, const keel_updates *updates,
                           size_t first, size_t count)
{
    const struct shape *shape = rows->shape;
    for (unsigned field = 0; field < shape->fields; field++) {
        keel_column column = column_of(updates, field);
        if (shape_is_bytes(shape, field)) {
            TRY(import_bytes(rows, scratch, field, column, first, count));
        } else if (field < FIELD_TIME) {
            import_ints(rows, field, column.u64, 1, first, count, 0);
        } else if (field < shape->first_diff) {
            unsigned d = field - FIELD_TIME;
            import_ints(rows, field, updates->times ? updates->times + d : NULL,
                        shape->stated.time_dims, first, count, updates->time.at[d]);
        } else {
            const uint64_t *lanes = (const uint64_t *)column.i64;
            import_ints(rows, field, lanes ? lanes + (field - shape->first_diff) : NULL,
                        shape->stated.diff_lanes, first, count, 1);
        }
    }
    rows->count += count;
    return KEEL_OK;
}

keel_time rows_latest(const struct rows *rows)
{
    keel_time latest = {{0}};
    for (unsigned field = FIELD_TIME; field < rows->shape->first_diff; field++) {
        const struct cells *cells = &rows->field[field];
        latest.at[field - FIELD_TIME] =
            cells->constant ? cells->value
                            : rows->shape->kernels->range(cells->ints, rows->count, 0).greatest;
    }
    return latest;
}
