#include "spine/batch/seek.h"

enum {
    READ_ON_ROWS = 4
};

uint32_t image_seek(const struct shape *shape, const struct column *image, struct row_range range,
                    const struct boundary *boundary)
{
    const struct column *keys = &image[FIELD_KEY];
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    keel_datum key = boundary->pair.key;
    uint32_t first = column_search(image, keys, bytes, range.first, range.end, key,
                                   boundary->whole_key && boundary->after);
    if (boundary->whole_key || first == range.end ||
        datum_compare(shape, FIELD_KEY, column_cell(image, keys, first), key) != 0)
        return first;
    uint32_t end = column_search(image, keys, bytes, first + 1, range.end, key, true);
    return column_search(image, &image[FIELD_VAL], shape_is_bytes(shape, FIELD_VAL), first, end,
                         boundary->pair.val, boundary->after);
}

/* The chunks whose last key the directory cannot tell from `key`. Earlier ones end before it. */
static struct row_range tied_chunks(const struct shape *shape, const struct run *run,
                                    keel_datum key)
{
    uint64_t head = key.u64;
    if (shape_is_bytes(shape, FIELD_KEY)) {
        const uint64_t *shared = run->entries[0].chunk->summary.fence;
        for (uint32_t at = 0; at < run->skip; at += 8) {
            unsigned unshared_bits = 8 * (8 - (unsigned)min_size(run->skip - at, 8));
            int order =
                compare_u64(bytes_head(key, at) >> unshared_bits, shared[at / 8] >> unshared_bits);
            if (order != 0)
                return order < 0 ? (struct row_range){0, 0}
                                 : (struct row_range){run->count, run->count};
        }
        head = bytes_head(key, run->skip);
    }
    uint32_t first = run_search_heads(run, head);
    if (first == run->count || run->heads[first] != head)
        return (struct row_range){first, first};
    return (struct row_range){first,
                              head == UINT64_MAX ? run->count : run_search_heads(run, head + 1)};
}

keel_status run_seek_chunk(uint32_t *chunk, const struct shape *shape, const struct run *run,
                           const struct boundary *boundary)
{
    struct row_range tied = tied_chunks(shape, run, boundary->pair.key);
    while (tied.first < tied.end) {
        uint32_t middle = tied.first + (tied.end - tied.first) / 2;
        struct pair last;
        TRY(run_last_pair(&last, shape, run, middle));
        if (boundary_follows(shape, boundary, &last))
            tied.first = middle + 1;
        else
            tied.end = middle;
    }
    *chunk = tied.first;
    return KEEL_OK;
}

static bool shares_prefix(const struct index *index, const struct column *image, keel_datum key)
{
    if (!index || index->skip == 0)
        return true;
    keel_datum first = image_cell(image, FIELD_KEY, 0);
    return key.size >= index->skip && first.size >= index->skip && key.data && first.data &&
           memcmp(key.data, first.data, index->skip) == 0;
}

keel_status search_chunks(struct search *search, const struct shape *shape, const struct run *run,
                          const struct boundary *boundary)
{
    *search = (struct search){.run = run};
    TRY(run_seek_chunk(&search->chunk, shape, run, boundary));
    if (search->chunk == run->count)
        return KEEL_OK;
    const struct run_entry *entry = &run->entries[search->chunk];
    prefetch_samples(shape, entry);
    prefetch_range(&entry->chunk->summary, sizeof entry->chunk->summary);
    return KEEL_OK;
}

keel_status search_samples(struct search *search, const struct shape *shape,
                           const struct boundary *boundary)
{
    if (search->chunk == search->run->count)
        return KEEL_OK;
    const struct run_entry *entry = &search->run->entries[search->chunk];
    TRY(chunk_open(&search->image, shape, entry->chunk));
    const struct column *image = search->image;
    search->range = (struct row_range){0, entry->rows};
    if (shares_prefix(index_of(shape, image, entry->rows), image, boundary->pair.key))
        search->range = index_range(shape, image, entry->rows, boundary->pair.key);
    /* The caller reads on from the row that is found, which may be the range's end. */
    uint32_t end = (uint32_t)min_size(search->range.end + READ_ON_ROWS, entry->rows);
    prefetch_fields(entry, image, (struct row_range){search->range.first, end}, FIELD_KEY,
                    shape->fields);
    return KEEL_OK;
}

struct position search_rows(const struct search *search, const struct shape *shape,
                            const struct boundary *boundary)
{
    if (search->chunk == search->run->count)
        return run_end(search->run);
    return run_position(search->run, search->chunk,
                        image_seek(shape, search->image, search->range, boundary));
}

keel_status run_seek(struct position *position, const struct shape *shape, const struct run *run,
                     const struct boundary *boundary)
{
    struct search search;
    TRY(search_chunks(&search, shape, run, boundary));
    TRY(search_samples(&search, shape, boundary));
    *position = search_rows(&search, shape, boundary);
    return KEEL_OK;
}
