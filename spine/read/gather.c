#include "spine/read/gather.h"

/* Hides a loop's counter, or the compiler would unroll it for counts that never come. */
#define KEEP_LOOP_SHORT(counter) __asm__("" : "+r"(counter))

struct hits {
    const struct hit *first;
    const struct hit *end;
    size_t rows;
};

SPECIALISED void fill_steps(uint64_t *out, size_t rows, uint64_t value)
{
    size_t done = 0;
    do {
        for (size_t i = 0; i < GATHER_STEP; i++)
            out[done + i] = value;
        KEEP_LOOP_SHORT(done);
    } while ((done += GATHER_STEP) < rows);
}

SPECIALISED void widen_steps(uint64_t *restrict out, const void *restrict cells, size_t rows,
                             unsigned width, uint64_t base)
{
    size_t done = 0;
    do {
        for (size_t i = 0; i < GATHER_STEP; i++)
            out[done + i] = base + narrow_load(cells, done + i, width);
        KEEP_LOOP_SHORT(done);
    } while ((done += GATHER_STEP) < rows);
}

static void copy_ints(uint64_t *out, struct hits hits, unsigned field)
{
    for (const struct hit *hit = hits.first; hit < hits.end; out += hit_rows(hit++)) {
        const struct column *column = &hit->image[field];
        size_t rows = hit_rows(hit);
        if (column->form == FORM_CONSTANT) {
            fill_steps(out, rows, column->base);
            continue;
        }
        /* The last step may read past the column, but not past a filter that follows it. */
        size_t width = column->width;
        uintptr_t cells = (uintptr_t)hit->image + column->at + hit->rows.first * width;
        if (column->form != FORM_NARROW ||
            cells + (rows + GATHER_STEP) * width > (uintptr_t)hit->entry->filter) {
            for (uint32_t i = 0; i < rows; i++)
                out[i] = column_cell(hit->image, column, hit->rows.first + i).u64;
        } else if (width == 8) {
            widen_steps(out, (const void *)cells, rows, 8, column->base);
        } else if (width == 4) {
            widen_steps(out, (const void *)cells, rows, 4, column->base);
        } else if (width == 2) {
            widen_steps(out, (const void *)cells, rows, 2, column->base);
        } else {
            widen_steps(out, (const void *)cells, rows, 1, column->base);
        }
    }
}

/* Whether a field is constant in every chunk, at one value once raised to `least`. */
static bool is_constant(uint64_t *value, struct hits hits, unsigned field, uint64_t least)
{
    uint64_t most = *value = max_u64(hits.first->image[field].base, least);
    uint64_t spread = most == least ? least : 0;
    for (const struct hit *hit = hits.first; hit < hits.end; hit++)
        if (hit->image[field].form != FORM_CONSTANT || most - hit->image[field].base > spread)
            return false;
    return true;
}

static void gather_ints(struct rows *out, unsigned into, struct hits hits, unsigned field,
                        uint64_t least)
{
    uint64_t value = 0;
    if (is_constant(&value, hits, field, least)) {
        rows_append_constant(out, into, hits.rows, value);
        return;
    }
    uint64_t *cells = rows_append_ints(out, into);
    copy_ints(cells, hits, field);
    if (least != 0)
        out->shape->kernels->raise(cells, hits.rows, least);
}

static void gather_bytes(struct rows *out, struct hits hits, unsigned field)
{
    keel_datum *cell = rows_append_bytes(out, field, shape_fixed_size(out->shape, field));
    for (const struct hit *hit = hits.first; hit < hits.end; hit++) {
        for (uint32_t row = hit->rows.first; row < hit->rows.end; row++, cell++) {
            *cell = column_bytes_cell(hit->image, &hit->image[field], row);
            __builtin_prefetch(cell->data);
        }
    }
}

static void gather_all(struct rows *out, uint64_t *keys, uint64_t first_key,
                       const struct prober *prober, struct hits hits)
{
    const struct shape *shape = prober->reading->shape;
    const keel_time *floor = &prober->reading->selection.floor;
    for (const struct hit *hit = hits.first; hit < hits.end; keys += hit_rows(hit++))
        fill_steps(keys, hit_rows(hit), first_key + hit->key);
    for (unsigned field = FIELD_VAL; field < shape->fields; field++) {
        bool is_time = field >= FIELD_TIME && field < shape->first_diff;
        if (shape_is_bytes(shape, field))
            gather_bytes(out, hits, field);
        else
            gather_ints(out, field, hits, field, is_time ? floor->at[field - FIELD_TIME] : 0);
    }
    if (out->fields > shape->fields) {
        gather_ints(out, shape->fields + EXTRA_STORED_TIME, hits, FIELD_TIME, 0);
        uint64_t *epochs = rows_append_ints(out, shape->fields + EXTRA_EPOCH);
        for (const struct hit *hit = hits.first; hit < hits.end; epochs += hit_rows(hit++))
            fill_steps(epochs, hit_rows(hit), hit_source(prober, hit)->epoch);
    }
    out->count += hits.rows;
}

/* Cuts each hit into the ranges of rows that are selected, and gathers those. */
static void gather_selected(struct rows *out, uint64_t *keys, uint64_t first_key,
                            const struct prober *prober, struct hits hits)
{
    const struct reading *reading = prober->reading;
    size_t first_row = out->count;
    struct hit ranges[64];
    struct hit *next = ranges;
    size_t rows = 0;
    for (const struct hit *hit = hits.first; hit < hits.end; hit++) {
        for (uint32_t row = hit->rows.first, end = UINT32_MAX; row < hit->rows.end; row++) {
            keel_time time = image_time(reading->shape, hit->image, row);
            if (!selection_takes(&reading->selection, hit_source(prober, hit), &time, &time))
                continue;
            if (row != end && next == ranges + COUNT_OF(ranges)) {
                gather_all(out, keys + (out->count - first_row), first_key, prober,
                           (struct hits){ranges, next, rows});
                next = ranges;
                rows = 0;
            }
            if (row != end) {
                *next = *hit;
                next++->rows.first = row;
            }
            end = next[-1].rows.end = row + 1;
            rows++;
        }
    }
    if (rows != 0)
        gather_all(out, keys + (out->count - first_row), first_key, prober,
                   (struct hits){ranges, next, rows});
}

void gather_hits(struct rows *out, uint64_t *keys, uint64_t first_key, const struct prober *prober,
                 const struct hit *hits, size_t count, size_t rows)
{
    (prober->reading->selects ? gather_selected : gather_all)(
        out, keys, first_key, prober, (struct hits){hits, hits + count, rows});
}
