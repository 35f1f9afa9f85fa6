/* The later steps of a probe (probe.c), which take a pending hit from its chunk to its rows. They
 * are inline so that the probe can specialise them. */
#ifndef KEEL_SPINE_READ_HIT_SEARCH_H
#define KEEL_SPINE_READ_HIT_SEARCH_H

#include "spine/read/hit.h"

enum {
    FEW_KEYS = 4
};

/* A hit's `clue` is the match of a bucket that has named a position, or else one of these. */
enum {
    CLUE_ROWS = 1 << 14,                       /* It has its rows. */
    CLUE_KEY,                                  /* It has its position for certain. */
    CLUE_NEAR = 1 << 15,                       /* Plus the sample at which to start looking. */
    CLUE_LEAF = CLUE_NEAR + INDEX_MAX_SAMPLES, /* Plus the leaf that its image is, for now. */
    CLUE_NONE = UINT16_MAX
};

/* Most keys in a paged chunk are in one leaf. If that has been checked, steps 5 and 6 search it as
 * they would any image. Leaves start on pages and crowd each other out of the cache, so this is not
 * fetched any sooner. */
static inline void enter_leaf(const struct prober *prober, struct hit *hit)
{
    const struct column *root = hit->entry->root;
    struct row_range leaves =
        leaves_for_key(leaves_of(root), prober->reading->shape, prober->keys[hit->key]);
    const struct column *leaf = leaf_image(root, leaves.first);
    if (!leaf || leaves.end - leaves.first > 1)
        return;
    hit->clue = (uint16_t)(CLUE_LEAF + leaves.first);
    hit->image = leaf;
    prefetch_lines(leaf, 2 * CACHE_LINE, true);
}

static inline bool is_in_leaf(const struct hit *hit)
{
    return hit->clue >= CLUE_LEAF && hit->clue != CLUE_NONE;
}

static inline struct row_range narrow_in_leaf(const struct prober *prober, const struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    struct row_range rows = leaf_rows(leaves_of(hit->entry->root), hit->clue - CLUE_LEAF);
    return index_range(shape, index_of(shape, hit->image, rows.end - rows.first),
                       image_keys(hit->image, rows.end - rows.first).count, prober->keys[hit->key]);
}

static inline void leave_leaf(struct hit *hit)
{
    hit->image = hit->entry->root;
    uint32_t before = leaf_rows(leaves_of(hit->image), hit->clue - CLUE_LEAF).first;
    hit->rows = (struct row_range){before + hit->rows.first, before + hit->rows.end};
}

/* Where a run's keys are spread evenly, the ends of a chunk say which samples to fetch. */
SPECIALISED void fetch_samples(const struct prober *prober, struct hit *hit, bool bytes, bool many)
{
    const struct shape *shape = prober->reading->shape;
    const struct run *run = hit_source(prober, hit)->run;
    const struct run_entry *entry = hit->entry;
    uint32_t samples = index_samples(entry->rows);
    hit->clue = CLUE_NONE;
    if (!entry->resident && entry->root)
        enter_leaf(prober, hit);
    if (bytes || !entry->resident || entry->keys.form == FORM_PAGED || entry->starts_at != 0 ||
        entry == run->entries || samples < INDEX_NEAR_SAMPLES || !run->is_even) {
        prefetch_samples(shape, entry, many);
        return;
    }
    const uint64_t *head = &run_heads(run)[entry - run->entries];
    float part = (float)(int64_t)((prober->keys[hit->key].u64 - head[-1]) / 2) /
                 (float)(int64_t)((head[0] - head[-1]) / 2 + 1);
    size_t middle = (size_t)(int)((part < 1 ? part : 1) * (float)samples);
    size_t near =
        min_size(middle - min_size(middle, INDEX_NEAR_SAMPLES / 2), samples - INDEX_NEAR_SAMPLES);
    hit->clue = (uint16_t)(CLUE_NEAR + near);
    const struct index *index = (const void *)&hit->image[shape->fields];
    prefetch_line(hit->image, many);
    prefetch_line(index, many);
    prefetch_line(&index->tags[near], many);
    prefetch_line(&index->tags[near + INDEX_NEAR_SAMPLES - 1], many);
}

SPECIALISED void fetch_narrow(const struct hit *hit, size_t at, size_t width, bool many)
{
    uintptr_t cells = (uintptr_t)hit->image + at + hit->rows.first * width;
    size_t last = ((hit_rows(hit) - 1) | (ROW_STEP - 1)) * width;
    prefetch_line((const void *)cells, many);
    prefetch_line((const void *)(cells + last / 2), many);
    prefetch_line((const void *)(cells + last), many);
}

SPECIALISED void fetch_field(const struct hit *hit, unsigned field, bool many)
{
    const struct column *column = hit_column(hit, field);
    if (column->form == FORM_NARROW)
        fetch_narrow(hit, column->at, column->width, many);
    else
        prefetch_cells(hit->image, column, hit->rows, many);
}

/* Fetches what step 5 or 6 will read for a hit. Where a bucket names a position, that is the key
 * there, and its start or else the next few keys and their values. Otherwise it is the chunk's
 * samples. */
SPECIALISED void fetch_keys(const struct prober *prober, struct hit *hit, const void *slot,
                            unsigned match, bool bytes, bool many)
{
    const struct run_entry *entry = hit->entry;
    const struct column *image = hit->image;
    if (!bucket_names_position(match)) {
        fetch_samples(prober, hit, bytes, many);
        return;
    }
    if (hit_source(prober, hit)->run->varying >> FIELD_TIME != 0)
        prefetch_line(image, false);
    if (!bytes && entry_is_keyed(entry)) {
        hit->clue = hit_rows(hit) == KEYED_MANY_ROWS ? CLUE_KEY : CLUE_ROWS;
        if (hit->clue == CLUE_KEY)
            prefetch_line(image_at(image, entry->starts_at + hit->rows.first * sizeof(uint16_t)),
                          false);
        return;
    }
    uint32_t at = hit->rows.first = bucket_position(slot, match);
    hit->clue = (uint16_t)match;
    if (bytes)
        prefetch_cells(image, &entry->keys, (struct row_range){at, at + 1}, many);
    else
        prefetch_simple_cell(image, &entry->keys, at, many);
    if (entry->starts_at != 0) {
        prefetch_line(image_at(image, entry->starts_at + at * sizeof(uint16_t)), many);
        return;
    }
    if (!bytes) {
        prefetch_simple_cell(image, &entry->keys, at + FEW_KEYS - 1, many);
        prefetch_simple_cell(image, &entry->vals, at + ROW_STEP - 1, many);
    }
    prefetch_simple_cell(image, &entry->vals, at, many);
}

/* For a chunk whose own filter is not in its entry. */
static inline bool image_admits(const struct prober *prober, const struct hit *hit,
                                const struct index *index)
{
    uint32_t hash = prober->hashes[hit->key];
    uint64_t needle = prober->needles[hit->key];
    const void *slots = image_at(hit->image, index->filter_at);
    if (index->keyed && index->buckets != 0)
        return keyed_match((const struct keyed_bucket *)slots + filter_word(hash, index->buckets),
                           prober->keys[hit->key].u64, needle) != 0;
    if (index->buckets != 0)
        return bucket_match((const struct bucket *)slots + filter_word(hash, index->buckets),
                            needle) != 0;
    return index->filter_words == 0 ||
           filter_admits((const uint32_t *)slots + filter_word(hash, index->filter_words), hash);
}

static inline keel_status search_index(const struct prober *prober, struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    const struct run_entry *entry = hit->entry;
    keel_datum key = prober->keys[hit->key];
    TRY(chunk_open_key(&hit->image, prober->loans, shape, entry->chunk, key));
    const struct index *index = index_of(shape, hit->image, entry->rows);
    if (entry->slot_count == 1 && index && !image_admits(prober, hit, index))
        hit->rows = (struct row_range){0, 0};
    else if (image_is_paged(hit->image))
        hit->rows = image_narrow(shape, hit->image, entry->rows, key);
    else
        hit->rows = index_range(shape, index, image_keys(hit->image, entry->rows).count, key);
    return KEEL_OK;
}

/* Step 5. A hit with no position is narrowed to a few stored keys, which are fetched; for a key on
 * its own, so are the values, where it can tell where they are. Of a key of bytes that has a
 * position, only the offsets were fetched so far. */
SPECIALISED keel_status find_keys(const struct prober *prober, struct hit *const *pending,
                                  struct hit *const *end, bool bytes, bool many)
{
    const struct shape *shape = prober->reading->shape;
    for (; pending < end; pending++) {
        struct hit *hit = *pending;
        if (hit->clue < CLUE_NEAR && bytes) {
            keel_datum key = column_bytes_cell(hit->image, &hit->entry->keys, hit->rows.first);
            prefetch_lines(key.data, min_size(key.size, CACHE_LINE), many);
        }
        if (hit->clue < CLUE_NEAR)
            continue;
        if (hit->clue == CLUE_NONE)
            TRY(search_index(prober, hit));
        else if (is_in_leaf(hit))
            hit->rows = narrow_in_leaf(prober, hit);
        else
            hit->rows = index_range_near((const void *)&hit->image[shape->fields], hit->entry->rows,
                                         prober->keys[hit->key].u64, hit->clue - CLUE_NEAR);
        prefetch_keys(hit->image, 0, hit->rows, many);
        if (prober->count <= FEW_KEYS && hit->image->form != FORM_GROUPED)
            prefetch_values(shape, hit->image, hit->rows, many);
    }
    return KEEL_OK;
}

/* The rows of `key` among the stored keys in `range`. */
static inline struct row_range search_keys(const struct shape *shape, const struct hit *hit,
                                           struct row_range range, keel_datum *key)
{
    const struct column *image = hit->image;
    if (column_is_plain(image) && range.first < range.end) {
        const uint64_t *cells = image_at(image, image->at);
        uint32_t row =
            narrow_search(cells, range.first, range.end - range.first, key->u64, sizeof *cells);
        uint32_t after = row;
        while (after < range.end && cells[after] == key->u64)
            after++;
        return (struct row_range){row, after};
    }
    range = image_find(shape, image, hit->entry->rows, range, *key);
    if (shape_is_bytes(shape, FIELD_KEY) && range.first < range.end)
        *key = image_cell(image, FIELD_KEY, range.first);
    return range;
}

/* If so, a key of bytes becomes the batch's own. */
SPECIALISED bool is_stored_at(const struct hit *hit, uint32_t at, keel_datum *key, bool bytes)
{
    if (!bytes)
        return column_simple_cell(hit->image, &hit->entry->keys, at) == key->u64;
    keel_datum stored = column_bytes_cell(hit->image, &hit->entry->keys, at);
    if (!bytes_equal(stored, *key))
        return false;
    *key = stored;
    return true;
}

SPECIALISED struct row_range rows_from(const struct shape *shape, const struct hit *hit,
                                       uint32_t at, keel_datum *key, bool bytes)
{
    const struct run_entry *entry = hit->entry;
    if (entry->starts_at != 0) {
        const uint16_t *starts = image_at(hit->image, entry->starts_at);
        return (struct row_range){starts[at], starts[at + 1]};
    }
    uint32_t end = at + 1;
    for (; end < entry->rows && is_stored_at(hit, end, key, bytes); end++)
        if (end == at + FEW_KEYS)
            return (struct row_range){at, image_key_end(shape, hit->image, entry->rows, end, *key)};
    return (struct row_range){at, end};
}

/* Another key with the same tag was at the first position. */
static inline struct row_range try_other_positions(const struct prober *prober,
                                                   const struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    keel_datum *key = &prober->keys[hit->key];
    const struct bucket *bucket = entry_slot(hit->entry, prober->hashes[hit->key]);
    unsigned match = hit->clue & (hit->clue - 1U);
    for (; bucket_names_position(match); match &= match - 1)
        if (is_stored_at(hit, bucket_position(bucket, match), key, bytes))
            return rows_from(shape, hit, bucket_position(bucket, match), key, bytes);
    if (match == 0)
        return (struct row_range){0, 0};
    uint32_t rows = hit->entry->rows;
    return search_keys(shape, hit,
                       index_range(shape, index_of(shape, hit->image, rows),
                                   image_keys(hit->image, rows).count, *key),
                       key);
}

SPECIALISED unsigned match_near(const struct hit *hit, uint64_t key, unsigned width)
{
    const struct column *keys = &hit->entry->keys;
    const void *cells = image_at(hit->image, keys->at + (size_t)hit->rows.first * width);
    unsigned match = 0;
    for (unsigned i = 0; i < FEW_KEYS; i++)
        match |= (unsigned)(narrow_load(cells, i, width) == key - keys->base) << i;
    return match;
}

/* Gives a hit its rows if a bucket has named its integer key's first, and it has only a few. No
 * branch depends on how many. */
SPECIALISED bool take_few_rows(struct hit *hit, uint64_t key)
{
    const struct run_entry *entry = hit->entry;
    if (hit->clue >= CLUE_ROWS || entry->starts_at != 0 || hit->rows.first + FEW_KEYS > entry->rows)
        return false;
    unsigned match = 0;
    if (entry->keys.width == 8)
        match = match_near(hit, key, 8);
    else if (entry->keys.width == 4)
        match = match_near(hit, key, 4);
    else if (entry->keys.width == 2)
        match = match_near(hit, key, 2);
    uint32_t rows = (uint32_t)__builtin_ctz(~match);
    hit->rows.end = hit->rows.first + rows;
    return rows - 1 < FEW_KEYS - 1;
}

SPECIALISED struct row_range compare_keys(const struct prober *prober, const struct hit *hit,
                                          bool bytes)
{
    const struct shape *shape = prober->reading->shape;
    keel_datum *key = &prober->keys[hit->key];
    if (hit->clue >= CLUE_NEAR)
        return search_keys(shape, hit, hit->rows, key);
    if (hit->clue == CLUE_KEY || is_stored_at(hit, hit->rows.first, key, bytes))
        return rows_from(shape, hit, hit->rows.first, key, bytes);
    return try_other_positions(prober, hit);
}

/* Step 6: compares the keys, and fetches the rows of those that are found. */
SPECIALISED void find_rows(const struct prober *prober, struct hit *const *pending,
                           struct hit *const *end, bool bytes, bool many)
{
    for (; pending < end; pending++) {
        struct hit *hit = *pending;
        bool few = !bytes && take_few_rows(hit, prober->keys[hit->key].u64);
        if (!few && hit->clue != CLUE_ROWS)
            hit->rows = compare_keys(prober, hit, bytes);
        if (hit->rows.first >= hit->rows.end)
            continue;
        if (!few || hit->entry->val_width == 0) /* Otherwise step 4 has fetched them. */
            fetch_field(hit, FIELD_VAL, many);
        for (unsigned fields = hit_source(prober, hit)->run->varying >> FIELD_TIME; fields != 0;
             fields &= fields - 1)
            fetch_field(hit, FIELD_TIME + (unsigned)__builtin_ctz(fields), many);
        if (is_in_leaf(hit))
            leave_leaf(hit);
    }
}

#endif
