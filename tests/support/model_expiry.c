/* The model's filter and delete markers. The filter also checks how it is called. */
#include "model_state.h"

#include <string.h>

bool model_rejects(const struct model *model, const struct row *row)
{
    return model->config.filters && row->key != DOMAIN_ABSENT && row->val != DOMAIN_ABSENT &&
           rng_mix(rng_mix(model->config.seed + row->key) + row->val) % 4 == 0;
}

static bool is_delete(void *context, keel_datum diff)
{
    (void)context;
    uint64_t value = 0;
    memcpy(&value, diff.data, sizeof value);
    return value % 3 == 1;
}

bool model_is_marker(const struct model *model, keel_datum diff)
{
    return model->config.deletes && is_delete(NULL, diff);
}

static const char *fault_in(const struct rows *rows, size_t index, const struct model *model,
                            const struct antichain *since)
{
    const struct row *row = &rows->at[index];
    if (row->key == DOMAIN_ABSENT || row->val == DOMAIN_ABSENT)
        return "with a pair that was never written";
    if ((index > 0 && row_compare(row - 1, row) >= 0) ||
        diff_vanishes(rows_diff(rows, index), model->config.diff))
        return "with updates that are not consolidated";
    if (time_compare(time_advance(row->time, since), row->time) != 0)
        return "with a time that is not advanced";
    return NULL;
}

/* It runs on any thread, so it leaves a fault for the driver to report. */
static void filter(void *context, const keel_updates *updates, keel_frontier since, bool *drop)
{
    struct model *model = context;
    const char *fault = model->spine_is_open ? NULL : "after its spine was closed";
    struct antichain frontier = antichain_from(since);
    struct rows rows = {0};
    model_collect(model, &rows, updates);
    for (size_t i = 0; i < rows.count; i++) {
        if (!fault)
            fault = drop[i] ? "with `drop` already set" : fault_in(&rows, i, model, &frontier);
        drop[i] = model_rejects(model, &rows.at[i]);
    }
    rows_free(&rows);
    if (fault)
        model->filter_fault = fault;
}

void model_set_expiry(struct model *model, keel_spine_options *options)
{
    if (model->config.filters) {
        options->filter = filter;
        options->context = model;
    }
    if (model->config.deletes) {
        model->diff_with_markers = *diff_type(DIFF_LAST);
        model->diff_with_markers.is_delete = is_delete;
        options->shape.diff = &model->diff_with_markers;
    }
}
