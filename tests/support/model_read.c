/* Reads of a snapshot, a query, a batch or a merger, each compared with what the model expects. */
#include "model_state.h"
#include "unswept.h"

enum {
    MOST_MERGERS = 4,
};

static struct interval interval_from(keel_description description)
{
    return (struct interval){.lower = antichain_from(description.lower),
                             .upper = antichain_from(description.upper),
                             .since = antichain_from(description.since)};
}

static struct interval interval_of_snapshot(struct model *model,
                                            const struct model_snapshot *snapshot)
{
    struct interval interval = interval_from(keel_snapshot_description(snapshot->handle));
    interval.upper = model->uppers[snapshot->epoch];
    interval.forgets = snapshot->forgets;
    model_check_bound(model, snapshot);
    model->report->reads_past_ranges += unswept_ranges(snapshot->handle) != 0;
    return interval;
}

static keel_batch_info describe(struct model *model, const keel_batch *batch)
{
    keel_batch_info info = {KEEL_BATCH_INFO_INIT};
    EXPECT_OK(keel_batch_get_info(&info, batch));
    return info;
}

/* A query that leaves batches out may leave times less advanced than the snapshot's `since`. */
static void compare_advanced(struct model *model, const struct interval *interval,
                             const keel_query *query)
{
    rows_clear(&model->scratch);
    for (size_t i = 0; i < model->scanned.count; i++) {
        struct row row = model->scanned.at[i];
        row.time = time_advance(row.time, &interval->since);
        rows_add(&model->scratch, row, rows_diff(&model->scanned, i));
    }
    rows_consolidate(&model->scratch, model->config.diff);
    model_allow_drops(model, &model->scratch, interval, query);
    model_compare(model, &model->scratch, &model->expected, 0, model->expected.count);
}

static void close_cursor(struct model *model)
{
    keel_cursor_close(model->cursor);
    model->cursor = NULL;
}

/* Checks the open cursor in every way, closes it, and checks lookups and joins in its source. */
static void check_cursor(struct model *model, keel_snapshot *snapshot, keel_batch *batch,
                         const struct interval *interval, const keel_query *query)
{
    model_scan(model);
    model_expect_rows(model, interval, query);
    if (query && !query->as_of &&
        (is_set(query->through) || is_set(query->from) || is_set(query->to))) {
        compare_advanced(model, interval, query);
    } else {
        model_allow_drops(model, &model->scanned, interval, query);
        model_compare(model, &model->scanned, &model->expected, 0, model->expected.count);
    }
    model_check_moves(model, &interval->since, query ? query->as_of : NULL);
    close_cursor(model);
    uint64_t exchange = model->runtime ? rng_below(&model->rng, 8) : UINT64_MAX;
    if (exchange == 0)
        model_check_arrow(model, snapshot, batch, query);
    else if (exchange < 3 && !query)
        model_check_wire(model, snapshot, batch);
    else if (exchange < 6 && !query && snapshot)
        model_check_ranges(model, snapshot);
    if (query && (query->key_from || query->key_before || query->key_prefix))
        return;
    model_check_lookups(model, snapshot, batch, query);
    if (snapshot && model->join)
        model_check_join(model, snapshot, query);
}

static void add_to_fingerprint(struct model *model, const keel_batch_info *info)
{
    uint64_t parts[] = {info->updates, info->runs, info->description.upper.first.at[0],
                        info->description.since.first.at[0]};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        model->report->fingerprint = rng_mix(model->report->fingerprint + parts[i] + 1);
}

static void check_chain(struct model *model, keel_snapshot *snapshot)
{
    struct interval whole = interval_from(keel_snapshot_description(snapshot));
    struct antichain edge = model->uppers[0];
    EXPECT(antichain_equal(&whole.lower, &edge));
    size_t count = keel_snapshot_batch_count(snapshot);
    for (size_t i = 0; i < count; i++) {
        keel_batch_info info = describe(model, keel_snapshot_batch(snapshot, i));
        struct interval batch = interval_from(info.description);
        EXPECT(antichain_equal(&batch.lower, &edge));
        EXPECT(antichain_at_most(&batch.since, &whole.since));
        edge = batch.upper;
        add_to_fingerprint(model, &info);
    }
    EXPECT(keel_snapshot_batch(snapshot, count) == NULL);
    EXPECT(antichain_equal(&whole.upper, &edge));
    EXPECT(antichain_equal(&whole.upper, &model->uppers[model->epoch]));
    for (int i = 0; i < MODEL_HOLDS; i++)
        EXPECT(!model->holds[i].handle ||
               antichain_at_most(&whole.since, &model->holds[i].logical));
}

void model_take_snapshot(struct model *model)
{
    struct model_snapshot *current = &model->current;
    model->doing = "taking a snapshot";
    if (current->handle)
        EXPECT_OK(keel_snapshot_refresh(&current->handle));
    else
        EXPECT_OK(keel_snapshot_take(&current->handle, model->spine));
    current->epoch = model->epoch;
    current->physical = model_held_epoch(model);
    current->forgets = model->forget_count;
    check_chain(model, current->handle);
}

void model_check_contents(struct model *model, const struct model_snapshot *snapshot)
{
    model->doing = "a scan of a snapshot";
    struct interval interval = interval_of_snapshot(model, snapshot);
    EXPECT_OK(keel_cursor_open(&model->cursor, snapshot->handle, NULL));
    check_cursor(model, snapshot->handle, NULL, &interval, NULL);
}

enum cut {
    CUT_AT_EDGE,
    CUT_IN_EMPTY_BATCH,
    CUT_IN_BATCH,
};

static enum cut classify_cut(struct model *model, keel_snapshot *snapshot,
                             const struct antichain *cut)
{
    for (size_t i = 0; i < keel_snapshot_batch_count(snapshot); i++) {
        keel_batch_info info = describe(model, keel_snapshot_batch(snapshot, i));
        struct interval batch = interval_from(info.description);
        if (antichain_equal(cut, &batch.lower) || antichain_equal(cut, &batch.upper))
            return CUT_AT_EDGE;
        if (antichain_at_most(cut, &batch.upper))
            return info.updates == 0 && antichain_at_most(&batch.lower, cut) ? CUT_IN_EMPTY_BATCH
                                                                             : CUT_IN_BATCH;
    }
    return CUT_AT_EDGE;
}

/* A query, what it points to, and how Keel may answer it. */
struct trial {
    keel_query query;
    keel_datum prefix;
    struct antichain inner_to;
    keel_frontier through, from, to;
    keel_time as_of;
    bool may_refuse;
    bool must_refuse;
};

static void narrow_keys(struct model *model, struct trial *trial)
{
    struct rng *rng = &model->rng;
    const struct domain *keys = &model->keys;
    size_t from = rng_below(rng, keys->count);
    if (rng_one_in(rng, 2))
        trial->query.key_from = &keys->at[from];
    if (rng_one_in(rng, 2))
        trial->query.key_before = &keys->at[rng_between(rng, from, keys->count - 1)];
    if (keys->kind != KEEL_U64 && rng_one_in(rng, 2)) {
        trial->prefix = keys->at[rng_between(rng, from, keys->count - 1)];
        trial->prefix.size = rng_below(rng, trial->prefix.size + 1);
        trial->query.key_prefix = &trial->prefix;
    }
}

static void narrow_through(struct model *model, struct trial *trial,
                           const struct model_snapshot *snapshot)
{
    size_t least = rng_one_in(&model->rng, 2) ? snapshot->physical : 0;
    size_t epoch = rng_between(&model->rng, least, snapshot->epoch);
    enum cut cut = classify_cut(model, snapshot->handle, &model->uppers[epoch]);
    EXPECT(cut != CUT_IN_BATCH || epoch < snapshot->physical);
    /* No hold kept this boundary, and the rows on either side of it may have cancelled. */
    if (cut == CUT_IN_EMPTY_BATCH && epoch < snapshot->physical)
        return;
    trial->query.through = antichain_lend(&model->uppers[epoch]);
    trial->must_refuse |= cut == CUT_IN_BATCH;
}

/* Whether no time can have been advanced across `cut`. */
static bool strictly_past(const struct antichain *cut, const struct antichain *since)
{
    for (size_t i = 0; i < cut->count * since->count; i++) {
        const uint64_t *edge = cut->at[i / since->count].at;
        const uint64_t *floor = since->at[i % since->count].at;
        for (int dim = 0; dim < KEEL_MAX_TIME_DIMS; dim++) {
            if (floor[dim] > 0 && edge[dim] <= floor[dim])
                return false;
        }
    }
    return true;
}

static keel_frontier cut_changes(struct model *model, struct trial *trial, keel_snapshot *snapshot,
                                 const struct antichain *cut)
{
    struct antichain since = antichain_from(keel_snapshot_description(snapshot).since);
    trial->may_refuse |=
        classify_cut(model, snapshot, cut) != CUT_AT_EDGE && !strictly_past(cut, &since);
    return antichain_lend(cut);
}

static void narrow_changes(struct model *model, struct trial *trial,
                           const struct model_snapshot *snapshot)
{
    struct rng *rng = &model->rng;
    size_t from = rng_between(rng, rng_one_in(rng, 2) ? snapshot->physical : 0, snapshot->epoch);
    const struct antichain *to = &model->uppers[rng_between(rng, from, snapshot->epoch)];
    if (rng_one_in(rng, 3)) {
        /* Never a boundary, but for chance; and no later than the snapshot's upper. */
        const struct antichain *upper = &model->uppers[snapshot->epoch];
        trial->inner_to = model_frontier_past(model, to);
        for (size_t i = 0; i < upper->count; i++)
            antichain_add(&trial->inner_to, upper->at[i]);
        to = &trial->inner_to;
    }
    if (!rng_one_in(rng, 4)) {
        trial->query.from = cut_changes(model, trial, snapshot->handle, &model->uppers[from]);
    }
    if (!rng_one_in(rng, 4)) {
        trial->query.to = cut_changes(model, trial, snapshot->handle, to);
    }
}

static void narrow_as_of(struct model *model, struct trial *trial, const struct antichain *since,
                         size_t epoch)
{
    trial->as_of = model_time_beyond(model, &model->uppers[rng_below(&model->rng, epoch + 1)]);
    bool alone =
        !is_set(trial->query.through) && !is_set(trial->query.from) && !is_set(trial->query.to);
    if (!alone || !rng_one_in(&model->rng, 4))
        trial->as_of = time_join(trial->as_of, since->at[rng_below(&model->rng, since->count)]);
    trial->query.as_of = &trial->as_of;
    trial->must_refuse |= !antichain_beyond(since, trial->as_of);
}

void model_check_query(struct model *model, const struct model_snapshot *snapshot)
{
    model->doing = "a query";
    struct interval interval = interval_of_snapshot(model, snapshot);
    struct trial trial = {.query = {KEEL_QUERY_DEFAULTS}};
    if (rng_one_in(&model->rng, 2))
        narrow_keys(model, &trial);
    if (rng_one_in(&model->rng, 3))
        narrow_through(model, &trial, snapshot);
    if (rng_one_in(&model->rng, 3))
        narrow_changes(model, &trial, snapshot);
    if (rng_one_in(&model->rng, 3))
        narrow_as_of(model, &trial, &interval.since, snapshot->epoch);

    keel_status status = keel_cursor_open(&model->cursor, snapshot->handle, &trial.query);
    if (status == KEEL_E_COMPACTED && (trial.may_refuse || trial.must_refuse)) {
        model->report->refused_reads++;
        return;
    }
    model_expect_ok(model, status, "keel_cursor_open");
    EXPECT(!trial.must_refuse);
    check_cursor(model, snapshot->handle, NULL, &interval, &trial.query);
}

static void check_batch_sum(struct model *model, const keel_batch_info *info)
{
    enum diff_kind kind = model->config.diff;
    EXPECT(info->sum.known == (diff_has_sums(kind) || info->updates == 0));
    if (!diff_has_sums(kind))
        return;
    struct rows *total = &model->scratch;
    rows_clear(total);
    for (size_t i = 0; i < model->scanned.count; i++)
        rows_add(total, (struct row){0}, rows_diff(&model->scanned, i));
    rows_consolidate(total, kind);

    keel_datum wanted = total->count ? rows_diff(total, 0) : keel_bytes("", 0);
    uint64_t digest = 0;
    if (kind == DIFF_DIGEST && total->count) {
        digest = diff_type(kind)->digest(NULL, wanted);
        wanted = keel_bytes(&digest, digest ? sizeof digest : 0);
    }
    EXPECT(byte_order(keel_bytes(info->sum.bytes, info->sum.size), wanted) == 0);
}

void model_check_batch(struct model *model, keel_batch *batch, size_t forgets)
{
    model->doing = "a scan of a batch";
    keel_batch_info info = describe(model, batch);
    struct interval interval = interval_from(info.description);
    interval.compacted = info.id == model->compacted_batch;
    interval.stored = !interval.compacted;
    interval.forgets = interval.compacted ? model->compacted_forgets : forgets;
    EXPECT_OK(keel_cursor_open_batch(&model->cursor, batch, NULL));
    check_cursor(model, NULL, batch, &interval, NULL);
    model->doing = "describing a batch";
    /* A merge of some keys leaves old versions of the others. */
    bool consolidated = interval.compacted ||
                        (info.runs <= 1 && antichain_equal(&interval.since, &model->uppers[0]));
    EXPECT(consolidated ? info.updates == model->scanned.count
                        : info.updates >= model->scanned.count);
    check_batch_sum(model, &info);
}

struct walk {
    size_t capacity;
    size_t count;
    keel_merger_info mergers[MOST_MERGERS]; /* Their descriptions are not kept. */
    struct interval intervals[MOST_MERGERS];
};

static void on_batch(void *context, const keel_batch_info *batch)
{
    ((struct walk *)context)->capacity += batch->memory.capacity;
}

static void on_merger(void *context, const keel_merger_info *merger)
{
    struct walk *walk = context;
    walk->capacity += merger->memory.capacity;
    if (walk->count < MOST_MERGERS) {
        walk->intervals[walk->count] = interval_from(merger->description);
        walk->mergers[walk->count++] = *merger;
    }
}

/* A view has some of the pairs that the merge will make, each with its whole history if the merge
 * takes `all_runs`. */
static void check_view(struct model *model, const struct interval *interval, bool all_runs)
{
    EXPECT_OK(keel_cursor_open_batch(&model->cursor, model->batch, NULL));
    model_scan(model);
    close_cursor(model);
    if (!all_runs)
        return;
    model_expect_rows(model, interval, NULL);
    model_allow_drops(model, &model->scanned, interval, NULL);
    rows_clear(&model->scratch);
    for (size_t i = 0; i < model->expected.count; i++) {
        const struct row *row = &model->expected.at[i];
        if (rows_seek(&model->scanned, row->key, row->val) <
            rows_seek(&model->scanned, row->key, row->val + 1))
            rows_add(&model->scratch, *row, rows_diff(&model->expected, i));
    }
    model_compare(model, &model->scanned, &model->scratch, 0, model->scratch.count);
    model->report->merger_views += model->scanned.count > 0;
}

void model_check_mergers(struct model *model)
{
    model->doing = "a view of a merger";
    bool alone = model->config.workers == 0;
    struct walk walk = {0};
    keel_usage usage = {KEEL_USAGE_INIT};
    EXPECT_OK(keel_spine_walk(model->spine, on_batch, on_merger, &walk));
    EXPECT_OK(keel_spine_get_usage(&usage, model->spine));
    EXPECT(!alone || walk.capacity == usage.batches.capacity + usage.mergers.capacity);

    for (size_t i = 0; i < walk.count; i++) {
        const keel_merger_info *merger = &walk.mergers[i];
        EXPECT(merger->merged_updates <= merger->input_updates);
        EXPECT(merger->slices_done <= merger->slices);
        keel_status status = keel_spine_view_merger(&model->batch, model->spine, merger->id);
        if (status == KEEL_E_NOT_FOUND && !alone)
            continue;
        model_expect_ok(model, status, "keel_spine_view_merger");
        walk.intervals[i].forgets = model->forget_count;
        walk.intervals[i].stored = true;
        check_view(model, &walk.intervals[i], merger->kept_runs == 0);
        EXPECT(alone ? model->scanned.count == merger->output_updates
                     : model->scanned.count >= merger->output_updates);
        keel_batch_release(model->batch);
        model->batch = NULL;
    }
}
