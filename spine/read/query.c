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

/* Says whether the query reads the batch, and sets the clipping for its sources. */
static keel_status place_batch(bool *read, struct source *clip, const struct limits *limits,
                               const keel_batch *batch)
{
    const struct description *in = &batch->description;
    *read = false;
    if (!frontier_at_most(in->upper, limits->through)) {
        bool clean = frontier_at_most(limits->through, in->lower) ||
                     (batch->totals.rows == 0 && frontier_separates(limits->through, in->since));
        return clean ? KEEL_OK : refuse_cut("through", limits->through, batch);
    }
    if (frontier_at_most(in->upper, limits->from) || frontier_at_most(limits->to, in->lower))
        return KEEL_OK;
    clip->clip_from = !frontier_at_most(limits->from, in->lower);
    clip->clip_to = !frontier_at_most(in->upper, limits->to);
    if (clip->clip_from && !frontier_separates(limits->from, in->since))
        return refuse_cut("from", limits->from, batch);
    if (clip->clip_to && !frontier_separates(limits->to, in->since))
        return refuse_cut("to", limits->to, batch);
    *read = true;
    return KEEL_OK;
}

SPECIALISED keel_status add_sources(struct reading *reading, struct subject subject,
                                    const struct limits *limits)
{
    const keel_snapshot *list = subject.snapshot;
    size_t count = list ? list->totals.batches : 1;
    struct source *source = reading->sources;
    const keel_batch *most_compacted = NULL;
    uint32_t epoch = 0;
    for (size_t i = 0; i < count; i++) {
        const keel_batch *batch = list ? list_at(list, i) : subject.batch;
        struct source clip;
        clip.clip_from = clip.clip_to = false;
        bool read = true;
        if (limits)
            TRY(place_batch(&read, &clip, limits, batch));
        if (!read)
            continue;
        if (!most_compacted || batch->since_rank >= most_compacted->since_rank)
            most_compacted = batch;
        for (const struct part *part = batch->parts, *end = part + batch->part_count; part < end;
             part++, source++) {
            source->run = part->run;
            source->at = (struct position){0, 0};
            source->end = run_end(part->run);
            source->epoch = epoch + part->epoch;
            source->clip_from = clip.clip_from;
            source->clip_to = clip.clip_to;
        }
        epoch += batch_epochs(batch);
    }
    reading->count = (size_t)(source - reading->sources);
    reading->since = most_compacted ? most_compacted->description.since : frontier_start;
    return KEEL_OK;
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
    if (query->as_of) {
        TRY(reading_check_time(reading, query->as_of));
        reading->selection.floor = *query->as_of;
        reading->selection.up_to_floor = true;
        reading->since = (struct frontier){&reading->selection.floor, 1};
    }
    TRY(bound_keys(reading, query->key_from, false));
    TRY(bound_keys(reading, query->key_before, true));
    return bound_prefix(reading, scratch, query->key_prefix);
}

keel_status reading_init(struct reading *reading, struct scratch *scratch, struct subject subject,
                         const keel_query *query)
{
    size_t runs = subject.snapshot ? subject.snapshot->totals.runs : subject.batch->part_count;
    reading->shape = subject_shape(subject);
    reading->narrows_keys = false;
    reading->sources = scratch_take(scratch, runs * sizeof *reading->sources);
    if (!reading->sources)
        return KEEL_E_MEMORY;
    struct limits limits = {.from = frontier_start};
    keel_query ours;
    if (query) {
        TRY(struct_import(&ours, sizeof ours, query, "keel_query"));
        TRY(import_limits(&limits, scratch, subject, &ours));
    }
    TRY(limits.any ? add_sources(reading, subject, &limits) : add_sources(reading, subject, NULL));
    reading->selection =
        (struct selection){frontier_floor(reading->since), false, limits.from, limits.to};
    return query ? narrow(reading, scratch, &ours) : KEEL_OK;
}
