/* Point lookups. Finding a key in a run takes dependent cache misses: the filter, the sampled keys,
 * the keys, and the other fields. So a group of keys goes through every run together, one step at a
 * time, and each step prefetches what the next will read.
 *
 * A key on its own has no others to wait with. So if this thread's recent ones were found, it skips
 * the filters of the larger runs, and saves a step. */
#include "spine/read/query.h"
#include "spine/read/window.h"

enum {
    GROUP_KEYS = 32,
    GROUP_LEADS = 192,
    LIKELY_SHARE = 8, /* A run with this part of the rows is likely to hold a key. */
    BUFFER_WORDS = 3072
};

#define ANYWHERE UINT32_MAX

static const uint32_t admits_all = UINT32_MAX;

/* A chunk that may hold a key. */
struct lead {
    const struct run_entry *entry;
    const uint32_t *filter_word;
    const struct column *image;
    struct row_range range;
    uint32_t source;
    uint32_t key;  /* In the group. */
    uint32_t near; /* The sample to start from, or ANYWHERE. */
};

struct lookup {
    struct reading reading;
    struct scratch *scratch;
    keel_lookup_fn *on_updates;
    void *context;

    size_t first_key; /* Of the group. */
    keel_datum keys[GROUP_KEYS];
    uint32_t hashes[GROUP_KEYS];
    struct lead *leads; /* In order of key, then source. */
    struct lead *leads_end;

    struct source *hits; /* With `window`, made for the first key that has several rows. */
    struct window window;
};

static const struct run *run_of(const struct lookup *lookup, const struct lead *lead)
{
    return lookup->reading.sources[lead->source].run;
}

static uint32_t chunk_of(const struct lookup *lookup, const struct lead *lead)
{
    return (uint32_t)(lead->entry - run_of(lookup, lead)->entries);
}

/* The filter of a run with `likely_rows` is passed over. */
SPECIALISED keel_status find_chunks(struct lookup *lookup, uint32_t key, uint64_t likely_rows,
                                    bool bytes)
{
    const struct reading *reading = &lookup->reading;
    struct lead *lead = lookup->leads_end;
    struct boundary boundary = {.pair.key = lookup->keys[key], .whole_key = true};
    uint32_t hash = filter_hash(bytes, boundary.pair.key);
    lookup->hashes[key] = hash;
    for (uint32_t source = 0, count = (uint32_t)reading->count; source < count; source++) {
        const struct run *run = reading->sources[source].run;
        uint32_t chunk = 0;
        if (bytes)
            TRY(run_seek_chunk(&chunk, reading->shape, run, &boundary));
        else
            chunk = run_search_heads(run, boundary.pair.key.u64);
        if (chunk == run->count)
            continue;
        const struct run_entry *entry = &run->entries[chunk];
        lead->filter_word = &admits_all;
        if (entry->filter && run->totals.rows < likely_rows) {
            lead->filter_word = entry->filter + filter_word(hash, entry->filter_words);
            __builtin_prefetch(lead->filter_word);
        }
        lead->entry = entry;
        lead->source = source;
        lead->key = key;
        lead++;
    }
    lookup->leads_end = lead;
    return KEEL_OK;
}

/* Where a run's keys are spread evenly, the ends of a chunk say which samples to fetch. */
SPECIALISED void fetch_samples(const struct lookup *lookup, struct lead *lead, bool bytes)
{
    const struct shape *shape = lookup->reading.shape;
    const struct run *run = run_of(lookup, lead);
    const struct run_entry *entry = lead->entry;
    uint32_t samples = index_samples(entry->rows);
    if (bytes || !entry->filter || entry == run->entries || samples < INDEX_NEAR_SAMPLES ||
        !interpolation_is_close(&run->line, run->count)) {
        lead->near = ANYWHERE;
        prefetch_samples(shape, entry);
        return;
    }
    const uint64_t *head = &run->heads[entry - run->entries];
    float part = (float)(int64_t)((lookup->keys[lead->key].u64 - head[-1]) / 2) /
                 (float)(int64_t)((head[0] - head[-1]) / 2 + 1);
    size_t middle = (size_t)(int)((part < 1 ? part : 1) * (float)samples);
    lead->near = (uint32_t)min_size(middle - min_size(middle, INDEX_NEAR_SAMPLES / 2),
                                    samples - INDEX_NEAR_SAMPLES);
    const struct column *image = (const struct column *)entry->chunk->tail;
    const struct index *index = (const void *)&image[shape->fields];
    __builtin_prefetch(image);
    __builtin_prefetch(index);
    __builtin_prefetch(&index->tags[lead->near]);
    __builtin_prefetch(&index->tags[lead->near + INDEX_NEAR_SAMPLES - 1]);
}

/* The filter of a chunk in a file can be reached only through its image. */
static bool image_admits(const struct lookup *lookup, const struct lead *lead)
{
    const struct index *index = index_of(lookup->reading.shape, lead->image, lead->entry->rows);
    if (!index || index->filter_words == 0)
        return true;
    uint32_t hash = lookup->hashes[lead->key];
    const uint32_t *filter = image_at(lead->image, index->filter_at);
    return filter_admits(filter + filter_word(hash, index->filter_words), hash);
}

SPECIALISED keel_status find_range(const struct lookup *lookup, struct lead *lead)
{
    const struct shape *shape = lookup->reading.shape;
    const struct run_entry *entry = lead->entry;
    keel_datum key = lookup->keys[lead->key];
    if (lead->near != ANYWHERE) {
        lead->image = (const struct column *)entry->chunk->tail;
        lead->range = index_range_near((const void *)&lead->image[shape->fields], entry->rows,
                                       key.u64, lead->near);
        return KEEL_OK;
    }
    TRY(chunk_open(&lead->image, shape, entry->chunk));
    lead->range = (struct row_range){0, 0};
    if (entry->filter || image_admits(lookup, lead))
        lead->range = index_range(shape, lead->image, entry->rows, key);
    return KEEL_OK;
}

static void fetch_fields(const struct lead *lead, unsigned first, unsigned end)
{
    prefetch_fields(lead->entry, lead->image, lead->range, first, end);
}

SPECIALISED void apply_filters(struct lookup *lookup, bool bytes)
{
    struct lead *kept = lookup->leads;
    for (const struct lead *lead = kept, *end = lookup->leads_end; lead < end; lead++) {
        *kept = *lead;
        kept += filter_admits(lead->filter_word, lookup->hashes[lead->key]);
    }
    lookup->leads_end = kept;
    for (struct lead *lead = lookup->leads; lead < kept; lead++)
        fetch_samples(lookup, lead, bytes);
}

SPECIALISED keel_status find_ranges(struct lookup *lookup, bool alone)
{
    for (struct lead *lead = lookup->leads; lead < lookup->leads_end; lead++) {
        TRY(find_range(lookup, lead));
        fetch_fields(lead, FIELD_KEY, alone ? lookup->reading.shape->fields : FIELD_VAL);
    }
    return KEEL_OK;
}

/* Narrows a range to the rows of its key. */
SPECIALISED struct row_range rows_of_key(const struct shape *shape, const struct lead *lead,
                                         keel_datum key, bool bytes)
{
    const struct column *keys = &lead->image[FIELD_KEY];
    uint32_t end = lead->range.end;
    if (!bytes && column_is_plain(keys) && lead->range.first < end) {
        const uint64_t *cells = image_at(lead->image, keys->at);
        uint32_t row = narrow_search(cells, lead->range.first, end - lead->range.first, key.u64,
                                     sizeof *cells);
        uint32_t after = row;
        while (after < end && cells[after] == key.u64)
            after++;
        return (struct row_range){row, after};
    }
    uint32_t row = column_search(lead->image, keys, bytes, lead->range.first, end, key, false);
    uint32_t after = row;
    while (after < min_size(end, row + 2) &&
           datum_compare(shape, FIELD_KEY, column_cell(lead->image, keys, after), key) == 0)
        after++;
    if (after == row + 2)
        after = column_search(lead->image, keys, bytes, after, end, key, true);
    return (struct row_range){row, after};
}

SPECIALISED void find_rows(struct lookup *lookup, bool alone, bool bytes)
{
    const struct shape *shape = lookup->reading.shape;
    struct lead *kept = lookup->leads;
    for (const struct lead *lead = kept; lead < lookup->leads_end; lead++) {
        struct row_range range = rows_of_key(shape, lead, lookup->keys[lead->key], bytes);
        if (range.first == range.end)
            continue;
        *kept = *lead;
        kept->range = range;
        if (!alone)
            fetch_fields(kept, FIELD_VAL, shape->fields);
        kept++;
    }
    lookup->leads_end = kept;
}

static keel_column column_of_one(const struct shape *shape, unsigned field, const keel_datum *cell)
{
    return shape_is_bytes(shape, field) ? (keel_column){.bytes = cell}
                                        : (keel_column){.u64 = &cell->u64};
}

/* A key with one row, the common case, needs no merge stream. */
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

static keel_status prepare_stream(struct lookup *lookup)
{
    const struct reading *reading = &lookup->reading;
    if (lookup->hits)
        return KEEL_OK;
    lookup->hits = scratch_take(lookup->scratch, reading->count * sizeof *lookup->hits);
    if (!lookup->hits)
        return KEEL_E_MEMORY;
    return window_init(&lookup->window, reading->shape, lookup->scratch, &reading->selection,
                       reading->count);
}

static keel_status deliver_rows(struct lookup *lookup, const struct lead *leads, size_t count)
{
    TRY(prepare_stream(lookup));
    struct boundary after = {
        .pair.key = lookup->keys[leads->key], .whole_key = true, .after = true};
    for (size_t i = 0; i < count; i++) {
        struct source *hit = &lookup->hits[i];
        *hit = lookup->reading.sources[leads[i].source];
        hit->at = (struct position){chunk_of(lookup, &leads[i]), leads[i].range.first};
        hit->end = run_position(hit->run, hit->at.chunk, leads[i].range.end);
        if (hit->end.row == 0) /* The key may go on in later chunks. */
            TRY(run_seek(&hit->end, lookup->reading.shape, hit->run, &after));
    }
    struct window *window = &lookup->window;
    TRY(merge_stream_start(&window->stream, lookup->hits, count));
    for (size_t size = WINDOW_ROWS; merge_stream_peek(&window->stream);) {
        TRY(window_fill(window, &size));
        TRY(window_lend(window));
        if (window->rows.count != 0)
            lookup->on_updates(lookup->context, lookup->first_key + leads->key, &window->lent);
    }
    return KEEL_OK;
}

static keel_status deliver(struct lookup *lookup)
{
    const struct lead *end = lookup->leads_end;
    for (const struct lead *lead = lookup->leads, *next = lead; lead < end; lead = next) {
        while (next < end && next->key == lead->key)
            next++;
        bool may_go_on = lead->range.end == lead->entry->rows &&
                         chunk_of(lookup, lead) + 1 < run_of(lookup, lead)->count;
        if (next == lead + 1 && lead->range.end == lead->range.first + 1 && !may_go_on)
            deliver_row(lookup, lead);
        else
            TRY(deliver_rows(lookup, lead, (size_t)(next - lead)));
    }
    return KEEL_OK;
}

SPECIALISED keel_status look_up_group(struct lookup *lookup, struct subject subject, uint32_t count,
                                      bool bytes)
{
    static _Thread_local uint8_t found; /* A bit for each of the last keys that came alone. */
    bool alone = count == 1;
    uint8_t history = found;
    uint64_t likely_rows =
        alone && history == UINT8_MAX ? subject_rows(subject) / LIKELY_SHARE : UINT64_MAX;
    lookup->leads_end = lookup->leads;
    for (uint32_t key = 0; key < count; key++)
        TRY(find_chunks(lookup, key, likely_rows, bytes));
    apply_filters(lookup, bytes);
    TRY(find_ranges(lookup, alone));
    find_rows(lookup, alone, bytes);
    if (alone)
        found = (uint8_t)(history << 1 | (lookup->leads_end != lookup->leads));
    return deliver(lookup);
}

static keel_status look_up(struct lookup *lookup, struct subject subject, keel_column keys,
                           size_t count, const keel_query *query)
{
    struct reading *reading = &lookup->reading;
    TRY(reading_init(reading, lookup->scratch, subject, query));
    const struct shape *shape = reading->shape;
    if (reading->narrows_keys)
        return FAIL(KEEL_E_ARGUMENT, "the query of a lookup cannot narrow its keys");
    TRY(shape_check_column(shape, FIELD_KEY, keys, count));
    size_t group = 1;
    if (count > 1)
        group = min_size(GROUP_LEADS / (reading->count + 1) + 1, GROUP_KEYS);
    lookup->leads = scratch_take(lookup->scratch, group * reading->count * sizeof *lookup->leads);
    if (!lookup->leads)
        return KEEL_E_MEMORY;
    for (size_t first = 0; first < count; first += group) {
        lookup->first_key = first;
        uint32_t keys_here = (uint32_t)min_size(count - first, group);
        for (uint32_t key = 0; key < keys_here; key++)
            lookup->keys[key] = shape_column_cell(shape, FIELD_KEY, keys, first + key);
        TRY(shape_is_bytes(shape, FIELD_KEY) ? look_up_group(lookup, subject, keys_here, true)
                                             : look_up_group(lookup, subject, keys_here, false));
    }
    return KEEL_OK;
}

static keel_status run_lookup(struct subject subject, keel_column keys, size_t count,
                              const keel_query *query, keel_lookup_fn *on_updates, void *context)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, subject_payer(subject), buffer, sizeof buffer);
    struct lookup lookup;
    lookup.scratch = &scratch;
    lookup.on_updates = on_updates;
    lookup.context = context;
    lookup.hits = NULL;
    keel_status status = look_up(&lookup, subject, keys, count, query);
    if (lookup.hits)
        merge_stream_clear(&lookup.window.stream);
    scratch_clear(&scratch);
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
