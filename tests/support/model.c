/* The model's driver: it opens a spine, picks operations by the seed, and unwinds on failure. */
#include "model.h"

#include "heap.h"
#include "model_state.h"
#include "unswept.h"

#include "alloc/seam.h"
#include "runtime/store/files/seam.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    KEY_KINDS = 3,
    VAL_KINDS = 4,
    ORDERED_DIFFS = DIFF_KINDS - DIFF_LAST, /* These come last, and take one coordinate only. */
    TIME_AND_DIFF_KINDS = DIFF_KINDS + (KEEL_MAX_TIME_DIMS - 1) * (DIFF_KINDS - ORDERED_DIFFS),
};

size_t model_shapes(void)
{
    return (size_t)KEY_KINDS * VAL_KINDS * TIME_AND_DIFF_KINDS;
}

struct model_config model_config_for(size_t shape, uint64_t seed)
{
    struct model_config config = {.seed = seed, .shrink = true, .time_dims = 1};
    config.key = (keel_kind)(shape % KEY_KINDS);
    config.val = (keel_kind)(shape / KEY_KINDS % VAL_KINDS);
    size_t diff = shape / KEY_KINDS / VAL_KINDS % TIME_AND_DIFF_KINDS;
    for (size_t kinds = DIFF_KINDS; diff >= kinds; kinds = DIFF_KINDS - ORDERED_DIFFS) {
        diff -= kinds;
        config.time_dims++;
    }
    config.diff = (enum diff_kind)diff;

    struct rng rng = {~seed};
    config.pattern = (enum key_pattern)rng_below(&rng, KEY_PATTERNS);
    config.writers = rng_one_in(&rng, 2) ? 1 : (unsigned)rng_between(&rng, 2, MODEL_MAX_WRITERS);
    config.strong_check = diff_allows_strong_check(config.diff) && !rng_one_in(&rng, 3);
    config.compact_encoding = rng_one_in(&rng, 3);
    config.scalar_kernels = rng_one_in(&rng, 4);
    config.forgets = rng_one_in(&rng, 3);
    config.filters = rng_one_in(&rng, 6);
    config.deletes = config.diff == DIFF_LAST && !rng_one_in(&rng, 3);
    config.compression = (unsigned)rng_below(&rng, KEEL_COMPRESSION_ZSTD + 1);
    config.chunk_cache = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(&rng, 4) << 17);
    return config;
}

void model_fail(struct model *model, const char *format, ...)
{
    char cause[600];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const struct model_config *c = &model->config;
    (void)snprintf(model->report->message, sizeof model->report->message,
                   "seed %" PRIu64 " (key %d, val %d, %u dims, %s diffs, pattern %d, %u workers, "
                   "%u writers, codec %u%s%s%s%s%s%s%s%s), step %" PRIu64 ", in %s: %s",
                   c->seed, c->key, c->val, c->time_dims, diff_name(c->diff), c->pattern,
                   c->workers, c->writers, c->compression, c->shrink ? ", shrunk" : "",
                   c->strong_check ? ", strong" : "", c->compact_encoding ? ", compact" : "",
                   c->scalar_kernels ? ", scalar" : "", c->store ? ", store" : "",
                   c->forgets ? ", forgets" : "", c->filters ? ", filters" : "",
                   c->deletes ? ", deletes" : "", model->report->operations, model->doing, cause);
    longjmp(model->unwind, 1);
}

void model_expect(struct model *model, bool holds, const char *what)
{
    if (!holds)
        model_fail(model, "expected %s", what);
}

void model_expect_ok(struct model *model, keel_status status, const char *call)
{
    if (status != KEEL_OK) {
        const char *message = keel_error_message();
        model_fail(model, "%s: %s: %s", call, keel_status_name(status), message);
    }
}

keel_spine_stats model_stats(struct model *model)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    EXPECT_OK(keel_spine_get_stats(&stats, model->spine));
    return stats;
}

size_t model_held_epoch(const struct model *model)
{
    const struct model_hold *holds = model->holds;
    return holds[1].handle && holds[1].physical < holds[0].physical ? holds[1].physical
                                                                    : holds[0].physical;
}

static void advance_hold(struct model *model, struct model_hold *hold)
{
    EXPECT_OK(keel_hold_advance(hold->handle, antichain_lend(&hold->logical),
                                antichain_lend(&model->uppers[hold->physical])));
}

static void note_logical(void *context, const keel_hold_info *hold)
{
    *(struct antichain *)context = antichain_from(hold->logical);
}

static void open_handles(struct model *model)
{
    for (unsigned i = 0; i < model->config.writers; i++)
        EXPECT_OK(keel_batcher_open(&model->batchers[i], model->spine));
    keel_join_close(model->join);
    model->join = NULL;
    EXPECT(keel_join_open(&model->join, model->spine) ==
           (diff_is_ordered(model->config.diff) ? KEEL_E_ARGUMENT : KEEL_OK));

    struct model_hold *hold = &model->holds[0];
    EXPECT_OK(keel_hold_open(&hold->handle, model->spine, "first"));
    EXPECT_OK(keel_spine_map_holds(model->spine, note_logical, &hold->logical));
    hold->physical = model->epoch;
    advance_hold(model, hold);
}

static void close_handles(struct model *model)
{
    for (int i = 0; i < MODEL_MAX_WRITERS; i++) {
        keel_batcher_close(model->batchers[i]);
        model->batchers[i] = NULL;
    }
    for (int i = 0; i < MODEL_HOLDS; i++) {
        keel_hold_close(model->holds[i].handle);
        model->holds[i].handle = NULL;
    }
}

static void open_spine(struct model *model)
{
    const struct model_config *config = &model->config;
    keel_runtime_options runtime = {
        KEEL_RUNTIME_DEFAULTS,
        .workers = config->workers,
        .store = config->store,
        .scalar_kernels = config->scalar_kernels,
        .allowance = config->allowance,
        .output_ceiling = config->output_ceiling,
        .chunk_cache = config->chunk_cache,
    };
    keel_spine_options spine = {
        KEEL_SPINE_DEFAULTS,
        .name = model->name,
        .shape = {config->key, config->val, model->keys.fixed_size, model->vals.fixed_size,
                  .time_dims = config->time_dims},
        .backlog_limit = rng_one_in(&model->rng, 4) ? 4 : 0,
        .strong_check = config->strong_check,
        .compact_encoding = config->compact_encoding,
        .compression = config->compression,
    };
    diff_set_shape(&spine.shape, config->diff);
    model_set_expiry(model, &spine);
    model->spine_is_open = true;
    EXPECT_OK(keel_runtime_open(&model->runtime, &runtime));
    EXPECT_OK(keel_spine_open(&model->spine, model->runtime, &spine));
    model->options = spine;
    open_handles(model);
}

static void add_stats(struct model *model)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    if (model->spine && keel_spine_get_stats(&stats, model->spine) == KEEL_OK) {
        model->report->merges += stats.merges;
        model->report->chunks_moved += stats.chunks_moved;
        model->report->outputs_spilled += stats.outputs_spilled;
        model->report->dropped_updates += stats.dropped_updates;
    }
}

/* Leaves the snapshots and the join, which outlive their spine and runtime. */
static void close_spine(struct model *model)
{
    add_stats(model);
    bool runtime_first = rng_one_in(&model->rng, 2);
    if (runtime_first)
        keel_runtime_close(model->runtime);
    keel_spine_close(model->spine);
    model->spine_is_open = false;
    if (!runtime_first)
        keel_runtime_close(model->runtime);
    model->runtime = NULL;
    model->spine = NULL;
    close_handles(model);
}

static void release_snapshot(struct model_snapshot *snapshot)
{
    keel_snapshot_release(snapshot->handle);
    snapshot->handle = NULL;
}

static void release_snapshots(struct model *model)
{
    release_snapshot(&model->current);
    for (int i = 0; i < MODEL_OLD_SNAPSHOTS; i++)
        release_snapshot(&model->old[i]);
}

static void step_write(struct model *model)
{
    for (uint64_t pushes = rng_below(&model->rng, 4); pushes > 0; pushes--)
        model_push(model);
    model_insert(model);
}

static void step_move_hold(struct model *model)
{
    advance_hold(model, model_draw_hold_move(model));
}

static void step_toggle_hold(struct model *model)
{
    struct model_hold *hold = &model->holds[1];
    if (hold->handle) {
        keel_hold_close(hold->handle);
        hold->handle = NULL;
        return;
    }
    hold->logical = model->holds[0].logical;
    hold->physical = model->holds[0].physical;
    EXPECT_OK(keel_hold_open_at(&hold->handle, model->spine, "second",
                                antichain_lend(&hold->logical),
                                antichain_lend(&model->uppers[hold->physical])));
}

static void step_work(struct model *model)
{
    struct rng *rng = &model->rng;
    uint64_t fuel = rng_between(rng, 1, model->config.batch_rows);
    keel_effort effort = rng_one_in(rng, 2) ? KEEL_WORK_OWED : KEEL_WORK_IDLE;
    keel_work done;
    if (rng_one_in(rng, 4))
        EXPECT_OK(keel_runtime_work(&done, model->runtime, fuel, effort));
    else
        EXPECT_OK(keel_spine_work(&done, model->spine, fuel, effort));
    model_check_mergers(model);
}

static void step_settle(struct model *model)
{
    EXPECT_OK(keel_spine_settle(model->spine, KEEL_FOREVER));
    EXPECT(model->config.workers > 0 || model_stats(model).mergers == 0);
}

static void step_compact(struct model *model)
{
    EXPECT_OK(keel_spine_compact(model->spine));
    EXPECT(model_stats(model).backlog <= 1);
    if (model_stats(model).backlog == 0)
        return;
    model_take_snapshot(model);
    keel_batch *batch = keel_snapshot_batch(model->current.handle, 0);
    keel_batch_info info = {KEEL_BATCH_INFO_INIT};
    EXPECT_OK(keel_batch_get_info(&info, batch));
    model->compacted_batch = info.id;
    model->compacted_forgets = model->forget_count;
    model_check_batch(model, batch, model->forget_count);
}

static void step_read(struct model *model)
{
    struct rng *rng = &model->rng;
    model_take_snapshot(model);
    struct model_snapshot *old = &model->old[rng_below(rng, MODEL_OLD_SNAPSHOTS)];
    const struct model_snapshot *read = old->handle && rng_one_in(rng, 3) ? old : &model->current;
    size_t batches = keel_snapshot_batch_count(read->handle);
    uint64_t choice = rng_below(rng, 6);
    if (choice == 0 || batches == 0)
        model_check_contents(model, read);
    else if (choice == 1)
        model_check_batch(model, keel_snapshot_batch(read->handle, rng_below(rng, batches)),
                          read->forgets);
    else
        model_check_query(model, read);

    if (rng_one_in(rng, 4)) {
        release_snapshot(old);
        *old = model->current;
        keel_snapshot_retain(old->handle);
    }
    if (rng_one_in(rng, 2))
        release_snapshot(&model->current);
}

static uint64_t updates_in(struct model *model, keel_snapshot *snapshot)
{
    uint64_t updates = 0;
    for (size_t i = 0; i < keel_snapshot_batch_count(snapshot); i++) {
        keel_batch_info info = {KEEL_BATCH_INFO_INIT};
        EXPECT_OK(keel_batch_get_info(&info, keel_snapshot_batch(snapshot, i)));
        updates += info.updates;
    }
    return updates;
}

static void step_publish(struct model *model)
{
    model_take_snapshot(model);
    uint64_t previous = model->publication;
    model->published_epoch = model->epoch;
    model->published_forgets = model->forget_count;
    model->published_updates = updates_in(model, model->current.handle);
    keel_datum blob = keel_bytes(&model->published_epoch, sizeof model->published_epoch);
    EXPECT_OK(
        keel_runtime_publish(&model->publication, model->runtime, &model->current.handle, 1, blob));
    EXPECT(model->publication > previous);
    model->report->publications++;
}

static void keep_sealed_rows(struct model *model)
{
    struct rows all = model->pushed;
    model->pushed = (struct rows){0};
    for (size_t i = 0; i < all.count; i++) {
        if (!antichain_beyond(&model->uppers[model->epoch], all.at[i].time))
            rows_add(&model->pushed, all.at[i], rows_diff(&all, i));
    }
    rows_free(&all);
}

/* What was not published is lost, and so is what the batchers kept. */
static void step_reopen(struct model *model)
{
    release_snapshots(model);
    keel_join_stop(model->join);
    close_spine(model);
    model->epoch = model->published_epoch;
    model->forget_count = model->published_forgets;
    model->restored_updates = model->published_updates;
    keep_sealed_rows(model);

    open_spine(model);
    uint64_t id = 0;
    keel_datum blob;
    EXPECT_OK(keel_runtime_recovered(&id, &blob, model->runtime));
    EXPECT(id == model->publication);
    EXPECT(byte_order(blob, keel_bytes(&model->epoch, id ? sizeof model->epoch : 0)) == 0);
    model_take_snapshot(model);
    model_check_contents(model, &model->current);
    model->report->ranges_recovered += unswept_ranges(model->current.handle);
    model->report->reopenings++;
}

/* The next work will sweep, so what must come before that is often done at once. */
static void step_forget(struct model *model)
{
    struct rng *rng = &model->rng;
    uint64_t choice = rng_below(rng, 16);
    if (choice == 0)
        model_drop_many_ranges(model);
    else if (choice < 6)
        model_raise_bound(model);
    else
        model_drop_range(model);
    if (model->config.store && rng_one_in(rng, 4)) {
        step_publish(model);
        if (rng_one_in(rng, 2))
            step_reopen(model);
    }
    if (rng_one_in(rng, 2))
        step_read(model);
}

/* Moves some keys to another spine, lets the two merge apart, and makes one of them again. What the
 * batchers kept is lost. */
static void step_rescale(struct model *model)
{
    struct rng *rng = &model->rng;
    model_take_snapshot(model);
    model_check_contents(model, &model->current);
    model->doing = "splitting";
    size_t first = rng_below(rng, model->keys.count);
    size_t end =
        rng_one_in(rng, 2) ? model->keys.count : rng_between(rng, first, model->keys.count);
    keel_spine_options options = model->options;
    options.name = NULL;
    EXPECT_OK(keel_spine_split(&model->other, model->spine, &model->keys.at[first],
                               end < model->keys.count ? &model->keys.at[end] : NULL, &options));
    first = rows_seek(&model->scanned, first, 0);
    end = rows_seek(&model->scanned, end, 0);
    model->report->rescalings += first < end && end - first < model->scanned.count;
    if (model->config.workers == 0) { /* Or a merge may have advanced times since the scan. */
        EXPECT_OK(keel_snapshot_take(&model->other_snapshot, model->other));
        EXPECT_OK(keel_cursor_open(&model->cursor, model->other_snapshot, NULL));
        model_expect_cursor(model, first, end);
    }
    if (rng_one_in(rng, 2))
        EXPECT_OK(keel_spine_settle(model->spine, KEEL_FOREVER));

    model->doing = "concatenating";
    char old_name[sizeof model->name];
    memcpy(old_name, model->name, sizeof old_name);
    (void)snprintf(model->name, sizeof model->name, "model-%u", ++model->names);
    add_stats(model);
    keel_spine *sides[] = {model->spine, model->other};
    size_t left = rng_below(rng, 2);
    EXPECT_OK(keel_spine_concat(&model->spine, sides[left], sides[1 - left], &model->options));
    model->other = NULL;
    model_free_other(model);
    release_snapshots(model);
    close_handles(model);
    keep_sealed_rows(model);
    model->restored_updates = model->pushed.count;
    open_handles(model);
    model_take_snapshot(model);
    model_check_contents(model, &model->current);
    if (!model->config.store)
        return;
    bool was_published = model->publication != 0;
    step_publish(model);
    model->published_updates = model->pushed.count;
    if (was_published)
        EXPECT_OK(keel_runtime_unpublish(&model->publication, model->runtime, old_name));
}

static void check_drops(struct model *model)
{
    const struct model_config *config = &model->config;
    if (model->filter_fault)
        model_fail(model, "the filter was called %s", model->filter_fault);
    keel_spine_stats stats = model_stats(model);
    EXPECT(stats.checks_failed == 0);
    EXPECT(stats.dropped_updates == 0 || model->forget_count != 0 || config->filters ||
           config->deletes);
    /* A worker counts its drops just before it swaps its result in. */
    EXPECT(stats.dropped_updates + (config->workers == 0 ? stats.updates : 0) <=
           stats.inserted_updates + model->restored_updates);
}

static void step(struct model *model)
{
    unsigned store = model->config.store != NULL;
    const struct {
        const char *name;
        void (*run)(struct model *model);
        unsigned weight;
    } steps[] = {
        {"an insert", step_write, 36},
        {"moving a hold", step_move_hold, 16},
        {"opening or closing a hold", step_toggle_hold, 3},
        {"work", step_work, 16},
        {"settling", step_settle, 2},
        {"compacting", step_compact, 2},
        {"a read", step_read, 20},
        {"publishing", step_publish, 6 * store},
        {"reopening", step_reopen, 2 * store},
        {"rescaling", step_rescale, !model->config.filters},
        {"forgetting", step_forget, model->config.forgets ? 10 : 0},
    };
    unsigned total = 0;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        total += steps[i].weight;
    size_t chosen = 0;
    for (uint64_t draw = rng_below(&model->rng, total); draw >= steps[chosen].weight; chosen++)
        draw -= steps[chosen].weight;
    model->doing = steps[chosen].name;
    steps[chosen].run(model);
    check_drops(model);
    model->report->operations++;
}

/* In a spine that is one compacted batch nothing cancels, so whatever goes must be counted. */
static void count_a_drop(struct model *model)
{
    size_t from = rng_below(&model->rng, model->keys.count);
    keel_spine_stats before = model_stats(model);
    model_drop_keys(model, from, rng_between(&model->rng, from + 1, model->keys.count));
    step_compact(model);
    keel_spine_stats after = model_stats(model);
    model->doing = "counting dropped updates";
    EXPECT(after.dropped_updates - before.dropped_updates == before.updates - after.updates);
}

/* Lets everything merge, and reads the result after the spine and runtime are gone. */
static void finish(struct model *model)
{
    model->doing = "the last compaction";
    if (model->holds[1].handle)
        step_toggle_hold(model);
    model->holds[0].physical = model->epoch;
    advance_hold(model, &model->holds[0]);
    step_compact(model);
    if (model->config.forgets && model->config.workers == 0)
        count_a_drop(model);
    check_drops(model);

    keel_spine_stats stats = model_stats(model);
    EXPECT(stats.batches <= 1);
    EXPECT(stats.checks_passed + stats.checks_skipped >= stats.merges);
    EXPECT(stats.checks_skipped == 0 || !diff_has_sums(model->config.diff));
    model_take_snapshot(model);
    close_spine(model);
    model_check_contents(model, &model->current);
    EXPECT(!model->filter_fault);
}

static void draw_world(struct model *model)
{
    struct rng *rng = &model->rng;
    const struct model_config *config = &model->config;
    if (config->shrink) {
        /* Only the larger chunks have an index, and so a filter or a hash table. */
        seam.chunk_rows =
            (uint32_t)(rng_one_in(rng, 3) ? rng_between(rng, 40, 160) : rng_between(rng, 2, 24));
        seam.window_rows = (uint32_t)rng_between(rng, 4, 96);
        seam.slice_rows = (uint32_t)rng_between(rng, 8, 96);
        seam.stage_bytes = rng_one_in(rng, 3) ? 0 : rng_between(rng, 512, 8192);
        seam.saved_bytes = rng_one_in(rng, 2) ? 0 : rng_between(rng, 1, 4096);
        seam.small_file_bytes = rng_one_in(rng, 4) ? 0 : (size_t)1 << rng_below(rng, 11);
        io_seam.packed_bytes = (size_t[]){0, 1, 1, 2048}[rng_below(rng, 4)];
        seam.waiting_bytes = seam.window_rows % 2 ? 0 : 64 * seam.slice_rows;
    }
    size_t rows = (size_t)config->steps * config->batch_rows / 4;
    domain_make(&model->keys, config->key, config->pattern, 8 + (rows >> rng_below(rng, 5)), rng);
    enum key_pattern vals =
        rng_one_in(rng, 3) ? KEYS_FEW : (enum key_pattern)rng_below(rng, KEY_PATTERNS);
    domain_make(&model->vals, config->val, vals, 8 + (rows >> rng_below(rng, 8)), rng);
    model->time_stride = rng_one_in(rng, 2) ? 1 : (uint64_t)1 << rng_below(rng, 40);
    model->uppers = heap_zeroed(config->steps + 2, sizeof *model->uppers);
    model->uppers[0].count = 1;
    model->first_epochs = heap_zeroed(model->keys.count, sizeof *model->first_epochs);
}

static bool drive(struct model *model)
{
    if (setjmp(model->unwind))
        return false;
    model->doing = "opening";
    open_spine(model);
    while (model->report->operations < model->config.steps)
        step(model);
    finish(model);
    return true;
}

static void free_model(struct model *model)
{
    keel_cursor_close(model->cursor);
    keel_join_close(model->join);
    model_free_probes(model);
    model_free_other(model);
    free(model->image.bytes);
    keel_batch_release(model->batch);
    for (int i = 0; i < MODEL_MAX_WRITERS; i++)
        keel_batch_release(model->parts[i]);
    close_spine(model);
    release_snapshots(model);
    for (size_t i = 0; i < sizeof model->columns / sizeof *model->columns; i++) {
        free(model->columns[i].datums);
        free(model->columns[i].packed);
    }
    rows_free(&model->pushed);
    rows_free(&model->expected);
    rows_free(&model->scanned);
    rows_free(&model->scratch);
    domain_free(&model->keys);
    domain_free(&model->vals);
    free(model->uppers);
    free(model->forgets);
    free(model->first_epochs);
    free(model);
}

bool model_run(struct model_report *report, const struct model_config *config)
{
    *report = (struct model_report){0};
    struct model *model = heap_zeroed(1, sizeof *model);
    model->report = report;
    (void)snprintf(model->name, sizeof model->name, "model");
    model->rng.state = config->seed;
    model->config = *config;
    model->config.time_dims = config->time_dims ? config->time_dims : 1;
    model->config.steps = config->steps ? config->steps : 60;
    model->config.batch_rows = config->batch_rows ? config->batch_rows : 40;
    model->config.writers = config->writers ? config->writers : 1;
    model->config.deletes &= config->diff == DIFF_LAST;

    draw_world(model);
    bool agreed = drive(model);
    free_model(model);
    if (config->shrink) {
        seam.chunk_rows = seam.window_rows = seam.slice_rows = 0;
        seam.waiting_bytes = 0;
        seam.stage_bytes = seam.saved_bytes = seam.small_file_bytes = io_seam.packed_bytes = 0;
    }
    return agreed;
}
