#include "spine/read/probe.h"

enum {
    GROUP_PROBES = 768, /* Keys times runs. What they prefetch must stay in cache. */
    FEW_KEYS = 4,
    SEARCH_LANES = 4,
    PLAIN_SEARCH_CHUNKS = 32, /* Up to here, halving costs less than interpolating. */
    LIKELY_SHARE = 8,         /* A run with this part of the rows is likely to hold a key. */
};

/* After step 2 a hit's `clue` is a bucket's match. After step 3 it is the sample at which to start
 * looking, or one of these. */
enum {
    NEAR_UNKNOWN = UINT16_MAX - 1,
    NEAR_EXACT /* A bucket has named the one stored key to compare. */
};

/* Stands for the chunk of a key past the end of a run. */
static const struct run_entry no_chunk = {.filter = &(const uint32_t){0}, .filter_words = 1};

keel_status prober_init(struct prober *prober, const struct reading *reading,
                        struct scratch *scratch, size_t keys)
{
    size_t runs = reading->count;
    keys = min_size(keys, GROUP_KEYS);
    if (keys * runs > GROUP_PROBES)
        keys = max_size(GROUP_PROBES / runs, 1);
    size_t probes = keys * runs + 1;
    prober->reading = reading;
    prober->capacity = (uint32_t)keys;
    prober->count = 0;
    prober->hits = prober->hits_end =
        scratch_take(scratch, probes * (sizeof(struct hit) + sizeof(void *)) +
                                  keys * (sizeof(keel_datum) + sizeof(struct bucket_pattern) +
                                          sizeof(uint32_t)));
    if (!prober->hits)
        return KEEL_E_MEMORY;
    prober->entries = (void *)(prober->hits + probes);
    prober->keys = (void *)(prober->entries + probes);
    prober->patterns = (void *)(prober->keys + keys);
    prober->hashes = (void *)(prober->patterns + keys);
    return KEEL_OK;
}

/* The word of a filter, or the bucket, that a hash leads to. */
static inline const void *filter_slot(const struct run_entry *entry, uint32_t hash)
{
    if (entry->buckets != 0)
        return (const struct bucket *)entry->filter + filter_word(hash, entry->buckets);
    return (const uint32_t *)entry->filter + filter_word(hash, entry->filter_words);
}

static inline void prefetch_header(const struct run_entry *entry)
{
    const char *image = (const char *)entry->chunk->tail;
    __builtin_prefetch(image);
    __builtin_prefetch(image + entry->groups_at);
}

/* run_search_heads() for several keys side by side, which share its loop. */
SPECIALISED void search_heads(uint32_t *chunks, const struct run *run, const keel_datum *keys,
                              bool interpolate)
{
    const uint64_t *at[SEARCH_LANES];
    for (size_t lane = 0; lane < SEARCH_LANES; lane++)
        at[lane] = run_heads(run) + (interpolate ? run_search_start(run, keys[lane].u64) : 0);
    for (size_t left = interpolate ? run->line.width : run->count, half = left / 2; half > 0;
         left -= half, half = left / 2)
        for (size_t lane = 0; lane < SEARCH_LANES; lane++)
            at[lane] = select_below(at[lane][half - 1], keys[lane].u64, at[lane] + half, at[lane]);
    for (size_t lane = 0; lane < SEARCH_LANES; lane++)
        chunks[lane] = (uint32_t)(at[lane] - run_heads(run)) + (*at[lane] < keys[lane].u64);
}

SPECIALISED const struct run_entry *fetch_filter(const struct run *run, uint32_t chunk,
                                                 uint32_t hash)
{
    const struct run_entry *entry = chunk < run->count ? &run->entries[chunk] : &no_chunk;
    if (entry->buckets != 0 || entry->filter)
        __builtin_prefetch(filter_slot(entry, hash));
    return entry;
}

/* Step 1: the chunk of each key in a run of several. A few keys have no others to wait with, so
 * they fetch the header now, though they may not need it. */
SPECIALISED keel_status find_chunks(const struct run_entry **restrict entries,
                                    const struct prober *prober, const struct run *run, bool bytes)
{
    const keel_datum *keys = prober->keys;
    const uint32_t *hashes = prober->hashes;
    size_t count = prober->count;
    size_t key = 0;
    for (; !bytes && key + SEARCH_LANES <= count; key += SEARCH_LANES) {
        uint32_t chunks[SEARCH_LANES];
        if (run->count > PLAIN_SEARCH_CHUNKS)
            search_heads(chunks, run, keys + key, true);
        else
            search_heads(chunks, run, keys + key, false);
        for (size_t lane = 0; lane < SEARCH_LANES; lane++)
            entries[key + lane] = fetch_filter(run, chunks[lane], hashes[key + lane]);
    }
    for (; key < count; key++) {
        uint32_t chunk = 0;
        if (bytes)
            TRY(run_seek_chunk(&chunk, prober->reading->shape, run,
                               &(struct boundary){.pair.key = keys[key], .whole_key = true}));
        else
            chunk = run_search_heads(run, keys[key].u64);
        entries[key] = fetch_filter(run, chunk, hashes[key]);
        if (count <= FEW_KEYS && entries[key]->buckets != 0)
            prefetch_header(entries[key]);
    }
    return KEEL_OK;
}

/* Zero if a key is absent. */
SPECIALISED unsigned entry_match(const struct run_entry *entry, uint32_t hash,
                                 const struct bucket_pattern *pattern)
{
    if (entry->buckets != 0)
        return bucket_match(filter_slot(entry, hash), pattern);
    return !entry->filter || filter_admits(filter_slot(entry, hash), hash);
}

/* Step 2: keeps the probes that a filter or bucket lets through, with no branch on which. `step` is
 * 0 if one entry serves every key. */
SPECIALISED struct hit *screen(struct hit *restrict hit, const struct prober *prober,
                               const struct run_entry *const *entries, size_t step, uint32_t source,
                               bool admit_all)
{
    const uint32_t *hashes = prober->hashes;
    const struct bucket_pattern *patterns = prober->patterns;
    const struct run_entry only = *entries[0];
    for (size_t key = 0, count = prober->count; key < count; key++) {
        const struct run_entry *entry = entries[key * step];
        unsigned match = admit_all ? entry != &no_chunk
                                   : entry_match(step ? entry : &only, hashes[key], &patterns[key]);
        hit->entry = entry;
        hit->source = source;
        hit->key = (uint16_t)key;
        hit->clue = (uint16_t)match;
        hit += match != 0;
    }
    return hit;
}

/* Takes the position that a bucket names, if its match is sure. */
SPECIALISED bool take_position(struct hit *hit, const struct run_entry *entry, uint32_t hash,
                               unsigned match)
{
    bool sure = entry->buckets != 0 && bucket_is_sure(match);
    hit->clue = sure ? NEAR_EXACT : NEAR_UNKNOWN;
    if (sure) {
        hit->rows.first = bucket_position(filter_slot(entry, hash), match);
        hit->rows.end = hit->rows.first + 1;
    }
    return sure;
}

/* Where a run's keys are spread evenly, the ends of a chunk say which samples to fetch. */
SPECIALISED void fetch_samples(const struct prober *prober, struct hit *hit, bool bytes)
{
    const struct shape *shape = prober->reading->shape;
    const struct run *run = hit_source(prober, hit)->run;
    const struct run_entry *entry = hit->entry;
    uint32_t samples = index_samples(entry->rows);
    if (bytes || !entry->filter || entry->groups_at != 0 || entry == run->entries ||
        samples < INDEX_NEAR_SAMPLES || !interpolation_is_close(&run->line, run->count)) {
        prefetch_samples(shape, entry);
        return;
    }
    const uint64_t *head = &run_heads(run)[entry - run->entries];
    float part = (float)(int64_t)((prober->keys[hit->key].u64 - head[-1]) / 2) /
                 (float)(int64_t)((head[0] - head[-1]) / 2 + 1);
    size_t middle = (size_t)(int)((part < 1 ? part : 1) * (float)samples);
    hit->clue = (uint16_t)min_size(middle - min_size(middle, INDEX_NEAR_SAMPLES / 2),
                                   samples - INDEX_NEAR_SAMPLES);
    const struct index *index = (const void *)&hit->image[shape->fields];
    __builtin_prefetch(hit->image);
    __builtin_prefetch(index);
    __builtin_prefetch(&index->tags[hit->clue]);
    __builtin_prefetch(&index->tags[hit->clue + INDEX_NEAR_SAMPLES - 1]);
}

/* Step 3: fetches each chunk's header, and its samples unless a bucket has made them needless. A
 * chunk with a filter in its entry is in memory. */
SPECIALISED void fetch_headers(const struct prober *prober, bool bytes)
{
    for (struct hit *hit = prober->hits, *end = prober->hits_end; hit < end; hit++) {
        const struct run_entry *entry = hit->entry;
        hit->image = (const struct column *)entry->chunk->tail;
        if (take_position(hit, entry, prober->hashes[hit->key], hit->clue))
            prefetch_header(entry);
        else
            fetch_samples(prober, hit, bytes);
    }
}

/* The filter of a chunk in a file can be reached only through its image. */
static bool image_admits(const struct prober *prober, struct hit *hit, const struct index *index)
{
    const struct run_entry entry = {.filter = image_at(hit->image, index->filter_at),
                                    .filter_words = index->filter_words,
                                    .buckets = index->buckets};
    if (entry.filter_words + entry.buckets == 0)
        return true;
    unsigned match = entry_match(&entry, prober->hashes[hit->key], &prober->patterns[hit->key]);
    if (match != 0)
        take_position(hit, &entry, prober->hashes[hit->key], match);
    return match != 0;
}

static keel_status search_index(const struct prober *prober, struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    const struct run_entry *entry = hit->entry;
    TRY(chunk_open(&hit->image, shape, entry->chunk));
    const struct index *index = index_of(shape, hit->image, entry->rows);
    if (!entry->filter && index && !image_admits(prober, hit, index))
        hit->rows = (struct row_range){0, 0};
    else if (hit->clue != NEAR_EXACT)
        hit->rows = index_range(shape, index, image_keys(hit->image, entry->rows).count,
                                prober->keys[hit->key]);
    return KEEL_OK;
}

/* Step 4: narrows each hit to a few stored keys, and fetches them. A key on its own fetches its
 * values too, where it can tell where they are. */
SPECIALISED keel_status find_keys(const struct prober *prober, bool bytes)
{
    const struct shape *shape = prober->reading->shape;
    for (struct hit *hit = prober->hits, *end = prober->hits_end; hit < end; hit++) {
        if (hit->clue == NEAR_UNKNOWN)
            TRY(search_index(prober, hit));
        else if (hit->clue != NEAR_EXACT)
            hit->rows = index_range_near((const void *)&hit->image[shape->fields], hit->entry->rows,
                                         prober->keys[hit->key].u64, hit->clue);
        struct stored_keys keys = image_keys(hit->image, 0);
        if (bytes || hit->clue != NEAR_EXACT) {
            prefetch_keys(hit->image, 0, hit->rows);
        } else {
            prefetch_simple_cell(hit->image, keys.column, hit->rows.first);
            __builtin_prefetch(keys.starts ? &keys.starts[hit->rows.first] : (const void *)hit);
        }
        if (prober->count <= FEW_KEYS && !keys.starts)
            prefetch_values(shape, hit->image, hit->rows);
    }
    for (struct hit *hit = prober->hits, *end = prober->hits_end; bytes && hit < end; hit++) {
        if (hit->clue != NEAR_EXACT)
            continue;
        keel_datum key =
            column_bytes_cell(hit->image, image_keys(hit->image, 0).column, hit->rows.first);
        prefetch_range(key.data, min_size(key.size, CACHE_LINE));
    }
    return KEEL_OK;
}

SPECIALISED struct row_range rows_of_key(const struct shape *shape, const struct hit *hit,
                                         keel_datum *key, bool bytes)
{
    const struct column *image = hit->image;
    uint32_t rows = hit->entry->rows;
    struct stored_keys keys = image_keys(image, rows);
    struct row_range range = hit->rows;
    if (hit->clue == NEAR_EXACT) {
        keel_datum stored = bytes ? column_bytes_cell(image, keys.column, range.first)
                                  : column_cell(image, keys.column, range.first);
        if (bytes ? !bytes_equal(stored, *key) : stored.u64 != key->u64)
            return (struct row_range){0, 0};
        *key = stored;
        if (keys.starts)
            return (struct row_range){keys.starts[range.first], keys.starts[range.end]};
        if (range.end == rows ||
            (bytes ? !bytes_equal(column_bytes_cell(image, image, range.end), stored)
                   : column_cell(image, image, range.end).u64 != stored.u64))
            return range;
        return (struct row_range){range.first,
                                  image_key_end(shape, image, rows, range.end, stored)};
    }
    if (!bytes && column_is_plain(image) && range.first < range.end) {
        const uint64_t *cells = image_at(image, image->at);
        uint32_t row =
            narrow_search(cells, range.first, range.end - range.first, key->u64, sizeof *cells);
        uint32_t after = row;
        while (after < range.end && cells[after] == key->u64)
            after++;
        return (struct row_range){row, after};
    }
    range = image_find(shape, image, rows, range, *key);
    if (bytes && range.first < range.end)
        *key = image_cell(image, FIELD_KEY, range.first);
    return range;
}

/* Step 5: compares the keys, keeps the hits that have rows, and fetches those. */
SPECIALISED void find_rows(struct prober *prober, bool bytes)
{
    const struct shape *shape = prober->reading->shape;
    struct hit *kept = prober->hits;
    for (const struct hit *hit = kept, *end = prober->hits_end; hit < end; hit++) {
        struct row_range rows = rows_of_key(shape, hit, &prober->keys[hit->key], bytes);
        if (rows.first >= rows.end)
            continue;
        *kept = *hit;
        kept++->rows = rows;
        for (const struct column *column = hit->image + FIELD_VAL,
                                 *last = hit->image + shape->fields;
             column < last; column++) {
            if (column->form > FORM_NARROW) {
                prefetch_cells(hit->image, column, rows);
            } else if (column->form == FORM_NARROW) {
                prefetch_simple_cell(hit->image, column, rows.first);
                prefetch_simple_cell(hit->image, column, rows.end - 1);
            }
        }
    }
    prober->hits_end = kept;
}

/* A key on its own has no others to wait with. So if this thread's recent ones were found, it skips
 * the filters of the larger runs, and saves a step. */
SPECIALISED keel_status probe_group(struct prober *prober, bool bytes)
{
    static _Thread_local uint8_t found; /* A bit for each of the last keys that came alone. */
    const struct reading *reading = prober->reading;
    uint32_t count = prober->count;
    uint8_t history = count == 1 ? found : 0;
    uint64_t likely_rows = history == UINT8_MAX ? reading->rows / LIKELY_SHARE : UINT64_MAX;
    const struct run_entry **entries = prober->entries;
    for (const struct source *source = reading->sources, *end = source + reading->count;
         source < end; source++) {
        if (source->run->count > 1) {
            TRY(find_chunks(entries, prober, source->run, bytes));
            entries += count;
        }
    }
    struct hit *hit = prober->hits;
    entries = prober->entries;
    for (uint32_t source = 0; source < reading->count; source++) {
        const struct run *run = reading->sources[source].run;
        if (run->count == 1) {
            hit = screen(hit, prober, &(const struct run_entry *){run->entries}, 0, source, false);
            continue;
        }
        if (run->totals.rows >= likely_rows && entries[0]->buckets == 0)
            hit = screen(hit, prober, entries, 1, source, true);
        else
            hit = screen(hit, prober, entries, 1, source, false);
        entries += count;
    }
    prober->hits_end = hit;
    fetch_headers(prober, bytes);
    TRY(find_keys(prober, bytes));
    find_rows(prober, bytes);
    if (count == 1)
        found = (uint8_t)(history << 1 | (prober->hits_end != prober->hits));
    return KEEL_OK;
}

keel_status prober_find(struct prober *prober, keel_column keys, size_t first, size_t end)
{
    const struct reading *reading = prober->reading;
    bool bytes = shape_is_bytes(reading->shape, FIELD_KEY);
    uint32_t count = prober->count = (uint32_t)min_size(end - first, prober->capacity);
    for (uint32_t key = 0; key < count; key++) {
        prober->keys[key] = shape_column_cell(reading->shape, FIELD_KEY, keys, first + key);
        prober->hashes[key] = filter_hash(bytes, prober->keys[key]);
        prober->patterns[key] = bucket_pattern_of(prober->hashes[key]);
    }
    if (reading->traffic)
        traffic_note_reads(reading->traffic, count, prober->hashes[0]);
    return bytes ? probe_group(prober, true) : probe_group(prober, false);
}

keel_status hit_go_on(const struct prober *prober, struct hit *hit)
{
    const struct shape *shape = prober->reading->shape;
    TRY(chunk_open(&hit->image, shape, (++hit->entry)->chunk));
    hit->rows = (struct row_range){
        0, image_key_end(shape, hit->image, hit->entry->rows, 0, prober->keys[hit->key])};
    return KEEL_OK;
}
