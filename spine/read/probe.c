#include "spine/read/probe.h"

#include "alloc/seam.h"
#include "spine/read/hit_search.h"

enum {
    GROUP_PROBES = 4096,     /* Keys times runs. What they prefetch must stay in cache. */
    TURN_PROBES = 64,        /* See struct pipeline. */
    PREFETCH_LAG = 16,       /* See aim_integers(). */
    DECODED_GROUP_KEYS = 64, /* Each may keep a decoded image of every run. */
    LIKELY_SHARE = 8,        /* A run with this part of the rows is likely to hold a key. */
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

SPECIALISED struct probe aim(const struct run *run, size_t chunk, size_t key, uint32_t hash)
{
    const struct run_entry *entry = &run->entries[chunk];
    return (struct probe){entry_slot(entry, hash), (uint32_t)chunk, (uint16_t)key,
                          entry->slot_bytes};
}

/* The usual case of step 2, out of line, where its loop has every register. A prefetch holds up
 * later instructions until its page is found, so each is of an earlier key's slot: that address
 * is known, and the page walk starts at once. */
__attribute__((noinline)) static void aim_integers(struct probe *restrict probes,
                                                   const struct prober *prober,
                                                   const struct run *run, size_t first, size_t end)
{
    struct directory_view directory = run_directory(run);
    const keel_datum *keys = prober->keys;
    const uint32_t *hashes = prober->hashes;
    for (size_t key = first; key < end; key++) {
        if (key >= PREFETCH_LAG)
            prefetch_line(probes[key - PREFETCH_LAG].slot, true);
        probes[key] = aim(run, directory_search(&directory, keys[key].u64, NULL), key, hashes[key]);
    }
    for (size_t key = end - min_size(end, PREFETCH_LAG); end == prober->count && key < end; key++)
        prefetch_line(probes[key].slot, true);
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
        probes[i] = aim(run, chunk - (chunk == run->count), key, hashes[key]);
        prefetch_line(probes[i].slot, many);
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

/* These return the new end. */
static inline struct hit *drop_empty_hits(struct hit *hit, const struct hit *end)
{
    struct hit *kept = hit;
    for (; hit < end; hit++) {
        *kept = *hit;
        kept += hit->rows.first < hit->rows.end;
    }
    return kept;
}

/* Among many, only a hit that was pending can have no rows, and few have none. */
static inline struct hit *drop_empty_pending(struct hit *const *pending, struct hit *const *last,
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
    prober->hits_end = many ? drop_empty_pending(pending, line.pending, line.hits)
                            : drop_empty_hits(prober->hits, line.hits);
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
