#include "spine/stream/expiry.h"

void dropped_add(const struct shape *shape, struct dropped *total, const struct dropped *part)
{
    sum_add(shape, &total->sum, &part->sum);
    total->rows += part->rows;
}

/* A marker at a time beyond `since` stays, for readers of changes. */
static void mark_deletes(bool *drop, const struct rows *rows, struct frontier since)
{
    const struct shape *shape = rows->shape;
    const keel_diff_type *type = shape->stated.diff;
    keel_time floor = frontier_floor(since);
    for (size_t row = 0; row < rows->count; row++) {
        keel_time time = rows_time(rows, row);
        if (!time_at_most(&time, &floor) ||
            !type->is_delete(type->context, rows_cell(rows, shape->first_diff, row)))
            continue;
        struct pair pair = rows_pair(rows, row);
        struct pair previous = rows_pair(rows, row - (row != 0));
        drop[row] |= row == 0 || pair_compare(shape, &previous, &pair) != 0;
    }
}

static keel_status ask_filter(bool *drop, const struct expiry *expiry, struct rows *rows,
                              struct scratch *scratch)
{
    uint64_t *spare =
        scratch_take(scratch, rows->count * rows_lend_words(rows->shape) * sizeof *spare);
    if (!spare)
        return KEEL_E_MEMORY;
    keel_updates updates = rows_lend(rows, spare);
    expiry->filter.call(expiry->filter.context, &updates, frontier_export(expiry->since), drop);
    return KEEL_OK;
}

static keel_status copy_rows(struct rows *out, struct scratch *scratch, const struct rows *rows,
                             const uint32_t *list, size_t count)
{
    TRY(rows_reserve(out, scratch, count));
    for (unsigned field = 0; field < out->fields; field++)
        rows_append_gathered(out, field, rows, list, count, NULL);
    out->count += count;
    out->keys_repeat = true;
    return KEEL_OK;
}

static keel_status count_dropped(struct dropped *dropped, const struct rows *rows,
                                 const uint32_t *list, size_t count, struct scratch *scratch)
{
    struct encoder encoder;
    encoder_init(&encoder, rows->shape, scratch, 0, false);
    TRY(copy_rows(&encoder.rows, scratch, rows, list, count));
    keel_status status = encoder_drain(&encoder, true);
    for (size_t i = 0; i < encoder.chunks.count; i++) {
        struct chunk *chunk = encoder.chunks.items[i];
        dropped_add(rows->shape, dropped,
                    &(struct dropped){chunk->summary.sum, chunk->summary.rows});
        chunk_release(chunk);
    }
    return status;
}

/* Lists the rows whose `drop` is as wanted. */
static size_t list_rows(uint32_t *list, const bool *drop, size_t count, bool wanted)
{
    size_t listed = 0;
    for (uint32_t row = 0; row < count; row++) {
        list[listed] = row;
        listed += drop[row] == wanted;
    }
    return listed;
}

static keel_status apply(struct expiry *expiry, struct rows *rows, size_t first,
                         struct scratch *scratch)
{
    size_t count = rows->count - first;
    bool *drop = scratch_take(scratch, count);
    uint32_t *list = scratch_take(scratch, count * sizeof *list);
    if (!drop || !list)
        return KEEL_E_MEMORY;
    memset(drop, 0, count);
    for (uint32_t row = 0; row < count; row++)
        list[row] = (uint32_t)first + row;
    /* A copy, since lending rows fills in their constant fields. */
    struct rows judged;
    rows_init(&judged, rows->shape, 0);
    TRY(copy_rows(&judged, scratch, rows, list, count));
    if (expiry->filter.call)
        TRY(ask_filter(drop, expiry, &judged, scratch));
    if (shape_has_delete_markers(rows->shape))
        mark_deletes(drop, &judged, expiry->since);
    size_t dropped = list_rows(list, drop, count, true);
    if (dropped == 0)
        return KEEL_OK;
    TRY(count_dropped(&expiry->dropped, &judged, list, dropped, scratch));
    size_t kept = list_rows(list, drop, count, false);
    for (unsigned field = 0; field < rows->fields; field++)
        rows_keep(rows, field, first, list, kept);
    rows->count = first + kept;
    return KEEL_OK;
}

keel_status expiry_apply(struct expiry *expiry, struct rows *rows, size_t first, struct payer payer)
{
    struct scratch scratch;
    scratch_init(&scratch, payer, NULL, 0);
    keel_status status = first < rows->count ? apply(expiry, rows, first, &scratch) : KEEL_OK;
    scratch_clear(&scratch);
    return status;
}
