#include "spine/data/rows.h"

/* Positions are 32 bits wide. Only one pair's history, which is never cut, could come near. */
#define MAX_ROWS ((size_t)1 << 31)

static size_t cell_bytes(const struct rows *rows, unsigned field)
{
    return shape_is_bytes(rows->shape, field) ? sizeof(keel_datum) : sizeof(uint64_t);
}

void rows_init(struct rows *rows, const struct shape *shape, unsigned extra_fields)
{
    rows->shape = shape;
    rows->count = 0;
    rows->capacity = 0;
    rows->shared_key_bytes = 0;
    rows->keys_repeat = false;
    rows->fields = shape->fields + extra_fields;
    for (unsigned field = 0; field < rows->fields; field++)
        rows->field[field] = (struct cells){0};
}

keel_status rows_reserve(struct rows *rows, struct scratch *scratch, size_t more)
{
    if (more <= rows->capacity - rows->count)
        return KEEL_OK;
    if (more > MAX_ROWS - rows->count)
        return FAIL(KEEL_E_LIMIT, "one key and value have more than %zu updates", MAX_ROWS);
    size_t capacity = max_size(rows->count + more, min_size(2 * rows->capacity, MAX_ROWS));
    size_t row_bytes = rows->fields * sizeof(uint64_t);
    for (uint32_t fields = rows->shape->bytes_fields; fields != 0; fields &= fields - 1)
        row_bytes += sizeof(keel_datum) - sizeof(uint64_t);
    char *memory = scratch_take(scratch, capacity * row_bytes);
    if (!memory)
        return KEEL_E_MEMORY;
    for (unsigned field = 0; field < rows->fields; field++) {
        struct cells *cells = &rows->field[field];
        if (rows->count != 0 && !cells->constant)
            memcpy(memory, cells->ints, rows->count * cell_bytes(rows, field));
        cells->ints = (uint64_t *)(void *)memory;
        memory += capacity * cell_bytes(rows, field);
    }
    rows->capacity = capacity;
    return KEEL_OK;
}

uint64_t *rows_append_ints(struct rows *rows, unsigned field)
{
    struct cells *cells = &rows->field[field];
    if (cells->constant && rows->count != 0)
        rows->shape->kernels->fill(cells->ints, rows->count, cells->value);
    cells->constant = false;
    return cells->ints + rows->count;
}

keel_datum *rows_append_bytes(struct rows *rows, unsigned field, size_t size)
{
    struct cells *cells = &rows->field[field];
    cells->size = rows->count == 0 || cells->size == size ? size : 0;
    return cells->bytes + rows->count;
}

void rows_append_constant(struct rows *rows, unsigned field, size_t count, uint64_t value)
{
    struct cells *cells = &rows->field[field];
    if (rows->count == 0) {
        cells->constant = true;
        cells->value = value;
    } else if (!cells->constant || cells->value != value) {
        rows->shape->kernels->fill(rows_append_ints(rows, field), count, value);
    }
}

void rows_append_gathered(struct rows *rows, unsigned field, const struct rows *from,
                          const uint32_t *order, size_t count, struct lookahead *ahead)
{
    const struct cells *cells = &from->field[field];
    if (cells->constant) {
        rows_append_constant(rows, field, count, cells->value);
    } else if (shape_is_bytes(rows->shape, field)) {
        keel_datum *restrict out = rows_append_bytes(rows, field, cells->size);
        const keel_datum *restrict in = cells->bytes;
        size_t i = 0;
        for (; i + 32 <= count; i += 32) {
            lookahead_step(ahead);
#pragma GCC unroll 32
            for (size_t at = i; at < i + 32; at++)
                out[at] = in[order[at]];
        }
        for (; i < count; i++)
            out[i] = in[order[i]];
    } else {
        rows->shape->kernels->gather(rows_append_ints(rows, field), cells->ints, order, count,
                                     ahead);
    }
}

void rows_keep(struct rows *rows, unsigned field, size_t first, const uint32_t *kept, size_t count)
{
    struct cells *cells = &rows->field[field];
    if (shape_is_bytes(rows->shape, field)) {
        keel_datum *bytes = cells->bytes + first;
        for (size_t i = 0; i < count; i++)
            bytes[i] = bytes[kept[i]];
    } else if (!cells->constant) {
        rows->shape->kernels->gather(cells->ints + first, cells->ints + first, kept, count, NULL);
    }
}

void rows_drop_front(struct rows *rows, size_t count)
{
    rows->count -= count;
    if (count == 0 || rows->count == 0)
        return;
    for (unsigned field = 0; field < rows->fields; field++) {
        char *cells = (char *)rows->field[field].ints;
        size_t size = cell_bytes(rows, field);
        if (!rows->field[field].constant)
            memmove(cells, cells + count * size, rows->count * size);
    }
}

size_t rows_lend_words(const struct shape *shape)
{
    size_t dims = shape->stated.time_dims;
    size_t lanes = shape->stated.diff_lanes;
    return (dims > 1 ? dims : 0) + (lanes > 1 ? lanes : 0);
}

static const uint64_t *lend_column_ints(struct rows *rows, unsigned field)
{
    struct cells *cells = &rows->field[field];
    if (cells->constant)
        rows->shape->kernels->fill(cells->ints, rows->count, cells->value);
    return cells->ints;
}

/* Returns `width` adjacent integer fields row by row; more than one are written at `*spare`. */
static const uint64_t *lend_ints(struct rows *rows, unsigned first, unsigned width,
                                 uint64_t **spare)
{
    if (width == 1)
        return lend_column_ints(rows, first);
    uint64_t *out = *spare;
    *spare += rows->count * width;
    size_t count = rows->count;
    for (unsigned i = 0; i < width; i++) {
        const uint64_t *cells = lend_column_ints(rows, first + i);
#pragma GCC unroll 4
        for (size_t row = 0; row < count; row++)
            out[row * width + i] = cells[row];
    }
    return out;
}

static keel_column lend_column(struct rows *rows, unsigned field)
{
    if (shape_is_bytes(rows->shape, field))
        return (keel_column){.bytes = rows->field[field].bytes};
    return (keel_column){.u64 = lend_column_ints(rows, field)};
}

keel_updates rows_lend(struct rows *rows, uint64_t *spare)
{
    const struct shape *shape = rows->shape;
    keel_updates updates = {.count = rows->count, .keys = lend_column(rows, FIELD_KEY)};
    if (shape->stated.val != KEEL_NONE)
        updates.vals = lend_column(rows, FIELD_VAL);
    updates.times = lend_ints(rows, FIELD_TIME, shape->stated.time_dims, &spare);
    if (shape->stated.diff)
        updates.diffs = lend_column(rows, shape->first_diff);
    else
        updates.diffs.i64 =
            (const int64_t *)lend_ints(rows, shape->first_diff, shape->stated.diff_lanes, &spare);
    return updates;
}
