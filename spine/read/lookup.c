/* Point lookups. Finding a key in a run takes three dependent cache misses: the filter, the sampled
 * keys, and the rows. So a group of keys goes through every run together, one step at a time, and
 * each step prefetches what the next will read. */
#include "spine/read/query.h"
#include "spine/read/window.h"

enum {
    GROUP_KEYS = 32,
    GROUP_LEADS = 192,
    SCRATCH_WORDS = 3072
};

/* A chunk that may hold a key. */
struct lead {
    const uint32_t *filter_word;
    const struct column *image;
    uint32_t source;
    uint32_t chunk;
    struct row_range range;
    uint32_t key; /* In the group. */
};

struct lookup {
    struct reading reading;
    struct pile *pile;
    keel_lookup_fn *on_updates;
    void *context;

    size_t first_key; /* Of the group. */
    keel_datum keys[GROUP_KEYS];
    uint32_t hashes[GROUP_KEYS];
    struct lead *leads; /* In order of key, then source. */
    size_t lead_count;

    struct source *hits; /* With `window`, made for the first key that has several rows. */
    struct window window;
};

static const struct run_entry *entry_of(const struct lookup *lookup, const struct lead *lead)
{
    return &lookup->reading.sources[lead->source].run->entries[lead->chunk];
}

SPECIALISED keel_status find_chunks(struct lookup *lookup, uint32_t key, bool bytes)
{
    const struct reading *reading = &lookup->reading;
    struct lead *lead = &lookup->leads[lookup->lead_count];
    struct probe probe = {.pair.key = lookup->keys[key], .whole_key = true};
    uint32_t hash = filter_hash(bytes, probe.pair.key);
    lookup->hashes[key] = hash;
    for (uint32_t source = 0; source < reading->count; source++) {
        const struct run *run = reading->sources[source].run;
        uint32_t chunk = 0;
        if (bytes)
            TRY(run_seek_chunk(&chunk, reading->shape, run, &probe));
        else
            chunk = run_search_heads(run, probe.pair.key.u64);
        if (chunk == run->count)
            continue;
        const struct run_entry *entry = &run->entries[chunk];
        lead->filter_word =
            entry->filter ? entry->filter + filter_word(hash, entry->filter_words) : NULL;
        __builtin_prefetch(lead->filter_word);
        lead->source = source;
        lead->chunk = chunk;
        lead->key = key;
        lead++;
    }
    lookup->lead_count = (size_t)(lead - lookup->leads);
    return KEEL_OK;
}

static void apply_filters(struct lookup *lookup)
{
    size_t kept = 0;
    for (size_t i = 0; i < lookup->lead_count; i++) {
        const struct lead *lead = &lookup->leads[i];
        if (lead->filter_word && !filter_admits(lead->filter_word, lookup->hashes[lead->key]))
            continue;
        prefetch_samples(lookup->reading.shape, entry_of(lookup, lead));
        lookup->leads[kept++] = *lead;
    }
    lookup->lead_count = kept;
}

/* The filter of a chunk in a file can be reached only through its image. */
static bool image_admits(const struct lookup *lookup, const struct lead *lead, uint32_t rows)
{
    const struct index *index = index_of(lookup->reading.shape, lead->image, rows);
    if (!index || index->filter_words == 0)
        return true;
    uint32_t hash = lookup->hashes[lead->key];
    const uint32_t *filter = image_at(lead->image, index->filter_at);
    return filter_admits(filter + filter_word(hash, index->filter_words), hash);
}

static keel_status find_ranges(struct lookup *lookup)
{
    const struct shape *shape = lookup->reading.shape;
    for (struct lead *lead = lookup->leads; lead < lookup->leads + lookup->lead_count; lead++) {
        const struct run_entry *entry = entry_of(lookup, lead);
        TRY(chunk_open(&lead->image, shape, entry->chunk));
        lead->range = (struct row_range){0, 0};
        if (lead->filter_word || image_admits(lookup, lead, entry->rows))
            lead->range = index_range(shape, lead->image, entry->rows, lookup->keys[lead->key]);
        prefetch_rows(shape, entry, lead->image, lead->range);
    }
    return KEEL_OK;
}

static void find_rows(struct lookup *lookup)
{
    const struct shape *shape = lookup->reading.shape;
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    size_t kept = 0;
    for (size_t i = 0; i < lookup->lead_count; i++) {
        struct lead lead = lookup->leads[i];
        const struct column *keys = &lead.image[FIELD_KEY];
        keel_datum key = lookup->keys[lead.key];
        uint32_t end = lead.range.end;
        uint32_t row = column_search(lead.image, keys, bytes, lead.range.first, end, key, false);
        if (row == end ||
            datum_compare(shape, FIELD_KEY, column_cell(lead.image, keys, row), key) != 0)
            continue;
        lead.range = (struct row_range){row, row + 1};
        if (row + 1 < end &&
            datum_compare(shape, FIELD_KEY, column_cell(lead.image, keys, row + 1), key) == 0)
            lead.range.end = column_search(lead.image, keys, bytes, row + 2, end, key, true);
        lookup->leads[kept++] = lead;
    }
    lookup->lead_count = kept;
}

static keel_column column_of_one(const struct shape *shape, unsigned field, const keel_datum *cell)
{
    return shape_is_bytes(shape, field) ? (keel_column){.bytes = cell}
                                        : (keel_column){.u64 = &cell->u64};
}

/* A key with one row, the common case, needs no weave. */
static void deliver_row(const struct lookup *lookup, const struct lead *lead)
{
    const struct shape *shape = lookup->reading.shape;
    const struct selection *selection = &lookup->reading.selection;
    uint32_t row = lead->range.first;
    keel_time time = image_time(shape, lead->image, row);
    if (!selection_takes(selection, &lookup->reading.sources[lead->source], &time, &time))
        return;
    for (unsigned d = 0; d < shape->stated.time_dims; d++)
        time.at[d] = max_u64(time.at[d], selection->floor.at[d]);
    struct pair pair = image_pair(lead->image, row);
    keel_updates updates = {.count = 1, .times = time.at};
    updates.keys = column_of_one(shape, FIELD_KEY, &pair.key);
    if (shape->stated.val != KEEL_NONE)
        updates.vals = column_of_one(shape, FIELD_VAL, &pair.val);
    keel_datum diff = image_cell(lead->image, shape->first_diff, row);
    int64_t lanes[KEEL_MAX_DIFF_LANES] = {(int64_t)diff.u64};
    for (unsigned lane = 1; lane < shape->stated.diff_lanes; lane++)
        lanes[lane] = (int64_t)image_cell(lead->image, shape->first_diff + lane, row).u64;
    updates.diffs =
        shape->stated.diff ? (keel_column){.bytes = &diff} : (keel_column){.i64 = lanes};
    lookup->on_updates(lookup->context, lookup->first_key + lead->key, &updates);
}

static keel_status prepare_weave(struct lookup *lookup)
{
    const struct reading *reading = &lookup->reading;
    if (lookup->hits)
        return KEEL_OK;
    lookup->hits = pile_take(lookup->pile, reading->count * sizeof *lookup->hits);
    if (!lookup->hits)
        return KEEL_E_MEMORY;
    return window_init(&lookup->window, reading->shape, lookup->pile, &reading->selection,
                       reading->count);
}

static keel_status deliver_rows(struct lookup *lookup, const struct lead *leads, size_t count)
{
    TRY(prepare_weave(lookup));
    struct probe after = {.pair.key = lookup->keys[leads->key], .whole_key = true, .after = true};
    for (size_t i = 0; i < count; i++) {
        struct source *hit = &lookup->hits[i];
        *hit = lookup->reading.sources[leads[i].source];
        hit->at = (struct place){leads[i].chunk, leads[i].range.first};
        hit->end = run_place(hit->run, leads[i].chunk, leads[i].range.end);
        if (hit->end.row == 0) /* The key may go on in later chunks. */
            TRY(run_seek(&hit->end, lookup->reading.shape, hit->run, &after));
    }
    struct window *window = &lookup->window;
    TRY(weave_start(&window->weave, lookup->hits, count));
    for (size_t size = WINDOW_ROWS; weave_peek(&window->weave);) {
        TRY(window_fill(window, &size));
        TRY(window_lend(window));
        if (window->rows.count != 0)
            lookup->on_updates(lookup->context, lookup->first_key + leads->key, &window->lent);
    }
    return KEEL_OK;
}

static keel_status deliver(struct lookup *lookup)
{
    const struct lead *end = lookup->leads + lookup->lead_count;
    for (const struct lead *lead = lookup->leads, *next = lead; lead < end; lead = next) {
        while (next < end && next->key == lead->key)
            next++;
        const struct run *run = lookup->reading.sources[lead->source].run;
        bool may_go_on =
            lead->range.end == run->entries[lead->chunk].rows && lead->chunk + 1 < run->count;
        if (next == lead + 1 && lead->range.end == lead->range.first + 1 && !may_go_on)
            deliver_row(lookup, lead);
        else
            TRY(deliver_rows(lookup, lead, (size_t)(next - lead)));
    }
    return KEEL_OK;
}

static keel_status look_up(struct lookup *lookup, struct subject subject, keel_column keys,
                           size_t count, const keel_query *query)
{
    struct reading *reading = &lookup->reading;
    TRY(reading_init(reading, lookup->pile, subject, query));
    const struct shape *shape = reading->shape;
    if (reading->narrows_keys)
        return FAIL(KEEL_E_ARGUMENT, "the query of a lookup cannot narrow its keys");
    TRY(shape_check_column(shape, FIELD_KEY, keys, count));
    size_t group = 1;
    if (count > 1)
        group = min_size(GROUP_LEADS / (reading->count + 1) + 1, GROUP_KEYS);
    lookup->leads = pile_take(lookup->pile, group * reading->count * sizeof *lookup->leads);
    if (!lookup->leads)
        return KEEL_E_MEMORY;
    for (size_t first = 0; first < count; first += group) {
        lookup->first_key = first;
        lookup->lead_count = 0;
        for (uint32_t key = 0; key < min_size(count - first, group); key++) {
            lookup->keys[key] = shape_column_cell(shape, FIELD_KEY, keys, first + key);
            TRY(shape_is_bytes(shape, FIELD_KEY) ? find_chunks(lookup, key, true)
                                                 : find_chunks(lookup, key, false));
        }
        apply_filters(lookup);
        TRY(find_ranges(lookup));
        find_rows(lookup);
        TRY(deliver(lookup));
    }
    return KEEL_OK;
}

static keel_status run_lookup(struct subject subject, keel_column keys, size_t count,
                              const keel_query *query, keel_lookup_fn *on_updates, void *context)
{
    uint64_t scratch[SCRATCH_WORDS];
    struct pile pile;
    pile_init(&pile, spine_payer(subject_spine(subject), BLOCK_SETTLED), scratch, sizeof scratch);
    struct lookup lookup;
    lookup.pile = &pile;
    lookup.on_updates = on_updates;
    lookup.context = context;
    lookup.hits = NULL;
    keel_status status = look_up(&lookup, subject, keys, count, query);
    if (lookup.hits)
        weave_clear(&lookup.window.weave);
    pile_clear(&pile);
    return status;
}

keel_status keel_snapshot_lookup(keel_snapshot *snapshot, keel_column keys, size_t count,
                                 const keel_query *query, keel_lookup_fn *on_updates, void *context)
{
    REQUIRE(snapshot);
    REQUIRE(on_updates);
    return run_lookup((struct subject){.snapshot = snapshot}, keys, count, query, on_updates,
                      context);
}

keel_status keel_batch_lookup(keel_batch *batch, keel_column keys, size_t count,
                              const keel_query *query, keel_lookup_fn *on_updates, void *context)
{
    REQUIRE(batch);
    REQUIRE(on_updates);
    return run_lookup((struct subject){.batch = batch}, keys, count, query, on_updates, context);
}
