/* Rows that leave a spine and come into another, on the wire or through Arrow; and ranges of keys.
 */
#include "model_state.h"

void model_free_other(struct model *model)
{
    if (model->stream.release)
        model->stream.release(&model->stream);
    keel_batch_release(model->copy);
    keel_snapshot_release(model->other_snapshot);
    keel_batcher_close(model->other_batcher);
    keel_spine_close(model->other);
    model->copy = NULL;
    model->other_snapshot = NULL;
    model->other_batcher = NULL;
    model->other = NULL;
}

void model_expect_cursor(struct model *model, size_t first, size_t end)
{
    rows_clear(&model->scratch);
    for (keel_updates updates = {.count = 1}; updates.count != 0;) {
        EXPECT_OK(keel_cursor_read(&updates, model->cursor));
        model_collect(model, &model->scratch, &updates);
    }
    keel_cursor_close(model->cursor);
    model->cursor = NULL;
    model_compare(model, &model->scratch, &model->scanned, first, end);
}

static void open_other(struct model *model)
{
    keel_spine_options options = model->options;
    options.name = NULL;
    options.filter = NULL;
    options.compact_encoding = rng_one_in(&model->rng, 3);
    EXPECT_OK(keel_spine_open(&model->other, model->runtime, &options));
}

void model_check_wire(struct model *model, keel_snapshot *snapshot, keel_batch *batch)
{
    model->doing = "a batch on the wire";
    struct rng *rng = &model->rng;
    size_t first = rng_one_in(rng, 2) ? 0 : model_random_key(model);
    size_t end =
        rng_one_in(rng, 2) ? model->keys.count : rng_between(rng, first, model->keys.count);
    const keel_datum *from = first == 0 ? NULL : &model->keys.at[first];
    const keel_datum *before = end == model->keys.count ? NULL : &model->keys.at[end];
    size_t skipped = model->image.size = rng_below(rng, 2); /* So that it may be unaligned. */
    keel_batch_info sent = {KEEL_BATCH_INFO_INIT,
                            .description = keel_snapshot_description(snapshot)};
    if (snapshot) {
        EXPECT_OK(keel_snapshot_encode(snapshot, from, before, wire_append, &model->image));
    } else {
        EXPECT_OK(keel_batch_encode(batch, from, before, wire_append, &model->image));
        EXPECT_OK(keel_batch_get_info(&sent, batch));
    }

    open_other(model);
    keel_hold *hold = NULL;
    EXPECT_OK(keel_hold_open_at(&hold, model->other, "", sent.description.since, keel_at(0)));
    keel_hold_close(hold);
    unsigned char *bytes = model->image.bytes + skipped;
    keel_datum image = keel_bytes(bytes, model->image.size - skipped);
    size_t damaged = rng_below(rng, image.size);
    unsigned char flip = (unsigned char)(1U << rng_below(rng, 8));
    bytes[damaged] ^= flip;
    keel_status status = keel_batch_decode(&model->copy, model->other, image);
    EXPECT(status == KEEL_E_CORRUPT || (status == KEEL_E_FORMAT && damaged / 8 == 1));
    bytes[damaged] ^= flip;
    EXPECT_OK(keel_batch_decode(&model->copy, model->other, image));

    keel_batch_info got = {KEEL_BATCH_INFO_INIT};
    EXPECT_OK(keel_batch_get_info(&got, model->copy));
    const keel_frontier edges[][2] = {{sent.description.lower, got.description.lower},
                                      {sent.description.upper, got.description.upper},
                                      {sent.description.since, got.description.since}};
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++) {
        struct antichain ours = antichain_from(edges[i][0]);
        struct antichain theirs = antichain_from(edges[i][1]);
        EXPECT(antichain_equal(&ours, &theirs));
    }
    EXPECT_OK(keel_cursor_open_batch(&model->cursor, model->copy, NULL));
    model_expect_cursor(model, rows_seek(&model->scanned, first, 0),
                        rows_seek(&model->scanned, end, 0));
    model->report->rows_sent += got.updates;
    model_free_other(model);
}

void model_check_arrow(struct model *model, keel_snapshot *snapshot, keel_batch *batch,
                       const keel_query *query)
{
    model->doing = "an Arrow stream";
    EXPECT_OK(snapshot ? keel_snapshot_export_arrow(&model->stream, snapshot, query, NULL)
                       : keel_batch_export_arrow(&model->stream, batch, query, NULL));
    open_other(model);
    EXPECT_OK(keel_batcher_open(&model->other_batcher, model->other));
    EXPECT_OK(
        keel_batcher_push_arrow_stream(model->other_batcher, &model->stream, NULL, keel_tick(0)));
    EXPECT_OK(keel_batcher_seal(&model->copy, model->other_batcher, keel_closed()));
    EXPECT_OK(keel_cursor_open_batch(&model->cursor, model->copy, NULL));
    model_expect_cursor(model, 0, model->scanned.count);
    model->report->rows_through_arrow += model->scanned.count;
    model_free_other(model);
}

struct division {
    struct model *model;
    size_t parts;
    size_t next_key;
    uint64_t updates;
    bool sound;
};

static void on_range(void *context, const keel_range_info *range)
{
    struct division *division = context;
    const struct model *model = division->model;
    size_t from = range->from ? domain_find(&model->keys, *range->from) : 0;
    size_t before = range->before ? domain_find(&model->keys, *range->before) : model->keys.count;
    division->sound &= from == division->next_key && from < before && before <= model->keys.count &&
                       range->updates >= rows_seek(&model->scanned, before, 0) -
                                             rows_seek(&model->scanned, from, 0);
    division->next_key = before;
    division->updates += range->updates;
    division->parts++;
}

void model_check_ranges(struct model *model, keel_snapshot *snapshot)
{
    model->doing = "dividing the keys";
    size_t parts = rng_between(&model->rng, 1, 9);
    struct division division = {model, .sound = true};
    keel_range_info whole = {KEEL_RANGE_INFO_INIT};
    EXPECT_OK(keel_snapshot_map_ranges(snapshot, NULL, NULL, parts, on_range, &division));
    EXPECT_OK(keel_snapshot_measure(&whole, snapshot, NULL, NULL));
    EXPECT(division.sound && division.next_key == model->keys.count);
    EXPECT(division.parts <= parts && division.updates == whole.updates);
    model->report->ranges_measured += division.parts - 1;
}
