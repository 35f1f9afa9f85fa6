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

/* The first chunk with a row past the boundary, or the run's count. */
keel_status run_seek_chunk(uint32_t *chunk, const struct shape *shape, const struct run *run,
                           const struct boundary *boundary);

/* The first row past the boundary, or the run's end. */
keel_status run_seek(struct position *position, const struct shape *shape, const struct run *run,
                     const struct boundary *boundary);

/* run_seek() in its three steps. Each of the first two prefetches what the next will read, so a
 * caller that takes each step in several runs together overlaps their cache misses. */
struct search {
    const struct run *run;
    const struct column *image;
    uint32_t chunk;
    struct row_range range;
};

keel_status search_chunks(struct search *search, const struct shape *shape, const struct run *run,
                          const struct boundary *boundary);
keel_status search_samples(struct search *search, const struct shape *shape,
                           const struct boundary *boundary);
struct position search_rows(const struct search *search, const struct shape *shape,
                            const struct boundary *boundary);

/* A chunk with no filter in memory is in a file, or in a run small enough to stay in cache. */
static inline void prefetch_samples(const struct shape *shape, const struct run_entry *entry)
{
    if (!entry->filter)
        return;
    __builtin_prefetch(&entry->chunk->image);
    prefetch_range(entry->chunk->tail,
                   shape->fields * sizeof(struct column) + index_head_bytes(entry->rows));
}

enum {
    PREFETCH_ROWS = 64
};

/* The fields [first, end) of a range, unless that is too long to be read whole. */
static inline void prefetch_fields(const struct run_entry *entry, const struct column *image,
                                   struct row_range range, unsigned first, unsigned end)
{
    uint32_t count = range.end - range.first;
    if (count - 1 >= PREFETCH_ROWS || !(entry->filter || entry->chunk->file))
        return;
    for (const struct column *column = image + first; column < image + end; column++) {
        if (column->form == FORM_CONSTANT)
            continue;
        size_t width = column->width;
        if (column->form == FORM_NARROW && count * width <= 2 * CACHE_LINE) { /* With no loop. */
            const char *cells = image_at(image, column->at + range.first * width);
            __builtin_prefetch(cells);
            __builtin_prefetch(cells + count * width / 2);
            __builtin_prefetch(cells + count * width - 1);
            __asm__ volatile("");
            continue;
        }
        struct byte_range cells = column_extent(image, column, range.first, count);
        prefetch_range(cells.start, (size_t)(cells.end - cells.start));
    }
}

static inline keel_status run_pair(struct pair *pair, const struct shape *shape,
                                   const struct run *run, struct position position)
{
    const struct column *image = NULL;
    TRY(chunk_open(&image, shape, run->entries[position.chunk].chunk));
    *pair = image_pair(image, position.row);
    return KEEL_OK;
}

static inline keel_status run_last_pair(struct pair *pair, const struct shape *shape,
                                        const struct run *run, uint32_t chunk)
{
    return run_pair(pair, shape, run, (struct position){chunk, run->entries[chunk].rows - 1});
}

/* The first chunk whose head is at least `head`. The likeliest entries are fetched meanwhile. */
static inline uint32_t run_search_heads(const struct run *run, uint64_t head)
{
    const struct interpolation *line = &run->line;
    size_t first = max_size(interpolation_guess(line, head), line->behind) - line->behind;
    first = min_size(first, run->count - line->width);
    __builtin_prefetch(&run->entries[first + line->width / 2 - line->width / 4]);
    __builtin_prefetch(&run->entries[first + line->width / 2 + line->width / 8]);
    return narrow_search(run->heads, (uint32_t)first, line->width, head, sizeof head);
}

#endif
