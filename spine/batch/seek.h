/* Finding a key, or a key and value, in a run. */
#ifndef KEEL_SPINE_BATCH_SEEK_H
#define KEEL_SPINE_BATCH_SEEK_H

#include "spine/batch/index.h"
#include "spine/batch/run.h"

/* A boundary between rows: just before or just after those of a key, or of one pair. */
struct probe {
    struct pair pair;
    bool whole_key; /* `pair.val` is not used. */
    bool after;
};

/* Whether `pair` lies before the boundary. */
static inline bool probe_follows(const struct shape *shape, const struct probe *probe,
                                 const struct pair *pair)
{
    int order = probe->whole_key ? datum_compare(shape, FIELD_KEY, pair->key, probe->pair.key)
                                 : pair_compare(shape, pair, &probe->pair);
    return order < (int)probe->after;
}

/* The first row in `range` that is past the boundary, or its end. */
uint32_t image_seek(const struct shape *shape, const struct column *image, struct row_range range,
                    const struct probe *probe);

/* The first chunk with a row past the boundary, or the run's count. */
keel_status run_seek_chunk(uint32_t *chunk, const struct shape *shape, const struct run *run,
                           const struct probe *probe);

/* The first row past the boundary, or the run's end. */
keel_status run_seek(struct place *place, const struct shape *shape, const struct run *run,
                     const struct probe *probe);

/* run_seek() in its three steps. Each of the first two prefetches what the next will read, so a
 * caller that takes each step in several runs together overlaps their cache misses. */
struct search {
    const struct run *run;
    const struct column *image;
    uint32_t chunk;
    struct row_range range;
};

keel_status search_chunks(struct search *search, const struct shape *shape, const struct run *run,
                          const struct probe *probe);
keel_status search_samples(struct search *search, const struct shape *shape,
                           const struct probe *probe);
struct place search_rows(const struct search *search, const struct shape *shape,
                         const struct probe *probe);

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
                                   const struct run *run, struct place place)
{
    const struct column *image = NULL;
    TRY(chunk_open(&image, shape, run->entries[place.chunk].chunk));
    *pair = image_pair(image, place.row);
    return KEEL_OK;
}

static inline keel_status run_last_pair(struct pair *pair, const struct shape *shape,
                                        const struct run *run, uint32_t chunk)
{
    return run_pair(pair, shape, run, (struct place){chunk, run->entries[chunk].rows - 1});
}

/* The first chunk whose head is at least `head`. The likeliest entries are fetched meanwhile. */
static inline uint32_t run_search_heads(const struct run *run, uint64_t head)
{
    const struct guide *guide = &run->guide;
    size_t first = max_size(guide_guess(guide, head), guide->behind) - guide->behind;
    first = min_size(first, run->count - guide->width);
    __builtin_prefetch(&run->entries[first + guide->width / 2 - guide->width / 4]);
    __builtin_prefetch(&run->entries[first + guide->width / 2 + guide->width / 8]);
    return narrow_search(run->heads, (uint32_t)first, guide->width, head, sizeof head);
}

#endif
