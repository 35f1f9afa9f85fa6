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

struct row_range image_find(const struct shape *shape, const struct column *image, uint32_t rows,
                            struct row_range keys, keel_datum key)
{
    struct stored_keys stored = image_keys(image, rows);
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    uint32_t first = column_search(image, stored.column, bytes, keys.first, keys.end, key, false);
    uint32_t end = first;
    uint32_t near = (uint32_t)min_size(keys.end, first + (stored.starts ? 1 : 2));
    while (end < near &&
           datum_compare(shape, FIELD_KEY, column_cell(image, stored.column, end), key) == 0)
        end++;
    if (end == first + 2)
        end = column_search(image, stored.column, bytes, end, keys.end, key, true);
    return stored.starts ? (struct row_range){stored.starts[first], stored.starts[end]}
                         : (struct row_range){first, end};
}

uint32_t image_key_end(const struct shape *shape, const struct column *image, uint32_t rows,
                       uint32_t first, keel_datum key)
{
    uint32_t step = 1;
    for (;
         first + step <= rows &&
         datum_compare(shape, FIELD_KEY, image_cell(image, FIELD_KEY, first + step - 1), key) <= 0;
         step *= 2)
        first += step;
    return column_search(image, image, shape_is_bytes(shape, FIELD_KEY), first,
                         (uint32_t)min_size(first + step - 1, rows), key, true);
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
    if (first == run->count || run_heads(run)[first] != head)
        return (struct row_range){first, first};
    return (struct row_range){first,
                              head == UINT64_MAX ? run->count : run_search_heads(run, head + 1)};
}

/* Whether a chunk ends before a boundary whose key its fence cannot tell from its last. */
static keel_status ends_before(bool *before, const struct shape *shape, const struct run *run,
                               uint32_t chunk, const struct boundary *boundary)
{
    const struct key_index *index = chunk_key_index(run->entries[chunk].chunk);
    if (index && index->last_key_bytes != 0) {
        int order = datum_compare(shape, FIELD_KEY, key_index_last_key(index), boundary->pair.key);
        *before = order < (int)boundary->after;
        if (order != 0 || boundary->whole_key)
            return KEEL_OK;
    }
    SCOPED_LOANS(loans);
    struct pair last;
    TRY(run_last_pair(&last, &loans, shape, run, chunk));
    *before = boundary_follows(shape, boundary, &last);
    return KEEL_OK;
}

keel_status run_seek_chunk(uint32_t *chunk, const struct shape *shape, const struct run *run,
                           const struct boundary *boundary)
{
    struct row_range tied = tied_chunks(shape, run, boundary->pair.key);
    uint64_t fence[FENCE_WORDS];
    if (tied.first < tied.end)
        fence_of(fence, shape, boundary->pair.key);
    while (tied.first < tied.end) {
        uint32_t middle = tied.first + (tied.end - tied.first) / 2;
        int order = fence_compare(run->entries[middle].chunk->summary.fence, fence);
        bool before = order < 0;
        if (order == 0)
            TRY(ends_before(&before, shape, run, middle, boundary));
        if (before)
            tied.first = middle + 1;
        else
            tied.end = middle;
    }
    *chunk = tied.first;
    return KEEL_OK;
}

keel_status run_may_have(bool *may, const struct shape *shape, const struct run *run,
                         keel_datum key)
{
    uint32_t chunk = 0;
    TRY(run_seek_chunk(&chunk, shape, run, &(struct boundary){.pair.key = key, .whole_key = true}));
    const struct key_index *index =
        chunk < run->count ? chunk_key_index(run->entries[chunk].chunk) : NULL;
    *may = index ? quotient_filter_admits(index->words, index->filter,
                                          filter_hash(shape_is_bytes(shape, FIELD_KEY), key))
                 : chunk < run->count;
    return KEEL_OK;
}

static bool shares_prefix(keel_datum key, keel_datum other, uint32_t bytes)
{
    return key.size >= bytes && other.size >= bytes && key.data && other.data &&
           memcmp(key.data, other.data, bytes) == 0;
}

static struct row_range narrow_paged(const struct shape *shape, const struct column *image,
                                     uint32_t rows, keel_datum key)
{
    const struct leaf_directory *directory = leaves_of(image);
    struct row_range leaves = leaves_for_key(directory, shape, key);
    struct row_range first = leaf_rows(directory, leaves.first);
    const struct column *leaf = leaf_image(image, leaves.first);
    if (directory->skip != 0 && shape_is_bytes(shape, FIELD_KEY)) {
        keel_datum other = image_cell(leaf, FIELD_KEY, 0);
        if (!shares_prefix(key, other, directory->skip))
            return bytes_compare(key, other) < 0 ? (struct row_range){0, 0}
                                                 : (struct row_range){rows, rows};
    }
    if (leaves.end - leaves.first > 1)
        return (struct row_range){first.first, directory->ends[leaves.end - 1]};
    struct row_range range = image_narrow(shape, leaf, first.end - first.first, key);
    const uint16_t *starts = image_keys(leaf, 0).starts;
    if (starts)
        range = (struct row_range){starts[range.first], starts[range.end]};
    return (struct row_range){first.first + range.first, first.first + range.end};
}

struct row_range image_narrow(const struct shape *shape, const struct column *image, uint32_t rows,
                              keel_datum key)
{
    if (image_is_paged(image))
        return narrow_paged(shape, image, rows, key);
    const struct index *index = index_of(shape, image, rows);
    struct stored_keys keys = image_keys(image, rows);
    if (index && index->skip != 0 && shape_is_bytes(shape, FIELD_KEY) &&
        !shares_prefix(key, column_cell(image, keys.column, 0), index->skip))
        index = NULL;
    return index_range(shape, index, keys.count, key);
}

keel_status search_chunks(struct search *search, const struct shape *shape, const struct run *run,
                          const struct boundary *boundary)
{
    *search = (struct search){.run = run};
    TRY(run_seek_chunk(&search->chunk, shape, run, boundary));
    if (search->chunk == run->count)
        return KEEL_OK;
    const struct run_entry *entry = &run->entries[search->chunk];
    prefetch_samples(shape, entry, false);
    if (!entry->resident && entry->root)
        leaves_prefetch(entry->root, shape);
    prefetch_range(&entry->chunk->summary, sizeof entry->chunk->summary);
    return KEEL_OK;
}

keel_status search_samples(struct search *search, struct loans *loans, const struct shape *shape,
                           const struct boundary *boundary)
{
    if (search->chunk == search->run->count)
        return KEEL_OK;
    const struct run_entry *entry = &search->run->entries[search->chunk];
    TRY(chunk_open_key(&search->image, loans, shape, entry->chunk, boundary->pair.key));
    const struct column *image = search->image;
    struct stored_keys keys = image_keys(image, entry->rows);
    search->keys = image_narrow(shape, image, entry->rows, boundary->pair.key);
    if (entry->resident && entry->slot_count == 1)
        return KEEL_OK; /* The run is small enough to stay in cache. */
    /* The caller reads on from the row that is found, which may be the range's end. */
    struct row_range read = {search->keys.first,
                             (uint32_t)min_size(search->keys.end + READ_ON_ROWS, keys.count)};
    if (image_is_paged(image))
        read = search->keys;
    prefetch_keys(image, entry->rows, read, false);
    if (!keys.starts)
        prefetch_values(shape, image, read, false);
    return KEEL_OK;
}

struct position search_rows(const struct search *search, const struct shape *shape,
                            const struct boundary *boundary)
{
    if (search->chunk == search->run->count)
        return run_end(search->run);
    const struct column *image = search->image;
    struct row_range rows = image_find(shape, image, search->run->entries[search->chunk].rows,
                                       search->keys, boundary->pair.key);
    uint32_t row = boundary->after ? rows.end : rows.first;
    if (!boundary->whole_key)
        row = column_search(image, &image[FIELD_VAL], shape_is_bytes(shape, FIELD_VAL), rows.first,
                            rows.end, boundary->pair.val, boundary->after);
    return run_position(search->run, search->chunk, row);
}

keel_status run_seek(struct position *position, const struct shape *shape, const struct run *run,
                     const struct boundary *boundary)
{
    SCOPED_LOANS(loans);
    struct search search;
    TRY(search_chunks(&search, shape, run, boundary));
    TRY(search_samples(&search, &loans, shape, boundary));
    *position = search_rows(&search, shape, boundary);
    return KEEL_OK;
}
