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
        /* A cell past the last might lie in a line that was not fetched. */
        for (size_t i = done; i < done + GATHER_STEP; i++) {
            uint64_t cell = narrow_load(cells, min_size(i, rows - 1), width);
            __asm__("" : "+r"(cell)); /* A vector of these would be slower. */
            out[i] = base + cell;
        }
        KEEP_LOOP_SHORT(done);
    } while ((done += GATHER_STEP) < rows);
}

static void copy_ints(uint64_t *out, struct hits hits, unsigned field)
{
    for (const struct hit *hit = hits.first; hit < hits.end; out += hit_rows(hit++)) {
        const struct column *column = hit_column(hit, field);
        size_t rows = hit_rows(hit);
        size_t width = column->width;
        size_t at = column->at + hit->rows.first * width;
        const void *cells = (const void *)((uintptr_t)hit->image + at);
        if (column->form == FORM_CONSTANT) {
            fill_steps(out, rows, column->base);
        } else if (column->form != FORM_NARROW) {
            for (uint32_t i = 0; i < rows; i++)
                out[i] = column_cell(hit->image, column, hit->rows.first + i).u64;
        } else if (width == 8) {
            widen_steps(out, cells, rows, 8, column->base);
        } else if (width == 4) {
            widen_steps(out, cells, rows, 4, column->base);
        } else if (width == 2) {
            widen_steps(out, cells, rows, 2, column->base);
        } else {
            widen_steps(out, cells, rows, 1, column->base);
        }
    }
}

/* Appends a field of integers, raised to `least`. */
static void gather_ints(struct rows *out, unsigned into, const struct run *run, struct hits hits,
                        unsigned field, uint64_t least)
{
    if (!(run->varying >> field & 1)) {
        rows_append_constant(out, into, hits.rows, max_u64(run_constant(run, field), least));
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
            *cell = column_bytes_cell(hit->image, hit_column(hit, field), row);
            prefetch_line(cell->data, true);
        }
    }
}

/* The hits are all in one source. */
static void gather_fields(struct rows *out, const struct prober *prober, struct hits hits)
{
    const struct shape *shape = prober->reading->shape;
    const struct source *source = hit_source(prober, hits.first);
    const keel_time *floor = &prober->reading->selection.floor;
    for (unsigned field = FIELD_VAL; field < shape->fields; field++) {
        bool is_time = field >= FIELD_TIME && field < shape->first_diff;
        if (shape_is_bytes(shape, field))
            gather_bytes(out, hits, field);
        else
            gather_ints(out, field, source->run, hits, field,
                        is_time ? floor->at[field - FIELD_TIME] : 0);
    }
    if (out->fields > shape->fields) {
        gather_ints(out, shape->fields + EXTRA_STORED_TIME, source->run, hits, FIELD_TIME, 0);
        rows_append_constant(out, shape->fields + EXTRA_EPOCH, hits.rows, source->epoch);
    }
    out->count += hits.rows;
}

static void gather_all(struct rows *out, uint64_t *keys, uint64_t first_key,
                       const struct prober *prober, const struct hit *hit, const struct hit *end)
{
    while (hit < end) {
        const struct hit *first = hit;
        const uint64_t *start = keys;
        for (uint32_t source = hit->source; hit < end && hit->source == source;
             keys += hit_rows(hit++))
            fill_steps(keys, hit_rows(hit), first_key + hit->key);
        gather_fields(out, prober, (struct hits){first, hit, (size_t)(keys - start)});
    }
}

/* Cuts each hit into the ranges of rows that are selected, and gathers those. */
static void gather_selected(struct rows *out, uint64_t *keys, uint64_t first_key,
                            const struct prober *prober, const struct hit *hit,
                            const struct hit *last)
{
    const struct reading *reading = prober->reading;
    size_t first_row = out->count;
    struct hit ranges[64];
    struct hit *next = ranges;
    for (; hit < last; hit++) {
        const struct source *source = hit_source(prober, hit);
        for (uint32_t row = hit->rows.first, end = UINT32_MAX; row < hit->rows.end; row++) {
            keel_time time = hit_time(reading->shape, source->run, hit, row);
            if (!selection_takes(&reading->selection, source, &time, &time))
                continue;
            if (row != end && next == ranges + COUNT_OF(ranges)) {
                gather_all(out, keys + (out->count - first_row), first_key, prober, ranges, next);
                next = ranges;
            }
            if (row != end) {
                *next = *hit;
                next++->rows.first = row;
            }
            end = next[-1].rows.end = row + 1;
        }
    }
    gather_all(out, keys + (out->count - first_row), first_key, prober, ranges, next);
}

void gather_hits(struct rows *out, uint64_t *keys, uint64_t first_key, const struct prober *prober,
                 const struct hit *hits, size_t count)
{
    (prober->reading->selects ? gather_selected : gather_all)(out, keys, first_key, prober, hits,
                                                              hits + count);
}
