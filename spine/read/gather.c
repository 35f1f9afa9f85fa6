#include "spine/read/gather.h"

enum {
    LEAVES_AHEAD = 8
};

/* At least one. */
struct hits {
    const struct hit *first;
    const struct hit *end;
    size_t rows; /* Counted only where they are in one source. */
};

/* Where cells go, and with the values their keys; see gather_hits(). */
struct destination {
    uint64_t *cells;
    uint64_t *keys;
    uint64_t first_key;
};

typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));

/* A loop over one hit's rows would end at a branch that cannot be predicted. So they are copied
 * ROW_STEP at a time, whether or not there are so many, and the next hit overwrites the excess. */
SPECIALISED void copy_steps_as(struct destination to, size_t at, const struct hit *hit,
                               const struct column *column, bool with_keys, unsigned width)
{
    const char *cells = image_at(hit->image, column->at + (size_t)hit->rows.first * width);
    uint64_t base = column->base;
    uint64_t key = to.first_key + hit->key;
    size_t count = hit_rows(hit);
    size_t done = 0;
    do {
        for (size_t i = done; i < done + ROW_STEP; i += 2) {
            two_words pair = width == 8 ? *(const two_words *)(cells + i * width)
                                        : (two_words){narrow_load(cells, i, width),
                                                      narrow_load(cells, i + 1, width)};
            *(two_words *)&to.cells[at + i] = pair + base;
            if (with_keys)
                *(two_words *)&to.keys[at + i] = (two_words){key, key};
        }
        __asm__("" : "+r"(done)); /* Or the compiler unrolls it for counts that never come. */
    } while ((done += ROW_STEP) < count);
}

/* For a narrow column that has slack. */
SPECIALISED void copy_steps(struct destination to, size_t at, const struct hit *hit,
                            const struct column *column, bool with_keys)
{
    if (column->width == 8)
        copy_steps_as(to, at, hit, column, with_keys, 8);
    else if (column->width == 4)
        copy_steps_as(to, at, hit, column, with_keys, 4);
    else if (column->width == 2)
        copy_steps_as(to, at, hit, column, with_keys, 2);
    else
        copy_steps_as(to, at, hit, column, with_keys, 1);
}

static void prefetch_leaf(const struct hit *hit)
{
    if (!hit->entry->resident && hit->image == hit->entry->root)
        prefetch_line(leaf_image(hit->image, leaf_of_row(leaves_of(hit->image), hit->rows.first)),
                      false);
}

/* Makes a hit in a paged image one in its leaf, if it has just one. Returns the bytes that its
 * image is then known to have. */
static size_t enter_leaf(struct hit *hit)
{
    const struct leaf_directory *leaves = leaves_of(hit->image);
    uint32_t leaf = leaf_of_row(leaves, hit->rows.first);
    struct row_range rows = leaf_rows(leaves, leaf);
    if (hit->rows.end > rows.end)
        return 0;
    hit->image = leaf_image(hit->image, leaf);
    hit->rows = (struct row_range){hit->rows.first - rows.first, hit->rows.end - rows.first};
    return leaf_end(leaves, leaf, leaves->offsets[leaf]) - leaves->offsets[leaf];
}

/* Copies the first of `hits`, whatever its column. It may write ROW_STEP cells too many. */
__attribute__((noinline)) static void copy_hit(const struct destination *to, size_t at,
                                               struct hits hits, unsigned field)
{
    struct hit hit = *hits.first;
    const struct column *column = hit_column(&hit, field);
    size_t bytes = hit.entry->resident;
    if (column->form == FORM_PAGED) {
        if (hits.end - hits.first > LEAVES_AHEAD)
            prefetch_leaf(hits.first + LEAVES_AHEAD);
        bytes = enter_leaf(&hit);
        column = &hit.image[field];
    } else if (bytes == 0) {
        bytes = hit.entry->chunk->summary.image_bytes;
    }
    if (column_has_slack(column, hit.rows.end, bytes)) {
        copy_steps(*to, at, &hit, column, field == FIELD_VAL);
        return;
    }
    for (uint32_t row = 0; row < hit_rows(&hit); row++) {
        to->cells[at + row] = column_cell(hit.image, column, hit.rows.first + row).u64;
        if (field == FIELD_VAL)
            to->keys[at + row] = to->first_key + hit.key;
    }
}

/* A run's entry knows more of the values than of the other fields. */
SPECIALISED void copy_field(const struct destination *destination, struct hits hits, unsigned field,
                            bool is_val)
{
    struct destination to = *destination;
    size_t at = 0;
    for (const struct hit *hit = hits.first; hit < hits.end; hit++) {
        const struct run_entry *entry = hit->entry;
        const struct column *column = is_val ? &entry->vals : &hit->image[field];
        size_t rows = hit_rows(hit);
        if (__builtin_expect(is_val ? entry->val_width != 0
                                    : column_has_slack(column, hit->rows.end, entry->resident),
                             true))
            copy_steps(to, at, hit, column, is_val);
        else
            copy_hit(destination, at, (struct hits){hit, hits.end, 0}, field);
        at += rows;
    }
}

__attribute__((noinline)) static void copy_ints(uint64_t *out, struct hits hits, unsigned field)
{
    copy_field(&(struct destination){.cells = out}, hits, field, false);
}

__attribute__((noinline)) static void copy_values(const struct destination *to, struct hits hits)
{
    copy_field(to, hits, FIELD_VAL, true);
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
    copy_ints(cells, *hits, field);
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

/* For the hits of any sources. */
static void gather_keys_and_values(struct rows *out, uint64_t *keys, uint64_t first_key,
                                   struct hits hits)
{
    const struct shape *shape = out->shape;
    if (shape->stated.val == KEEL_U64) {
        copy_values(&(struct destination){rows_append_ints(out, FIELD_VAL), keys, first_key}, hits);
        return;
    }
    size_t rows = 0;
    for (const struct hit *hit = hits.first; hit < hits.end; hit++)
        for (uint32_t row = hit->rows.first; row < hit->rows.end; row++)
            keys[rows++] = first_key + hit->key;
    if (shape->stated.val == KEEL_NONE)
        rows_append_constant(out, FIELD_VAL, rows, 0);
    else
        gather_bytes(out, hits, FIELD_VAL);
}

static void gather_all(struct rows *out, uint64_t *keys, uint64_t first_key,
                       const struct prober *prober, const struct hit *hit, const struct hit *end)
{
    if (hit < end)
        gather_keys_and_values(out, keys, first_key, (struct hits){hit, end, 0});
    while (hit < end) {
        struct hits hits = {.first = hit};
        for (uint32_t source = hit->source; hit < end && hit->source == source; hit++)
            hits.rows += hit_rows(hit);
        hits.end = hit;
        gather_later_fields(out, prober, hits);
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
