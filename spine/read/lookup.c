/* Point lookups: each key's rows in order, and consolidated. How they get so depends on how many
 * there are: one row is lent as it is, a few are collated with the rest of the group's, and many go
 * through a merge stream, a window at a time. */
#include "spine/read/collate.h"
#include "spine/read/window.h"

enum {
    BUFFER_WORDS = 3072
};

#define COLLATED_ROWS SEAM_LIMIT(window_rows, 256) /* The most for one key. */

struct lookup {
    struct reading reading;
    struct prober prober;
    struct scratch *scratch;
    struct loans loans; /* The group's. */
    keel_lookup_fn *on_updates;
    void *context;
    size_t first_key; /* Of the group. */

    /* For each key of the group. */
    uint32_t rows[GROUP_KEYS]; /* Found, up to one more than can be collated. */
    uint32_t ends[GROUP_KEYS];
    const struct hit *last_hits[GROUP_KEYS];

    /* The rest is prepared for the first key that has several rows. */
    struct hit *collated_hits;
    struct collator collator;
    struct window collated;
    struct source *streamed_sources;
    struct window streamed;
    struct loans streamed_loans;
};

/* A key with one row needs no sort. */
static void deliver_row(const struct lookup *lookup, const struct hit *hit)
{
    const struct shape *shape = lookup->reading.shape;
    const struct selection *selection = &lookup->reading.selection;
    uint32_t row = hit->rows.first;
    const struct run *run = hit_source(&lookup->prober, hit)->run;
    keel_time time = hit_time(shape, run, hit, row);
    if (lookup->reading.selects &&
        !selection_takes(selection, &lookup->reading.sources[hit->source], &time, &time))
        return;
    for (unsigned d = 0; d < shape->stated.time_dims; d++)
        time.at[d] = max_u64(time.at[d], selection->floor.at[d]);
    struct pair pair = {lookup->prober.keys[hit->key], hit_cell(run, hit, FIELD_VAL, row)};
    keel_updates updates = {.count = 1, .times = time.at};
    updates.keys = shape_column_of(shape, FIELD_KEY, &pair.key);
    if (shape->stated.val != KEEL_NONE)
        updates.vals = shape_column_of(shape, FIELD_VAL, &pair.val);
    keel_datum diff = hit_cell(run, hit, shape->first_diff, row);
    int64_t lanes[KEEL_MAX_DIFF_LANES] = {(int64_t)diff.u64};
    for (unsigned lane = 1; lane < shape->stated.diff_lanes; lane++)
        lanes[lane] = (int64_t)hit_cell(run, hit, shape->first_diff + lane, row).u64;
    updates.diffs =
        shape->stated.diff ? (keel_column){.bytes = &diff} : (keel_column){.i64 = lanes};
    lookup->on_updates(lookup->context, lookup->first_key + hit->key, &updates);
}

static keel_status stream_rows(struct lookup *lookup, uint32_t key)
{
    const struct reading *reading = &lookup->reading;
    const struct prober *prober = &lookup->prober;
    struct window *window = &lookup->streamed;
    if (!lookup->streamed_sources) {
        if (!(lookup->streamed_sources =
                  scratch_take(lookup->scratch, reading->count * sizeof(struct source))))
            return KEEL_E_MEMORY;
        lookup->streamed_loans = (struct loans){0};
        TRY(window_init(window, reading->shape, lookup->scratch, &lookup->streamed_loans,
                        &reading->selection, reading->count));
        if (reading->in_files && !(window->ahead = read_ahead_new(lookup->scratch, reading->count)))
            return KEEL_E_MEMORY;
    }
    struct boundary after = {.pair.key = prober->keys[key], .whole_key = true, .after = true};
    struct source *source = lookup->streamed_sources;
    for (const struct hit *hit = prober->hits; hit <= lookup->last_hits[key]; hit++) {
        if (hit->key != key)
            continue;
        *source = *hit_source(prober, hit);
        source->at = (struct position){hit_chunk(prober, hit), hit->rows.first};
        source->end = run_position(source->run, source->at.chunk, hit->rows.end);
        if (hit_may_go_on(prober, hit))
            TRY(run_seek(&source->end, reading->shape, source->run, &after));
        source++;
    }
    TRY(merge_stream_start(&window->stream, lookup->streamed_sources,
                           (size_t)(source - lookup->streamed_sources)));
    for (size_t size = WINDOW_ROWS; merge_stream_peek(&window->stream);) {
        TRY(window_fill(window, &size));
        if (lookup->streamed_loans.grown)
            window_sweep_loans(window);
        TRY(window_lend(window));
        if (window->rows.count != 0)
            lookup->on_updates(lookup->context, lookup->first_key + key, &window->lent);
    }
    return KEEL_OK;
}

static bool is_collated(uint32_t rows)
{
    return rows > 1 && rows <= COLLATED_ROWS;
}

static keel_status collate_group(struct lookup *lookup)
{
    const struct reading *reading = &lookup->reading;
    const struct prober *prober = &lookup->prober;
    struct window *window = &lookup->collated;
    if (!lookup->collated_hits) {
        if (!(lookup->collated_hits = scratch_take(
                  lookup->scratch, (prober->capacity * reading->count + 1) * sizeof(struct hit))))
            return KEEL_E_MEMORY;
        collator_init(&lookup->collator, reading->shape);
        TRY(window_init(window, reading->shape, lookup->scratch, &lookup->loans,
                        &reading->selection, 0));
    }
    size_t count = 0;
    size_t rows = 0;
    for (const struct hit *hit = prober->hits; hit < prober->hits_end; hit++) {
        bool wanted = is_collated(lookup->rows[hit->key]);
        lookup->collated_hits[count] = *hit;
        count += wanted;
        rows += wanted ? hit_rows(hit) : 0;
    }
    memset(lookup->ends, 0, prober->count * sizeof *lookup->ends);
    window->lent.count = 0;
    TRY(collate(&window->rows, lookup->ends, &lookup->collator, &window->stream.consolidator,
                prober, lookup->collated_hits, count, rows));
    return window_lend(window);
}

static keel_status deliver_group(struct lookup *lookup)
{
    const struct prober *prober = &lookup->prober;
    for (uint32_t key = 0; key < prober->count; key++)
        lookup->rows[key] = 0;
    bool several = false;
    for (const struct hit *hit = prober->hits; hit < prober->hits_end; hit++) {
        size_t rows =
            lookup->rows[hit->key] + (hit_may_go_on(prober, hit) ? CHUNK_MAX_ROWS : hit_rows(hit));
        lookup->rows[hit->key] = (uint32_t)min_size(rows, COLLATED_ROWS + 1);
        lookup->last_hits[hit->key] = hit;
        several |= is_collated(lookup->rows[hit->key]);
    }
    if (several)
        TRY(collate_group(lookup));
    for (uint32_t key = 0, start = 0; key < prober->count; key++) {
        if (lookup->rows[key] == 1) {
            deliver_row(lookup, lookup->last_hits[key]);
        } else if (lookup->rows[key] > COLLATED_ROWS) {
            SEAM_COUNT(keys_streamed, 1);
            TRY(stream_rows(lookup, key));
        } else if (lookup->rows[key] != 0 && lookup->ends[key] != 0) {
            keel_updates updates = updates_slice(lookup->reading.shape, &lookup->collated.lent,
                                                 start, lookup->ends[key] - start);
            start = lookup->ends[key];
            SEAM_COUNT(keys_collated, 1);
            lookup->on_updates(lookup->context, lookup->first_key + key, &updates);
        }
    }
    return KEEL_OK;
}

static keel_status look_up(struct lookup *lookup, struct subject subject, keel_column keys,
                           size_t count, const keel_query *query)
{
    struct reading *reading = &lookup->reading;
    struct prober *prober = &lookup->prober;
    TRY(reading_init(reading, lookup->scratch, subject, query));
    if (reading->narrows_keys)
        return FAIL(KEEL_E_ARGUMENT, "the query of a lookup cannot narrow its keys");
    TRY(shape_check_column(reading->shape, FIELD_KEY, keys, count));
    TRY(prober_init(prober, reading, lookup->scratch, &lookup->loans, count));
    for (lookup->first_key = 0; lookup->first_key < count; lookup->first_key += prober->count) {
        SEAM_COUNT(later_groups, lookup->first_key != 0);
        TRY(prober_find(prober, keys, lookup->first_key, count));
        if (prober->hits_end != prober->hits)
            TRY(deliver_group(lookup));
        loans_clear(&lookup->loans);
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
    lookup.loans = (struct loans){0};
    lookup.collated_hits = NULL;
    lookup.streamed_sources = NULL;
    keel_status status = look_up(&lookup, subject, keys, count, query);
    if (lookup.collated_hits)
        merge_stream_clear(&lookup.collated.stream);
    if (lookup.streamed_sources) {
        merge_stream_clear(&lookup.streamed.stream);
        loans_clear(&lookup.streamed_loans);
    }
    loans_clear(&lookup.loans);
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
