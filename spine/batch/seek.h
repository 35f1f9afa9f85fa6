/* Finding a key, or a key and value, in a run. */
#ifndef KEEL_SPINE_BATCH_SEEK_H
#define KEEL_SPINE_BATCH_SEEK_H

#include "spine/batch/run.h"
#include "spine/chunk/index.h"

/* A boundary between rows: just before or just after those of a key, or of one pair. */
struct boundary {
    struct pair pair;
    bool whole_key; /* `pair.val` is not used. */
    bool after;
};

/* Whether `pair` lies before the boundary. */
static inline bool boundary_follows(const struct shape *shape, const struct boundary *boundary,
                                    const struct pair *pair)
{
    int order = boundary->whole_key ? datum_compare(shape, FIELD_KEY, pair->key, boundary->pair.key)
                                    : pair_compare(shape, pair, &boundary->pair);
    return order < (int)boundary->after;
}

/* The first row in `range` that is past the boundary, or its end. */
uint32_t image_seek(const struct shape *shape, const struct column *image, struct row_range range,
                    const struct boundary *boundary);

/* The stored keys that could equal `key`; earlier ones are less, and later ones greater. Of a paged
 * image it reads, and names, only what chunk_open_key() opens. */
struct row_range image_narrow(const struct shape *shape, const struct column *image, uint32_t rows,
                              keel_datum key);

/* The rows of `key`, given the stored keys that could equal it. If there are none, the range is
 * empty and lies where they would. */
struct row_range image_find(const struct shape *shape, const struct column *image, uint32_t rows,
                            struct row_range keys, keel_datum key);

/* The first row from `first` on that is past `key`. It gallops, since that is usually near. */
uint32_t image_key_end(const struct shape *shape, const struct column *image, uint32_t rows,
                       uint32_t first, keel_datum key);

/* The first chunk with a row past the boundary, or the run's count. */
keel_status run_seek_chunk(uint32_t *chunk, const struct shape *shape, const struct run *run,
                           const struct boundary *boundary);

/* False if the run's directory or a key index shows that it lacks `key`. */
keel_status run_may_have(bool *may, const struct shape *shape, const struct run *run,
                         keel_datum key);

/* The first row past the boundary, or the run's end. */
keel_status run_seek(struct position *position, const struct shape *shape, const struct run *run,
                     const struct boundary *boundary);

/* run_seek() in its three steps. Each of the first two prefetches what the next will read, so a
 * caller that takes each step in several runs together overlaps their cache misses. */
struct search {
    const struct run *run;
    const struct column *image;
    uint32_t chunk;
    struct row_range keys; /* Stored keys. */
};

keel_status search_chunks(struct search *search, const struct shape *shape, const struct run *run,
                          const struct boundary *boundary);
keel_status search_samples(struct search *search, struct loans *loans, const struct shape *shape,
                           const struct boundary *boundary);
struct position search_rows(const struct search *search, const struct shape *shape,
                            const struct boundary *boundary);

SPECIALISED void prefetch_samples(const struct shape *shape, const struct run_entry *entry,
                                  bool many)
{
    if (!entry->resident)
        return;
    prefetch_line(&entry->chunk->image, many);
    prefetch_lines(entry->chunk->tail,
                   entry->starts_at ? entry->starts_at
                                    : shape->fields * sizeof(struct column) +
                                          index_head_bytes(entry->rows, entry->rows),
                   many);
}

enum {
    PREFETCH_ROWS = 64
};

SPECIALISED void prefetch_simple_cell(const struct column *image, const struct column *column,
                                      uint32_t row, bool many)
{
    /* In another form the address means nothing, and may lie outside the image. */
    prefetch_line((const void *)((uintptr_t)image + column->at + (size_t)row * column->width),
                  many);
}

/* Some cells of a column, unless they are too many to be read whole. Of bytes that vary in size, it
 * fetches the offsets. */
SPECIALISED void prefetch_cells(const struct column *image, const struct column *column,
                                struct row_range range, bool many)
{
    uint32_t count = range.end - range.first;
    if (column->form == FORM_CONSTANT || count - 1 >= PREFETCH_ROWS)
        return;
    if (column->form == FORM_OFFSETS)
        column = image_at(image, column->at);
    size_t width = column->width;
    if (column->form == FORM_NARROW && count * width <= 2 * CACHE_LINE) { /* With no loop. */
        const char *cells = image_at(image, column->at + range.first * width);
        prefetch_line(cells, many);
        prefetch_line(cells + count * width / 2, many);
        prefetch_line(cells + count * width - 1, many);
        return;
    }
    struct byte_range cells = column_extent(image, column, range.first, count);
    prefetch_lines(cells.start, (size_t)(cells.end - cells.start), many);
}

/* What image_find() will read. */
SPECIALISED void prefetch_keys(const struct column *image, uint32_t rows, struct row_range range,
                               bool many)
{
    struct stored_keys keys = image_keys(image, rows);
    prefetch_cells(image, keys.column, range, many);
    if (keys.starts)
        prefetch_line(&keys.starts[(range.first + range.end) / 2], many);
}

/* Every field of some rows but the key. */
SPECIALISED void prefetch_values(const struct shape *shape, const struct column *image,
                                 struct row_range range, bool many)
{
    for (const struct column *column = image + FIELD_VAL; column < image + shape->fields; column++)
        prefetch_cells(image, column, range, many);
}

static inline keel_status run_pair(struct pair *pair, struct loans *loans,
                                   const struct shape *shape, const struct run *run,
                                   struct position position)
{
    const struct column *image = NULL;
    TRY(chunk_open_rows(&image, loans, shape, run->entries[position.chunk].chunk,
                        (struct row_range){position.row, position.row + 1}));
    *pair = image_pair(image, position.row);
    return KEEL_OK;
}

static inline keel_status run_last_pair(struct pair *pair, struct loans *loans,
                                        const struct shape *shape, const struct run *run,
                                        uint32_t chunk)
{
    return run_pair(pair, loans, shape, run,
                    (struct position){chunk, run->entries[chunk].rows - 1});
}

/* What a search needs of the directory of a run that has several chunks. */
struct directory_view {
    const uint64_t *heads;
    const uint32_t *guide;
    uint64_t slope;
    uint64_t first;
    uint64_t last;
};

static inline struct directory_view run_directory(const struct run *run)
{
    const uint64_t *heads = run_heads(run);
    return (struct directory_view){heads, run_guide(run), run->slope, heads[0],
                                   heads[run->count - 1]};
}

/* The first chunk whose head is at least `head`, or else the last. It fetches the likeliest of
 * `entries` meanwhile, unless that is NULL. */
SPECIALISED size_t directory_search(const struct directory_view *directory, uint64_t head,
                                    const struct run_entry *entries)
{
    head = min_u64(head, directory->last);
    const uint32_t *cell = &directory->guide[guide_cell(directory->slope, directory->first, head)];
    size_t chunk = cell[0];
    if (entries) {
        __builtin_prefetch(&entries[chunk]);
        __builtin_prefetch(&entries[cell[1]]);
    }
    chunk += directory->heads[chunk] < head;
    if (__builtin_expect(directory->heads[chunk] < head, false))
        return narrow_search(directory->heads, (uint32_t)chunk, cell[1] - (uint32_t)chunk, head,
                             sizeof head);
    return chunk;
}

/* The first chunk whose head is at least `head`, or the count of chunks. */
static inline uint32_t run_search_heads(const struct run *run, uint64_t head)
{
    bool past = head > run_heads(run)[run->count - 1];
    if (past || run->count == 1)
        return past ? run->count : 0;
    struct directory_view directory = run_directory(run);
    return (uint32_t)directory_search(&directory, head, run->entries);
}

#endif
