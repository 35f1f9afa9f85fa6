#include "spine/read/probe.h"

#include "alloc/seam.h"

enum {
    GROUP_PROBES = 3072, /* Keys times runs. What they prefetch must stay in cache. */
    TURN_PROBES = 64,    /* See struct pipeline. */
    FEW_KEYS = 4,
    DECODED_GROUP_KEYS = 64, /* Each may keep a decoded image of every run. */
    LIKELY_SHARE = 8,        /* A run with this part of the rows is likely to hold a key. */
};

/* A hit's `clue` is the match of a bucket that has named a position, or else one of these. */
enum {
    CLUE_ROWS = 1 << 14,                       /* It has its rows. */
    CLUE_KEY,                                  /* It has its position for certain. */
    CLUE_NEAR = 1 << 15,                       /* Plus the sample at which to start looking. */
    CLUE_LEAF = CLUE_NEAR + INDEX_MAX_SAMPLES, /* Plus the leaf that its image is, for now. */
    CLUE_NONE = UINT16_MAX
};

/* The search for one key in one run. */
struct probe {
    const void *slot; /* The word of a filter, or the bucket, that the key's hash leads to. */
    uint32_t chunk;
    uint16_t key;
    uint16_t slot_bytes;
};

/* A probe that its slot has let through. */
struct survivor {
    uint32_t probe;
    uint32_t match;
};

keel_status prober_init(struct prober *prober, const struct reading *reading,
                        struct scratch *scratch, struct loans *loans, size_t keys)
{
    size_t runs = reading->count;
    keys = min_size(keys, min_size(GROUP_KEYS, SEAM_LIMIT(window_rows, GROUP_KEYS)));
    if (keys * runs > GROUP_PROBES)
        keys = max_size(GROUP_PROBES / runs, 1);
    if (reading->in_files && reading->shape->compression != KEEL_COMPRESSION_NONE)
        keys = min_size(keys, DECODED_GROUP_KEYS);
    size_t probes = keys * runs + 1;
    prober->reading = reading;
    prober->loans = loans;
    prober->capacity = (uint32_t)keys;
    prober->count = 0;
    if (reading->in_files &&
        !(prober->passed = scratch_take(scratch, (runs + 1) * sizeof *prober->passed)))
        return KEEL_E_MEMORY;
    prober->hits = prober->hits_end = scratch_take(
        scratch, probes * (sizeof(struct hit) + sizeof(struct probe) + sizeof(struct hit *)) +
                     keys * (sizeof(keel_datum) + sizeof(uint64_t)) +
                     (2 * keys + runs) * sizeof(uint32_t));
    if (!prober->hits)
        return KEEL_E_MEMORY;
    prober->probes = (void *)(prober->hits + probes);
    prober->pending = (void *)(prober->probes + probes);
    prober->keys = (void *)(prober->pending + probes);
    prober->needles = (void *)(prober->keys + keys);
    prober->hashes = (void *)(prober->needles + keys);
    prober->filter_bits = prober->hashes + keys;
    prober->probe_counts = prober->filter_bits + keys;
    return KEEL_OK;
}

/* Step 1: lists the keys that a run's own filter lets through, with no branch on which. */
SPECIALISED size_t filter_keys(uint32_t *passed, const struct prober *prober, const struct run *run,
                               size_t count, bool many)
{
    const uint32_t *filter = run_filter(run);
    if (many)
        return prober->reading->shape->kernels->list_admitted(
            passed, filter, run->filter_words, prober->hashes, prober->filter_bits, count);
    passed[0] = 0;
    return (prober->filter_bits[0] & ~filter[filter_word(prober->hashes[0], run->filter_words)]) ==
           0;
}

SPECIALISED void aim(struct probe *probe, const struct run *run, size_t chunk, size_t key,
                     uint32_t hash, bool many)
{
    const struct run_entry *entry = &run->entries[chunk];
    *probe =
        (struct probe){entry_slot(entry, hash), (uint32_t)chunk, (uint16_t)key, entry->slot_bytes};
    prefetch_line(probe->slot, many);
}

/* The usual case of step 2, out of line, where its loop has every register. */
__attribute__((noinline)) static void aim_integers(struct probe *restrict probes,
                                                   const struct prober *prober,
                                                   const struct run *run, size_t first, size_t end)
{
    struct directory_view directory = run_directory(run);
    const keel_datum *keys = prober->keys;
    const uint32_t *hashes = prober->hashes;
    for (size_t key = first; key < end; key++)
        aim(&probes[key], run, directory_search(&directory, keys[key].u64, NULL), key, hashes[key],
            true);
}

/* Step 2: finds the chunks of the keys [first, end) of those `listed`, or of all if that is NULL,
 * and fetches their slots. A key past the end of the run is absent from its last chunk too. */
SPECIALISED keel_status find_slots(struct probe *restrict probes, const struct prober *prober,
                                   const struct run *run, const uint32_t *listed, size_t first,
                                   size_t end, bool bytes, bool many)
{
    const keel_datum *keys = prober->keys;
    const uint32_t *hashes = prober->hashes;
    assert(many || end == 1);
    if (many && !bytes && !listed && run->count > 1) {
        aim_integers(probes, prober, run, first, end);
        return KEEL_OK;
    }
    for (size_t i = first; i < end; i++) {
        size_t key = listed ? listed[i] : i;
        uint32_t chunk = 0;
        if (run->count > 1 && bytes)
            TRY(run_seek_chunk(&chunk, prober->reading->shape, run,
                               &(struct boundary){.pair.key = keys[key], .whole_key = true}));
        else if (run->count > 1)
            chunk = run_search_heads(run, keys[key].u64);
        aim(&probes[i], run, chunk - (chunk == run->count), key, hashes[key], many);
    }
    return KEEL_OK;
}

/* Step 3: lists the probes that their slots let through, with no branch on which. */
SPECIALISED size_t screen(struct survivor *restrict survivors, const struct prober *prober,
                          const struct probe *probes, size_t count, bool hashed)
{
    const uint32_t *bits = prober->filter_bits;
    const keel_datum *keys = prober->keys;
    const uint64_t *needles = prober->needles;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct probe *probe = &probes[i];
        size_t key = probe->key;
        unsigned match = 0;
        if (!hashed)
            match = (bits[key] & ~*(const uint32_t *)probe->slot) == 0 ? BUCKET_SPILLED : 0;
        else if (probe->slot_bytes == sizeof(struct keyed_bucket))
            match = keyed_match(probe->slot, keys[key].u64, needles[key]);
        else
            match = bucket_match(probe->slot, needles[key]);
        survivors[kept] = (struct survivor){(uint32_t)i, match};
        kept += match != 0;
    }
    return kept;
}

/* The usual case, out of line like aim_integers(). */
__attribute__((noinline)) static size_t screen_buckets(struct survivor *restrict survivors,
                                                       const struct prober *prober,
                                                       const struct probe *probes, size_t count)
{
    return screen(survivors, prober, probes, count, true);
}

/* Most keys in a paged chunk are in one leaf. If that has been checked, steps 5 and 6 search it as
 * they would any image. Leaves start on pages and crowd each other out of the cache, so this is not
 * fetched any sooner. */
static void enter_leaf(const struct prober *prober, struct hit *hit)
{
    const struct column *head = hit->entry->head;
    struct row_range leaves =
        leaves_for_key(leaves_of(head), prober->reading->shape, prober->keys[hit->key]);
    const struct column *leaf = leaf_image(head, leaves.first);
    if (!leaf || leaves.end - leaves.first > 1)
        return;
    hit->clue = (uint16_t)(CLUE_LEAF + leaves.first);
    hit->image = leaf;
    prefetch_lines(leaf, 2 * CACHE_LINE, true);
}

static bool is_in_leaf(const struct hit *hit)
{
    return hit->clue >= CLUE_LEAF && hit->clue != CLUE_NONE;
}

static struct row_range narrow_in_leaf(const struct prober *prober, const struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    struct row_range rows = leaf_rows(leaves_of(hit->entry->head), hit->clue - CLUE_LEAF);
    return index_range(shape, index_of(shape, hit->image, rows.end - rows.first),
                       image_keys(hit->image, rows.end - rows.first).count, prober->keys[hit->key]);
}

static void leave_leaf(struct hit *hit)
{
    hit->image = hit->entry->head;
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
    if (!entry->resident && entry->head)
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
 * there, and its start or else the next key and its value. Otherwise it is the chunk's samples. */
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
    if (!bytes)
        prefetch_simple_cell(image, &entry->keys, at + 2, many);
    prefetch_simple_cell(image, &entry->vals, at, many);
}

/* Step 4: makes hits of the survivors. A keyed bucket gives the rows, and if only their values vary
 * the hit is then complete. Any other is listed in `*pending`. */
SPECIALISED struct hit *make_hits(struct hit *restrict hit, struct hit ***pending,
                                  const struct prober *prober, const struct probe *probes,
                                  const struct survivor *survivor, size_t count, uint32_t source,
                                  bool bytes, bool many)
{
    const struct run *run = prober->reading->sources[source].run;
    uint32_t most_rows = run->varying >> FIELD_TIME == 0 ? KEYED_MANY_ROWS - 1 : 0;
    for (const struct survivor *end = survivor + count; survivor < end; survivor++, hit++) {
        const struct probe *probe = &probes[survivor->probe];
        const struct run_entry *entry = &run->entries[probe->chunk];
        unsigned match = survivor->match;
        hit->entry = entry;
        hit->image = (const struct column *)entry->chunk->tail;
        hit->source = source;
        hit->key = probe->key;
        if (!bytes && entry_is_keyed(entry) && bucket_names_position(match)) {
            const struct keyed_bucket *bucket = probe->slot;
            uint32_t place = bucket->places[keyed_slot(match)];
            uint32_t rows = keyed_rows(bucket, keyed_slot(match));
            hit->rows = (struct row_range){place, place + rows};
            if (rows - 1 < most_rows && entry->val_width != 0) {
                fetch_narrow(hit, entry->vals.at, entry->val_width, many);
                continue;
            }
        }
        *(*pending)++ = hit;
        fetch_keys(prober, hit, probe->slot, match, bytes, many);
    }
    return hit;
}

__attribute__((noinline)) static struct hit *
make_integer_hits(struct hit *restrict hit, struct hit ***pending, const struct prober *prober,
                  const struct probe *probes, const struct survivor *survivors, size_t count,
                  uint32_t source)
{
    return make_hits(hit, pending, prober, probes, survivors, count, source, false, true);
}

/* For a chunk whose own filter is not in its entry. */
static bool image_admits(const struct prober *prober, const struct hit *hit,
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

static keel_status search_index(const struct prober *prober, struct hit *hit)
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
static struct row_range search_keys(const struct shape *shape, const struct hit *hit,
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
static struct row_range try_other_positions(const struct prober *prober, const struct hit *hit)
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

/* Step 6: compares the keys, and fetches the rows of those that are found. */
SPECIALISED void find_rows(const struct prober *prober, struct hit *const *pending,
                           struct hit *const *end, bool bytes, bool many)
{
    const struct shape *shape = prober->reading->shape;
    for (; pending < end; pending++) {
        struct hit *hit = *pending;
        keel_datum *key = &prober->keys[hit->key];
        if (hit->clue >= CLUE_NEAR)
            hit->rows = search_keys(shape, hit, hit->rows, key);
        else if (hit->clue == CLUE_KEY ||
                 (hit->clue != CLUE_ROWS && is_stored_at(hit, hit->rows.first, key, bytes)))
            hit->rows = rows_from(shape, hit, hit->rows.first, key, bytes);
        else if (hit->clue != CLUE_ROWS)
            hit->rows = try_other_positions(prober, hit);
        if (hit->rows.first >= hit->rows.end)
            continue;
        fetch_field(hit, FIELD_VAL, many);
        for (unsigned fields = hit_source(prober, hit)->run->varying >> FIELD_TIME; fields != 0;
             fields &= fields - 1)
            fetch_field(hit, FIELD_TIME + (unsigned)__builtin_ctz(fields), many);
        if (is_in_leaf(hit))
            leave_leaf(hit);
    }
}

/* Only a hit that was pending can have no rows. Returns the new end. */
static inline struct hit *drop_empty_hits(struct hit *const *pending, struct hit *const *last,
                                          struct hit *end)
{
    size_t dropped = 0;
    struct hit *stretch = NULL; /* After the last that was dropped. */
    for (; pending < last; pending++) {
        struct hit *hit = *pending;
        if (hit->rows.first < hit->rows.end)
            continue;
        if (stretch && stretch != hit)
            memmove(stretch - dropped, stretch, (size_t)(hit - stretch) * sizeof *hit);
        stretch = hit + 1;
        dropped++;
    }
    if (stretch && stretch != end)
        memmove(stretch - dropped, stretch, (size_t)(end - stretch) * sizeof *end);
    return end - dropped;
}

SPECIALISED void take_keys(struct prober *prober, keel_column keys, size_t first, uint32_t count,
                           bool bytes, bool many)
{
    const struct shape *shape = prober->reading->shape;
    uint64_t folded[GROUP_KEYS];
    folded[0] = 0;
    for (uint32_t key = 0; key < count; key++) {
        prober->keys[key] = bytes ? shape_column_cell(shape, FIELD_KEY, keys, first + key)
                                  : datum_int(keys.u64[first + key]);
        if (bytes)
            folded[key] = filter_fold(prober->keys[key]);
    }
    const uint64_t *ints = bytes ? folded : keys.u64 + first;
    if (many) {
        shape->kernels->hash(prober->hashes, prober->filter_bits, prober->needles, ints, count);
    } else {
        prober->hashes[0] = filter_hash_int(ints[0]);
        prober->filter_bits[0] = filter_bits(prober->hashes[0]);
        prober->needles[0] = bucket_needle(prober->hashes[0]);
    }
}

static inline bool is_likely(const struct run *run, uint64_t likely_rows)
{
    return likely_rows != UINT64_MAX && run->totals.rows >= likely_rows && !run->hashed &&
           run->count > 1;
}

/* A core has only so many cache misses in flight, and waits once its prefetches are that far ahead.
 * So the steps take turns on a few probes each: those that only compute then run while memory is
 * busy. Each turn of a step takes up what the step before left in the last one. */
struct pipeline {
    struct probe *aimed;    /* The end of step 2, as of the last turn. */
    struct probe *screened; /* Of steps 3 and 4, */
    uint32_t source;        /* which are in this source, */
    struct probe *source_end;
    struct hit *hits;      /* and have made hits up to here, */
    struct hit **pending;  /* and listed them up to here. */
    struct hit **narrowed; /* The end of step 5, */
    struct hit **compared; /* and of step 6. */
    uint64_t likely_rows;
};

SPECIALISED void screen_aimed(struct pipeline *line, const struct prober *prober, bool bytes,
                              bool many)
{
    while (line->screened < line->aimed) {
        while (line->screened == line->source_end)
            line->source_end += prober->probe_counts[++line->source];
        const struct run *run = prober->reading->sources[line->source].run;
        struct probe *probes = line->screened;
        line->screened = line->source_end < line->aimed ? line->source_end : line->aimed;
        size_t left = many ? (size_t)(line->screened - probes) : 1;
        struct survivor survivors[GROUP_KEYS];
        if (run->hashed)
            left = many ? screen_buckets(survivors, prober, probes, left)
                        : screen(survivors, prober, probes, left, true);
        else if (is_likely(run, line->likely_rows))
            survivors[0] = (struct survivor){0, BUCKET_SPILLED};
        else
            left = screen(survivors, prober, probes, left, false);
        line->hits = many && !bytes ? make_integer_hits(line->hits, &line->pending, prober, probes,
                                                        survivors, left, line->source)
                                    : make_hits(line->hits, &line->pending, prober, probes,
                                                survivors, left, line->source, bytes, many);
    }
}

SPECIALISED keel_status take_turn(struct pipeline *line, struct prober *prober, struct probe *aimed,
                                  bool bytes)
{
    struct hit **listed = line->pending;
    screen_aimed(line, prober, bytes, true);
    TRY(find_keys(prober, line->narrowed, listed, bytes, true));
    find_rows(prober, line->compared, line->narrowed, bytes, true);
    line->compared = line->narrowed;
    line->narrowed = listed;
    line->aimed = aimed;
    return KEEL_OK;
}

/* A key on its own has no others to wait with. So if this thread's recent ones were found, it skips
 * the filters of the larger runs, and saves a step. */
SPECIALISED keel_status probe_group(struct prober *prober, keel_column keys, size_t first,
                                    uint32_t count, bool bytes, bool many)
{
    static _Thread_local uint8_t found; /* A bit for each of the last keys that came alone. */
    const struct reading *reading = prober->reading;
    bool in_files = many && reading->in_files; /* Then even one key is taken as many. */
    take_keys(prober, keys, first, count, bytes, many);
    if (in_files)
        TRY(file_screen(prober->passed, reading, prober->keys, prober->hashes, count));
    uint8_t history = count == 1 && !in_files ? found : 0;
    struct probe *probes = prober->probes;
    struct hit **pending = prober->pending;
    prober->hits_end = prober->hits;
    struct pipeline line = {
        probes,
        probes,
        UINT32_MAX,
        probes,
        prober->hits,
        pending,
        pending,
        pending,
        .likely_rows = !bytes && history == UINT8_MAX ? reading->rows / LIKELY_SHARE : UINT64_MAX};
    for (uint32_t source = 0; source < reading->count; source++) {
        const struct run *run = reading->sources[source].run;
        uint32_t listed[GROUP_KEYS + TAG_STEP];
        size_t left = run->filter_words ? filter_keys(listed, prober, run, count, many) : count;
        if (in_files && run_is_screened(run))
            left = passed_keys_list(listed, &prober->passed[source]);
        prober->probe_counts[source] = (uint32_t)left;
        for (size_t done = 0, end = 0; done < left; done = end) {
            end = many ? min_size(done + TURN_PROBES, left) : 1;
            if (is_likely(run, line.likely_rows))
                *probes =
                    (struct probe){.chunk = (uint32_t)min_size(
                                       run_search_heads(run, prober->keys[0].u64), run->count - 1)};
            else if (left == count)
                TRY(find_slots(probes, prober, run, NULL, done, end, bytes, many));
            else
                TRY(find_slots(probes, prober, run, listed, done, end, bytes, many));
            if (many && probes + end - line.aimed >= TURN_PROBES)
                TRY(take_turn(&line, prober, probes + end, bytes));
        }
        probes += left;
    }
    line.aimed = probes;
    screen_aimed(&line, prober, bytes, many);
    TRY(find_keys(prober, line.narrowed, line.pending, bytes, many));
    find_rows(prober, line.compared, line.pending, bytes, many);
    prober->hits_end = drop_empty_hits(pending, line.pending, line.hits);
    if (count == 1 && !in_files)
        found = (uint8_t)(history << 1 | (prober->hits_end != prober->hits));
    return KEEL_OK;
}

/* A source's range holds whole keys, so a hit lies inside it or outside. */
static void keep_hits_in_range(struct prober *prober)
{
    struct hit *kept = prober->hits;
    for (const struct hit *hit = kept; hit < prober->hits_end; hit++) {
        struct position at = {hit_chunk(prober, hit), hit->rows.first};
        if (!position_before(at, prober->reading->starts[hit->source]) &&
            position_before(at, hit_source(prober, hit)->end))
            *kept++ = *hit;
    }
    prober->hits_end = kept;
}

static size_t count_rereads(const struct prober *prober)
{
    bool found[GROUP_KEYS] = {0};
    size_t rereads = 0;
    for (const struct hit *hit = prober->hits; hit < prober->hits_end; hit++) {
        rereads += found[hit->key] && !hit->entry->resident;
        found[hit->key] |= !hit->entry->resident;
    }
    return rereads;
}

keel_status prober_find(struct prober *prober, keel_column keys, size_t first, size_t end)
{
    const struct reading *reading = prober->reading;
    uint32_t count = prober->count = (uint32_t)min_size(end - first, prober->capacity);
    bool bytes = shape_is_bytes(reading->shape, FIELD_KEY);
    if (count == 1 && !reading->in_files) /* The loops over keys fall away. */
        TRY(bytes ? probe_group(prober, keys, first, 1, true, false)
                  : probe_group(prober, keys, first, 1, false, false));
    else
        TRY(bytes ? probe_group(prober, keys, first, count, true, true)
                  : probe_group(prober, keys, first, count, false, true));
    if (reading->starts)
        keep_hits_in_range(prober);
    if (reading->traffic)
        traffic_note_reads(reading->traffic, count, reading->in_files ? count_rereads(prober) : 0,
                           prober->hashes[0]);
    return KEEL_OK;
}

keel_status hit_go_on(const struct prober *prober, struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    const struct run_entry *entry = ++hit->entry;
    keel_datum key = prober->keys[hit->key];
    TRY(chunk_open_key(&hit->image, prober->loans, shape, entry->chunk, key));
    hit->rows = image_find(shape, hit->image, entry->rows,
                           image_narrow(shape, hit->image, entry->rows, key), key);
    return KEEL_OK;
}
