/* What a read should give, worked out from what was pushed and what was forgotten.
 *
 * That is exact, except for rows that a merge may drop at a time of its choosing: a forgotten key
 * in a batch that is read by itself, the oldest rows of a pair that the filter rejects, and a
 * delete marker with nothing before it. After a compaction those are exact too. */
#include "model_state.h"

#include <string.h>

static bool frontier_has(const keel_frontier *frontier, keel_time time)
{
    for (size_t i = 0; i < frontier->count; i++) {
        if (time_le(frontier->times[i], time))
            return true;
    }
    return false;
}

static bool query_has_key(const struct domain *keys, const keel_query *query, size_t key)
{
    if (query->key_prefix) {
        keel_datum head = keys->at[key];
        head.size = head.size < query->key_prefix->size ? head.size : query->key_prefix->size;
        if (byte_order(head, *query->key_prefix) != 0)
            return false;
    }
    /* The bounds point into the domain, which is sorted. */
    return (!query->key_from || &keys->at[key] >= query->key_from) &&
           (!query->key_before || &keys->at[key] < query->key_before);
}

static bool query_has_time(const keel_query *query, keel_time time)
{
    return !(is_set(query->through) && frontier_has(&query->through, time)) &&
           !(is_set(query->from) && !frontier_has(&query->from, time)) &&
           !(is_set(query->to) && frontier_has(&query->to, time)) &&
           !(query->as_of && !time_le(time, *query->as_of));
}

/* A batch that has rows from after a drop was merged after it, and so lacks the dropped ones. */
static bool is_certain(const struct model *model, const struct interval *interval,
                       const struct model_forget *forget)
{
    return !interval->stored ||
           (forget->epoch != EVERY_EPOCH &&
            !antichain_at_most(&interval->upper, &model->uppers[forget->epoch]));
}

static void find_first_epochs(struct model *model, const struct interval *interval)
{
    memset(model->first_epochs, 0, model->keys.count * sizeof *model->first_epochs);
    for (size_t i = 0; i < interval->forgets; i++) {
        const struct model_forget *forget = &model->forgets[i];
        if (!is_certain(model, interval, forget))
            continue;
        for (size_t key = forget->from; key < forget->before; key++) {
            if (model->first_epochs[key] < forget->epoch)
                model->first_epochs[key] = forget->epoch;
        }
    }
}

static bool is_forgotten(const struct model *model, const struct row *row)
{
    size_t first = model->first_epochs[row->key];
    return first == EVERY_EPOCH ||
           (first != 0 && !antichain_beyond(&model->uppers[first], row->time));
}

/* The whole of the model is this, for each update, and then consolidation. */
static void select_row(struct rows *rows, struct model *model, size_t index,
                       const struct interval *interval, const keel_query *query)
{
    struct row row = model->pushed.at[index];
    if (!antichain_beyond(&interval->lower, row.time) ||
        antichain_beyond(&interval->upper, row.time) || is_forgotten(model, &row))
        return;
    if (query && !(query_has_key(&model->keys, query, row.key) && query_has_time(query, row.time)))
        return;
    row.time = query && query->as_of ? *query->as_of : time_advance(row.time, &interval->since);
    rows_add(rows, row, rows_diff(&model->pushed, index));
}

void model_expect_rows(struct model *model, const struct interval *interval,
                       const keel_query *query)
{
    find_first_epochs(model, interval);
    rows_clear(&model->expected);
    for (size_t i = 0; i < model->pushed.count; i++)
        select_row(&model->expected, model, i, interval, query);
    rows_consolidate(&model->expected, model->config.diff);
}

/* A read that is being compared. */
struct outcome {
    const struct rows *got;
    const struct interval *interval;
    const keel_query *query;
    bool filtered; /* The filter may have dropped some rows and not others. */
};

/* The rows [first, end) of some sorted ones. */
struct history {
    size_t first;
    size_t end;
};

static struct history history_of(const struct rows *rows, const struct row *pair)
{
    return (struct history){rows_seek(rows, pair->key, pair->val),
                            rows_seek(rows, pair->key, pair->val + 1)};
}

static bool key_may_be_gone(const struct model *model, const struct outcome *outcome, size_t key)
{
    const struct interval *interval = outcome->interval;
    bool forgotten = false;
    for (size_t i = 0; interval->stored && i < interval->forgets && !forgotten; i++) {
        const struct model_forget *forget = &model->forgets[i];
        forgotten =
            forget->from <= key && key < forget->before && !is_certain(model, interval, forget);
    }
    return forgotten && rows_seek(outcome->got, key, 0) == rows_seek(outcome->got, key + 1, 0);
}

/* Whether the first of a pair's `rows` is a delete marker that Keel has rightly dropped. */
static bool marker_is_gone(const struct model *model, const struct outcome *outcome,
                           const struct rows *rows, size_t first)
{
    const struct row *row = &rows->at[first];
    bool as_of = outcome->query && outcome->query->as_of;
    if (!model_is_marker(model, rows_diff(rows, first)) ||
        !(as_of || time_le(row->time, outcome->interval->since.at[0])))
        return false;
    struct history got = history_of(outcome->got, row);
    return outcome->interval->compacted || got.first == got.end ||
           row_compare(&outcome->got->at[got.first], row) != 0;
}

/* Whether Keel has just those of a pair's updates that came from `writer` on in `epoch`, or later.
 */
static bool has_suffix(struct model *model, const struct outcome *outcome, const struct row *pair,
                       size_t epoch, unsigned writer)
{
    struct rows suffix = {0};
    for (size_t i = 0; i < model->pushed.count; i++) {
        const struct row *row = &model->pushed.at[i];
        if (row->key == pair->key && row->val == pair->val &&
            antichain_beyond(&model->uppers[epoch + (row->writer < writer)], row->time))
            select_row(&suffix, model, i, outcome->interval, outcome->query);
    }
    rows_consolidate(&suffix, model->config.diff);
    struct history got = history_of(outcome->got, pair);
    size_t at = suffix.count != 0 && marker_is_gone(model, outcome, &suffix, 0);
    bool same = suffix.count - at == got.end - got.first;
    for (size_t i = got.first; same && i < got.end; i++, at++)
        same = row_compare(&outcome->got->at[i], &suffix.at[at]) == 0 &&
               byte_order(rows_diff(outcome->got, i), rows_diff(&suffix, at)) == 0;
    rows_free(&suffix);
    return same;
}

/* Only a merge that takes the oldest run may filter, so a pair loses its oldest runs first. This
 * tries every place where those might end, and so is done for one pair in a read. */
static void check_a_rejected_pair(struct model *model, const struct outcome *outcome)
{
    const struct rows *rows = rng_one_in(&model->rng, 2) ? outcome->got : &model->expected;
    size_t index = rng_below(&model->rng, rows->count);
    while (index < rows->count && !model_rejects(model, &rows->at[index]))
        index++;
    if (index == rows->count || key_may_be_gone(model, outcome, rows->at[index].key))
        return;
    const struct row *pair = &rows->at[index];
    unsigned writers = model->config.writers;
    for (size_t runs = 0; runs <= model_held_epoch(model) * writers; runs++) {
        if (has_suffix(model, outcome, pair, runs / writers, (unsigned)(runs % writers))) {
            model->report->histories_filtered += runs != 0;
            return;
        }
    }
    model_fail(model, "key #%zu val #%zu has lost other rows than its oldest", pair->key,
               pair->val);
}

static void keep_expected(struct rows *kept, struct model *model, const struct outcome *outcome)
{
    const struct rows *rows = &model->expected;
    bool lacks_rejected = outcome->filtered || outcome->interval->compacted;
    for (size_t i = 0; i < rows->count; i++) {
        const struct row *row = &rows->at[i];
        if ((lacks_rejected && model_rejects(model, row)) ||
            key_may_be_gone(model, outcome, row->key))
            continue;
        bool first = i == 0 || row[-1].key != row->key || row[-1].val != row->val;
        if (first && marker_is_gone(model, outcome, rows, i))
            model->report->markers_dropped++;
        else
            rows_add(kept, *row, rows_diff(rows, i));
    }
}

void model_allow_drops(struct model *model, const struct rows *got, const struct interval *interval,
                       const keel_query *query)
{
    const struct model_config *config = &model->config;
    if (!config->filters && !config->deletes && !(interval->stored && interval->forgets != 0))
        return;
    bool held = antichain_at_most(&model->uppers[model_held_epoch(model)], &interval->lower);
    struct outcome outcome = {got, interval, query,
                              .filtered = config->filters && !held && !interval->compacted};
    if (outcome.filtered)
        check_a_rejected_pair(model, &outcome);
    struct rows kept = {0};
    keep_expected(&kept, model, &outcome);
    for (size_t i = 0; outcome.filtered && i < got->count; i++) {
        if (model_rejects(model, &got->at[i]))
            rows_add(&kept, got->at[i], rows_diff(got, i));
    }
    rows_consolidate(&kept, config->diff);
    rows_free(&model->expected);
    model->expected = kept;
}
