#include "spine/read/query.h"

/* A query's frontiers; absent ones have no effect. */
struct limits {
    struct frontier through;
    struct frontier from;
    struct frontier to;
    bool any;
};

static keel_status keep_frontier(struct frontier *kept, struct scratch *scratch,
                                 const keel_frontier *theirs, unsigned dims, const char *what)
{
    if (!frontier_is_set(theirs))
        return KEEL_OK;
    struct frontier frontier;
    TRY(frontier_import(&frontier, theirs, dims, what));
    keel_time *storage = scratch_take(scratch, frontier_bytes(frontier));
    if (!storage)
        return KEEL_E_MEMORY;
    *kept = frontier_copy(&storage, frontier);
    return KEEL_OK;
}

static keel_status refuse_cut(const char *what, struct frontier cut, const keel_batch *batch)
{
    unsigned dims = batch->shape->stated.time_dims;
    const struct description *description = &batch->description;
    return FAIL(
        KEEL_E_COMPACTED, "cannot read %s %s: it is inside the batch from %s to %s, since %s", what,
        frontier_text(cut, dims).text, frontier_text(description->lower, dims).text,
        frontier_text(description->upper, dims).text, frontier_text(description->since, dims).text);
}

static const keel_batch *subject_batch(struct subject subject, size_t index)
{
    SEAM_COUNT(batches_visited, 1);
    return subject.snapshot ? list_at(subject.snapshot, index) : subject.batch;
}

static size_t subject_search(struct subject subject, bool lower, frontier_test *test,
                             struct frontier bound)
{
    if (subject.snapshot)
        return list_search(subject.snapshot, lower, test, bound);
    return !test(lower ? subject.batch->description.lower : subject.batch->description.upper,
                 bound);
}

static bool reaches(struct frontier edge, struct frontier bound)
{
    return frontier_at_most(bound, edge);
}

/* The batches that a query reads. They are found by search, so the others cost it nothing. */
static keel_status choose_batches(struct batch_range *read, struct subject subject,
                                  const struct limits *limits)
{
    size_t end = subject_search(subject, false, frontier_passes, limits->through);
    for (size_t i = end, after = subject_search(subject, true, reaches, limits->through); i < after;
         i++) {
        const keel_batch *cut = subject_batch(subject, i);
        if (cut->totals.rows != 0 || !frontier_separates(limits->through, cut->description.since))
            return refuse_cut("through", limits->through, cut);
    }
    end = min_size(end, subject_search(subject, true, reaches, limits->to));
    read->first = min_size(subject_search(subject, false, frontier_passes, limits->from), end);
    read->count = end - read->first;
    return KEEL_OK;
}

static keel_status clip_batch(struct source *clip, const struct limits *limits,
                              const keel_batch *batch)
{
    const struct description *in = &batch->description;
    clip->clip_from = !frontier_at_most(limits->from, in->lower);
    clip->clip_to = !frontier_at_most(in->upper, limits->to);
    if (clip->clip_from && !frontier_separates(limits->from, in->since))
        return refuse_cut("from", limits->from, batch);
    if (clip->clip_to && !frontier_separates(limits->to, in->since))
        return refuse_cut("to", limits->to, batch);
    return KEEL_OK;
}

/* Replaces the sources, which are the runs of some batches, with their visible ranges. */
static keel_status hide_rows(struct reading *reading, struct scratch *scratch,
                             const keel_snapshot *list, struct batch_range read)
{
    size_t most = reading->count * (tombstones_dropped_ranges(list->tombstones) + 1);
    struct source *visible = scratch_take(scratch, most * sizeof *visible);
    if (!visible)
        return KEEL_E_MEMORY;
    const struct source *source = reading->sources;
    reading->sources = visible;
    reading->count = 0;
    for (size_t i = read.first; i < read.first + read.count; i++) {
        const keel_batch *batch = list_at(list, i);
        for (uint32_t p = 0; p < batch->part_count; p++)
            TRY(source_split(visible, &reading->count, source++, list->tombstones, batch));
    }
    return KEEL_OK;
}

/* `limits` is NULL to read every batch. */
SPECIALISED keel_status add_sources(struct reading *reading, struct scratch *scratch,
                                    struct subject subject, const struct limits *limits)
{
    const keel_snapshot *list = subject.snapshot;
    struct batch_range read = {0, list ? list->totals.batches : 1};
    size_t runs = list ? list->totals.runs : subject.batch->part_count;
    const keel_batch *most_compacted = list ? list->most_compacted : subject.batch;
    if (limits) {
        TRY(choose_batches(&read, subject, limits));
        most_compacted = NULL;
        runs = 0;
        for (size_t i = read.first; i < read.first + read.count; i++)
            runs += subject_batch(subject, i)->part_count;
    }
    struct source *source = reading->sources = scratch_take(scratch, runs * sizeof *source);
    if (!source)
        return KEEL_E_MEMORY;
    uint32_t epoch = 0;
    for (size_t i = read.first; i < read.first + read.count; i++) {
        const keel_batch *batch = subject_batch(subject, i);
        struct source clip;
        clip.clip_from = clip.clip_to = false;
        if (limits) {
            TRY(clip_batch(&clip, limits, batch));
            reading->selects |= clip.clip_from || clip.clip_to;
            if (!most_compacted || batch->since_rank >= most_compacted->since_rank)
                most_compacted = batch;
        }
        uint32_t first_epoch = epoch;
        for (const struct part *part = batch->parts, *end = part + batch->part_count; part < end;
             part++, source++) {
            source->run = part->run;
            source->at = (struct position){0, 0};
            source->end = run_end(part->run);
            source->epoch = first_epoch + part->epoch;
            source->clip_from = clip.clip_from;
            source->clip_to = clip.clip_to;
            epoch = source->epoch + 1;
        }
    }
    reading->count = runs;
    reading->since = most_compacted ? most_compacted->description.since : frontier_start;
    return list && list->tombstones ? hide_rows(reading, scratch, list, read) : KEEL_OK;
}

keel_status reading_check_time(const struct reading *reading, const keel_time *time)
{
    unsigned dims = reading->shape->stated.time_dims;
    TRY(time_import(time, dims, "the time to read"));
    if (!time_beyond(time, reading->since))
        return FAIL(KEEL_E_COMPACTED, "cannot read as of %s: times are exact only beyond %s",
                    time_text(time, dims).text, frontier_text(reading->since, dims).text);
    return KEEL_OK;
}

/* Keeps the keys from `key` on, or those before it. */
static keel_status bound_keys(struct reading *reading, const keel_datum *key, bool before)
{
    if (!key)
        return KEEL_OK;
    TRY(shape_check_datum(reading->shape, FIELD_KEY, *key));
    reading->narrows_keys = true;
    struct boundary boundary = {.pair.key = *key, .whole_key = true};
    for (struct source *source = reading->sources; source < reading->sources + reading->count;
         source++) {
        struct position position;
        TRY(run_seek(&position, reading->shape, source->run, &boundary));
        if (before && position_before(position, source->end))
            source->end = position;
        if (!before && position_before(source->at, position))
            source->at = position;
    }
    return KEEL_OK;
}

/* The keys with a prefix end before the least string that is greater than all of them. */
static keel_status bound_prefix(struct reading *reading, struct scratch *scratch,
                                const keel_datum *prefix)
{
    if (!prefix)
        return KEEL_OK;
    if (!shape_is_bytes(reading->shape, FIELD_KEY))
        return FAIL(KEEL_E_ARGUMENT, "integer keys have no prefixes; use a range");
    TRY(bound_keys(reading, prefix, false));
    size_t size = prefix->size;
    while (size > 0 && ((const unsigned char *)prefix->data)[size - 1] == UINT8_MAX)
        size--;
    if (size == 0)
        return KEEL_OK;
    unsigned char *successor = scratch_take(scratch, size);
    if (!successor)
        return KEEL_E_MEMORY;
    memcpy(successor, prefix->data, size);
    successor[size - 1]++;
    return bound_keys(reading, &(keel_datum){.data = successor, .size = size}, true);
}

static keel_status import_limits(struct limits *limits, struct scratch *scratch,
                                 struct subject subject, const keel_query *query)
{
    unsigned dims = subject_shape(subject)->stated.time_dims;
    limits->any = frontier_is_set(&query->through) || frontier_is_set(&query->from) ||
                  frontier_is_set(&query->to);
    TRY(keep_frontier(&limits->through, scratch, &query->through, dims, "`through`"));
    TRY(keep_frontier(&limits->from, scratch, &query->from, dims, "`from`"));
    TRY(keep_frontier(&limits->to, scratch, &query->to, dims, "`to`"));
    struct frontier upper =
        subject.snapshot ? list_upper(subject.snapshot) : subject.batch->description.upper;
    if (limits->through.count != 0 && !frontier_at_most(limits->through, upper))
        return FAIL(KEEL_E_FRONTIER, "cannot read through %s: the batches end at %s",
                    frontier_text(limits->through, dims).text, frontier_text(upper, dims).text);
    return KEEL_OK;
}

static keel_status narrow(struct reading *reading, struct scratch *scratch, const keel_query *query)
{
    if (query->start > KEEL_START_NOWHERE)
        return FAIL(KEEL_E_ARGUMENT, "the query's `start` is not a KEEL_START_ value");
    reading->start = (uint8_t)query->start;
    if (query->as_of) {
        TRY(reading_check_time(reading, query->as_of));
        reading->selection.floor = *query->as_of;
        reading->selection.up_to_floor = reading->selects = true;
        reading->since = (struct frontier){&reading->selection.floor, 1};
    }
    TRY(bound_keys(reading, query->key_from, false));
    TRY(bound_keys(reading, query->key_before, true));
    return bound_prefix(reading, scratch, query->key_prefix);
}

static keel_status note_starts(struct reading *reading, struct scratch *scratch)
{
    reading->starts = scratch_take(scratch, reading->count * sizeof *reading->starts);
    for (size_t i = 0; reading->starts && i < reading->count; i++)
        reading->starts[i] = reading->sources[i].at;
    return reading->starts ? KEEL_OK : KEEL_E_MEMORY;
}

keel_status reading_init(struct reading *reading, struct scratch *scratch, struct subject subject,
                         const keel_query *query)
{
    reading->shape = subject_shape(subject);
    reading->rows = subject.snapshot ? subject.snapshot->totals.rows : subject.batch->totals.rows;
    reading->in_files = (subject.snapshot ? subject.snapshot->totals.file_bytes
                                          : subject.batch->totals.file_bytes) != 0;
    reading->traffic = subject.snapshot ? subject.snapshot->traffic : NULL;
    reading->starts = NULL;
    reading->start = KEEL_START_FIRST;
    reading->narrows_keys = reading->selects = false;
    struct limits limits = {.from = frontier_start};
    keel_query ours;
    if (query) {
        TRY(struct_import(&ours, sizeof ours, query, "keel_query"));
        TRY(import_limits(&limits, scratch, subject, &ours));
    }
    TRY(limits.any ? add_sources(reading, scratch, subject, &limits)
                   : add_sources(reading, scratch, subject, NULL));
    reading->selection =
        (struct selection){frontier_floor(reading->since), false, limits.from, limits.to};
    if (query)
        TRY(narrow(reading, scratch, &ours));
    bool hides = subject.snapshot && subject.snapshot->tombstones;
    return hides || reading->narrows_keys ? note_starts(reading, scratch) : KEEL_OK;
}
