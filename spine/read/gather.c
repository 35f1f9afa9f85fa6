#include "spine/read/gather.h"

enum {
    GATHER_HITS = 256 /* At a time. */
};

/* At least one. */
struct hits {
    const struct hit *first;
    const struct hit *end;
    size_t rows;    /* Counted only where they are in one source. */
    uint64_t *keys; /* See gather_hits(). */
    uint64_t first_key;
};

/* Copies a field, and the keys along with it. */
static void copy_ints(uint64_t *out, const struct kernels *kernels, const struct hits *hits,
                      unsigned field)
{
    struct cell_span spans[GATHER_HITS + SPANS_AHEAD];
    struct cell_span *span = spans;
    unsigned forms = 0;
    const struct hit *hit = hits->first;
    do {
        const struct column *column = hit_column(hit, field);
        forms |= column->form;
        uintptr_t cells =
            (uintptr_t)hit->image + column->at + (size_t)hit->rows.first * column->width;
        *span++ = (struct cell_span){(const char *)cells, column->base, hit->key,
                                     (uint16_t)hit_rows(hit), column->width};
    } while (++hit < hits->end);
    size_t count = (size_t)(span - spans);
    bool simple = forms <= FORM_NARROW;
    for (size_t i = 0; !simple && i < count; i++)
        spans[i].width = 0;
    for (size_t i = 0; i < min_size(count, SPANS_AHEAD); i++) {
        span_prefetch(&spans[i]);
        spans[max_size(count, SPANS_AHEAD) + i] = spans[0];
    }
    kernels->widen_spans(out, hits->keys, hits->first_key, spans, count);
    for (hit = hits->first; !simple && hit < hits->end; hit++)
        for (uint32_t row = hit->rows.first; row < hit->rows.end; row++)
            *out++ = column_cell(hit->image, hit_column(hit, field), row).u64;
}

/* Appends a field of integers, raised to `least`. */
static void gather_ints(struct rows *out, unsigned into, const struct run *run,
                        const struct hits *hits, unsigned field, uint64_t least)
{
    if (!(run->varying >> field & 1)) {
        rows_append_constant(out, into, hits->rows, max_u64(run_constant(run, field), least));
        return;
    }
    uint64_t *cells = rows_append_ints(out, into);
    copy_ints(cells, out->shape->kernels, hits, field);
    if (least != 0)
        out->shape->kernels->raise(cells, hits->rows, least);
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
static void gather_later_fields(struct rows *out, const struct prober *prober, struct hits hits)
{
    const struct shape *shape = prober->reading->shape;
    const struct source *source = hit_source(prober, hits.first);
    const keel_time *floor = &prober->reading->selection.floor;
    for (unsigned field = FIELD_TIME; field < shape->fields; field++) {
        if (shape_is_bytes(shape, field))
            gather_bytes(out, hits, field);
        else
            gather_ints(out, field, source->run, &hits, field,
                        field < shape->first_diff ? floor->at[field - FIELD_TIME] : 0);
    }
    if (out->fields > shape->fields) {
        gather_ints(out, shape->fields + EXTRA_STORED_TIME, source->run, &hits, FIELD_TIME, 0);
        rows_append_constant(out, shape->fields + EXTRA_EPOCH, hits.rows, source->epoch);
    }
    out->count += hits.rows;
}

/* These go through all sources at once, so that the prefetching does not start again for each. */
static void gather_keys_and_values(struct rows *out, struct hits hits)
{
    const struct shape *shape = out->shape;
    if (shape->stated.val == KEEL_U64) {
        copy_ints(rows_append_ints(out, FIELD_VAL), shape->kernels, &hits, FIELD_VAL);
        return;
    }
    uint64_t *keys = hits.keys;
    for (const struct hit *hit = hits.first; hit < hits.end; hit++)
        for (uint32_t row = hit->rows.first; row < hit->rows.end; row++)
            *keys++ = hits.first_key + hit->key;
    if (shape->stated.val == KEEL_NONE)
        rows_append_constant(out, FIELD_VAL, (size_t)(keys - hits.keys), 0);
    else
        gather_bytes(out, hits, FIELD_VAL);
}

static void gather_all(struct rows *out, uint64_t *keys, uint64_t first_key,
                       const struct prober *prober, const struct hit *hit, const struct hit *end)
{
    while (hit < end) {
        const struct hit *stop = hit + min_size((size_t)(end - hit), GATHER_HITS);
        struct hits all = {hit, stop, .keys = keys, .first_key = first_key};
        size_t first_row = out->count;
        while (hit < stop) {
            struct hits hits = {hit, .keys = keys, .first_key = first_key};
            for (uint32_t source = hit->source; hit < stop && hit->source == source; hit++)
                hits.rows += hit_rows(hit);
            hits.end = hit;
            gather_later_fields(out, prober, hits);
            keys += hits.rows;
        }
        /* Last, since each copy of a field also writes some keys too many. */
        size_t end_row = out->count;
        out->count = first_row;
        gather_keys_and_values(out, all);
        out->count = end_row;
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
