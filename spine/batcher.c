/* A batcher keeps its latest updates unsorted, and the rest as a few sorted runs.
 *
 * Every step builds its result beside the old state and then replaces it, so a failure loses
 * nothing. Runs stay in push order, which is how order-sensitive diffs at one time compose. */
#include "spine/batcher.h"

#include "spine/data/import.h"
#include "spine/stream/rewrite.h"

#define PENDING_ROWS (2 * WINDOW_ROWS)

enum {
    PENDING_BYTES = 4 * 1024 * 1024,
    MAX_RUNS = 64,
    MERGE_RATIO = 8, /* A run is merged again once those after it hold this many times its rows. */
    BUFFER_WORDS = 1024,
    INLINE_WORDS = 64,
};

struct runs {
    size_t count;
    struct run *items[MAX_RUNS];
};

struct frontier_store {
    struct block block;
    keel_time times[];
};

struct keel_batcher {
    struct block block;
    keel_spine *spine; /* Lives as long as the account of `block`. */
    struct frontier lower;
    keel_time one;               /* Holds `lower`, */
    struct frontier_store *wide; /* unless it needs this. */
    struct scratch scratch;
    struct rows pending;
    struct runs runs;
    uint64_t buffer[INLINE_WORDS]; /* So that a small round allocates nothing to wait in. */
};

static struct payer payer_of(const keel_batcher *batcher)
{
    return (struct payer){batcher->block.account, BLOCK_BATCHER};
}

static bool is_probed(const keel_batcher *batcher)
{
    return read_ratio_is_probed(RELAXED_LOAD(&batcher->spine->traffic.read_ratio));
}

static void count_wraps(const keel_batcher *batcher, uint64_t wraps)
{
    if (wraps != 0)
        RELAXED_ADD(&batcher->spine->merged.diff_wraps, wraps);
}

static void runs_truncate(struct runs *runs, size_t count)
{
    while (runs->count > count)
        run_release(runs->items[--runs->count]);
}

static void runs_push(struct runs *runs, struct run *run)
{
    if (run)
        runs->items[runs->count++] = run;
}

static void drop_pending(keel_batcher *batcher)
{
    scratch_clear(&batcher->scratch);
    scratch_init(&batcher->scratch, payer_of(batcher), batcher->buffer, sizeof batcher->buffer);
    rows_init(&batcher->pending, batcher->pending.shape, 0);
}

/* Allocates what set_lower() will need, so that it cannot fail. */
static keel_status prepare_lower(struct frontier_store **wide, const keel_batcher *batcher,
                                 struct frontier lower)
{
    *wide = NULL;
    if (lower.count <= 1)
        return KEEL_OK;
    *wide = block_new(payer_of(batcher), sizeof **wide + frontier_bytes(lower));
    return *wide ? KEEL_OK : KEEL_E_MEMORY;
}

static void set_lower(keel_batcher *batcher, struct frontier lower, struct frontier_store *wide)
{
    if (batcher->wide)
        block_free(&batcher->wide->block);
    keel_time *storage = wide ? wide->times : &batcher->one;
    batcher->wide = wide;
    batcher->lower = frontier_copy(&storage, lower);
}

static keel_status sort_pending(struct run **run, keel_batcher *batcher)
{
    const struct rows *pending = &batcher->pending;
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, payer_of(batcher), buffer, sizeof buffer);
    struct consolidator consolidator;
    consolidator_init(&consolidator, &scratch);
    struct encoder encoder;
    encoder_init(&encoder, pending->shape, &scratch, pending->count, is_probed(batcher));
    keel_status status = consolidate(&encoder.rows, &consolidator, pending, true);
    if (status == KEEL_OK)
        status = encoder_drain(&encoder, true);
    status = chunks_finish(run, &encoder.chunks, pending->shape, status);
    count_wraps(batcher, consolidator.wraps);
    scratch_clear(&consolidator.composed);
    scratch_clear(&scratch);
    return status;
}

/* Which of some runs' rows to take, by their side of a frontier. */
enum side {
    SIDE_BOTH,
    SIDE_BEFORE,
    SIDE_BEYOND
};

static keel_status merge_runs(struct run **run, keel_batcher *batcher, struct run *const *runs,
                              size_t count, enum side side, struct frontier frontier)
{
    if (count == 1 && side == SIDE_BOTH) {
        *run = run_retain(runs[0]);
        return KEEL_OK;
    }
    struct source sources[MAX_RUNS];
    for (size_t i = 0; i < count; i++) {
        sources[i] = source_of(runs[i], 0);
        sources[i].clip_to = side == SIDE_BEFORE;
        sources[i].clip_from = side == SIDE_BEYOND;
    }
    struct rewrite rewrite = {.shape = batcher->pending.shape,
                              .selection = {.from = frontier, .to = frontier},
                              .sources = sources,
                              .source_count = count,
                              .reuse = side == SIDE_BOTH,
                              .probed = is_probed(batcher)};
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, payer_of(batcher), buffer, sizeof buffer);
    keel_status status = rewrite_run(run, &rewrite, &scratch);
    scratch_clear(&scratch);
    count_wraps(batcher, rewrite.wraps);
    return status;
}

static keel_status make_room(keel_batcher *batcher)
{
    struct runs *runs = &batcher->runs;
    if (runs->count < MAX_RUNS)
        return KEEL_OK;
    size_t first = MAX_RUNS - MERGE_RATIO;
    uint64_t later_rows = 0;
    for (size_t i = MAX_RUNS; i-- > 0; later_rows += runs->items[i]->totals.rows)
        if (i < first && runs->items[i]->totals.rows * MERGE_RATIO <= later_rows)
            first = i;
    struct run *merged = NULL;
    TRY(merge_runs(&merged, batcher, runs->items + first, MAX_RUNS - first, SIDE_BOTH,
                   frontier_start));
    runs_truncate(runs, first);
    runs_push(runs, merged);
    return KEEL_OK;
}

/* Turns the pending rows into a run. The batcher's contents stay the same. */
static keel_status flush(keel_batcher *batcher)
{
    if (batcher->pending.count == 0)
        return KEEL_OK;
    struct run *run = NULL;
    TRY(make_room(batcher));
    TRY(sort_pending(&run, batcher));
    runs_push(&batcher->runs, run);
    drop_pending(batcher);
    return KEEL_OK;
}

static keel_status append(keel_batcher *batcher, const keel_updates *updates, size_t first,
                          size_t count)
{
    if (batcher->pending.count + count > PENDING_ROWS ||
        batcher->scratch.allocated_bytes > PENDING_BYTES)
        TRY(flush(batcher));
    TRY(rows_reserve(&batcher->pending, &batcher->scratch, count));
    return updates_import(&batcher->pending, &batcher->scratch, updates, first, count);
}

/* Goes piece by piece, and back to the runs it began with if one fails. */
static keel_status append_many(keel_batcher *batcher, const keel_updates *updates)
{
    TRY(flush(batcher));
    struct runs before = batcher->runs;
    for (size_t i = 0; i < before.count; i++)
        run_retain(before.items[i]);
    keel_status status = KEEL_OK;
    for (size_t first = 0; status == KEEL_OK && first < updates->count; first += PENDING_ROWS)
        status = append(batcher, updates, first, min_size(updates->count - first, PENDING_ROWS));
    if (status == KEEL_OK) {
        runs_truncate(&before, 0);
    } else {
        drop_pending(batcher);
        runs_truncate(&batcher->runs, 0);
        batcher->runs = before;
    }
    return status;
}

keel_status keel_batcher_push(keel_batcher *batcher, const keel_updates *updates)
{
    REQUIRE(batcher);
    REQUIRE(updates);
    TRY(updates_check(batcher->pending.shape, updates, batcher->lower));
    if (updates->count > PENDING_ROWS)
        return append_many(batcher, updates);
    return updates->count != 0 ? append(batcher, updates, 0, updates->count) : KEEL_OK;
}

static enum side side_of(const struct run *run, struct frontier upper)
{
    bool before = false;
    bool beyond = false;
    for (uint32_t i = 0; i < run->count; i++) {
        before |= !time_beyond(&run->entries[i].chunk->summary.least, upper);
        beyond |= time_beyond(&run->entries[i].chunk->summary.greatest, upper);
    }
    return before && beyond ? SIDE_BOTH : (before ? SIDE_BEFORE : SIDE_BEYOND);
}

static keel_status split_runs(struct split *split, keel_batcher *batcher, struct frontier upper)
{
    struct run *used[MAX_RUNS];
    size_t count = 0;
    bool straddles = false;
    for (size_t i = 0; i < batcher->runs.count; i++) {
        enum side side = side_of(batcher->runs.items[i], upper);
        /* The rest will come last, so it must take with it any run that has to follow it. */
        if (side == SIDE_BEYOND && !(straddles && batcher->pending.shape->ordered))
            continue;
        straddles |= side != SIDE_BEFORE;
        split->used |= UINT64_C(1) << i;
        used[count++] = batcher->runs.items[i];
    }
    if (!straddles)
        return merge_runs(&split->ready, batcher, used, count, SIDE_BOTH, upper);
    TRY(merge_runs(&split->ready, batcher, used, count, SIDE_BEFORE, upper));
    return merge_runs(&split->rest, batcher, used, count, SIDE_BEYOND, upper);
}

/* Whether all the updates are pending, and before `upper`. */
static bool is_simple(const keel_batcher *batcher, struct frontier upper)
{
    if (batcher->runs.count != 0 || batcher->pending.count == 0)
        return batcher->runs.count == 0;
    keel_time latest = rows_latest(&batcher->pending);
    return !time_beyond(&latest, upper);
}

static keel_status form_small_batch(keel_batch **batch, keel_batcher *batcher,
                                    const struct description *description)
{
    const struct rows *pending = &batcher->pending;
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, payer_of(batcher), buffer, sizeof buffer);
    struct consolidator consolidator;
    consolidator_init(&consolidator, &scratch);
    struct rows sorted;
    rows_init(&sorted, pending->shape, 0);
    const struct cells *diffs = &pending->field[pending->shape->first_diff];
    bool as_is = pending->count == 1 && diffs->constant && diffs->value != 0;
    keel_status status = as_is ? KEEL_OK : consolidate(&sorted, &consolidator, pending, true);
    if (status == KEEL_OK && (as_is || sorted.count != 0))
        status = batch_new_small(batch, description, as_is ? pending : &sorted, &scratch);
    count_wraps(batcher, consolidator.wraps);
    scratch_clear(&consolidator.composed);
    scratch_clear(&scratch);
    return status;
}

static keel_status form_batch(struct sealing *sealing, keel_batcher *batcher,
                              const struct description *description)
{
    struct split *split = &sealing->split;
    keel_status status = KEEL_OK;
    size_t rows = batcher->pending.count;
    if (!is_simple(batcher, description->upper)) {
        TRY(flush(batcher));
        status = split_runs(split, batcher, description->upper);
    } else if (rows > SMALL_BATCH_ROWS || batcher->scratch.allocated_bytes > SMALL_BATCH_BYTES) {
        status = sort_pending(&split->ready, batcher);
    } else if (rows != 0) {
        status = form_small_batch(&sealing->batch, batcher, description);
    }
    if (status == KEEL_OK && !sealing->batch) {
        sealing->batch =
            batch_new((struct payer){batcher->block.account, BLOCK_SETTLED}, &batcher->spine->shape,
                      description, &(struct part){split->ready, 0}, split->ready != NULL);
        status = sealing->batch ? KEEL_OK : KEEL_E_MEMORY;
    }
    run_release(split->ready);
    return status;
}

static void commit_split(keel_batcher *batcher, const struct split *split)
{
    struct runs *runs = &batcher->runs;
    size_t count = runs->count;
    runs->count = 0;
    for (size_t i = 0; i < count; i++) {
        if ((split->used >> i) & 1)
            run_release(runs->items[i]);
        else
            runs_push(runs, runs->items[i]);
    }
    runs_push(runs, split->rest);
    drop_pending(batcher);
}

keel_status batcher_prepare_seal(struct sealing *sealing, keel_batcher *batcher,
                                 const keel_frontier *upper)
{
    unsigned dims = batcher->pending.shape->stated.time_dims;
    struct description description = {.lower = batcher->lower, .since = frontier_start};
    TRY(frontier_import(&description.upper, upper, dims, "the frontier to seal"));
    if (description.lower.count == 0 && description.upper.count != 0)
        return FAIL(KEEL_E_FRONTIER, "cannot seal at %s: the batcher's input is finished",
                    frontier_text(description.upper, dims).text);
    if (!frontier_at_most(description.lower, description.upper))
        return FAIL(KEEL_E_FRONTIER, "cannot seal at %s: the batcher is already at %s",
                    frontier_text(description.upper, dims).text,
                    frontier_text(description.lower, dims).text);
    *sealing = (struct sealing){.upper = description.upper};
    TRY(prepare_lower(&sealing->wide, batcher, description.upper));
    keel_status status = form_batch(sealing, batcher, &description);
    if (status != KEEL_OK) {
        batcher_abandon_seal(batcher, sealing);
        return status;
    }
    sealing->batch->fresh = true;
    batch_hand_over(sealing->batch);
    return KEEL_OK;
}

void batcher_complete_seal(keel_batcher *batcher, const struct sealing *sealing)
{
    commit_split(batcher, &sealing->split);
    set_lower(batcher, sealing->upper, sealing->wide);
}

static void take_back(struct block *block)
{
    block_end_lease(block);
    block_set_state(block, BLOCK_BATCHER);
}

void batcher_abandon_seal(keel_batcher *batcher, const struct sealing *sealing)
{
    keel_batch_release(sealing->batch);
    /* What the batch shared with the batcher was leased and settled with it. */
    for (size_t i = 0; i < batcher->runs.count; i++) {
        struct run *run = batcher->runs.items[i];
        for (uint32_t chunk = 0; chunk < run->count; chunk++)
            take_back(&run->entries[chunk].chunk->block);
        take_back(&run->block);
    }
    run_release(sealing->split.rest);
    if (sealing->wide)
        block_free(&sealing->wide->block);
}

keel_status keel_batcher_seal(keel_batch **batch, keel_batcher *batcher, keel_frontier upper)
{
    REQUIRE(batch);
    REQUIRE(batcher);
    struct sealing sealing;
    TRY(batcher_prepare_seal(&sealing, batcher, &upper));
    batcher_complete_seal(batcher, &sealing);
    *batch = sealing.batch;
    return KEEL_OK;
}

keel_spine *batcher_spine(const keel_batcher *batcher)
{
    return batcher->spine;
}

static keel_status restart(keel_batcher *batcher, struct frontier lower)
{
    struct frontier_store *wide = NULL;
    TRY(prepare_lower(&wide, batcher, lower));
    set_lower(batcher, lower, wide);
    drop_pending(batcher);
    runs_truncate(&batcher->runs, 0);
    return KEEL_OK;
}

keel_status keel_batcher_reset(keel_batcher *batcher, keel_frontier lower)
{
    REQUIRE(batcher);
    struct frontier frontier;
    TRY(frontier_import(&frontier, &lower, batcher->pending.shape->stated.time_dims,
                        "the batcher's lower frontier"));
    return restart(batcher, frontier);
}

keel_status keel_batcher_open(keel_batcher **batcher, keel_spine *spine)
{
    REQUIRE(batcher);
    REQUIRE(spine);
    keel_batcher *opened = block_new(spine_payer(spine, BLOCK_BATCHER), sizeof *opened);
    if (!opened)
        return KEEL_E_MEMORY;
    opened->spine = spine;
    opened->wide = NULL;
    opened->runs.count = 0;
    scratch_init(&opened->scratch, payer_of(opened), NULL, 0);
    rows_init(&opened->pending, &spine->shape, 0);
    const struct version *version = state_enter(&spine->state);
    keel_status status = version ? restart(opened, list_upper(version->list)) : state_gone();
    state_leave(&spine->state);
    if (status == KEEL_OK)
        *batcher = opened;
    else
        keel_batcher_close(opened);
    return status;
}

uint64_t keel_batcher_pending(const keel_batcher *batcher)
{
    if (!batcher)
        return 0;
    uint64_t count = batcher->pending.count;
    for (size_t i = 0; i < batcher->runs.count; i++)
        count += batcher->runs.items[i]->totals.rows;
    return count;
}

void keel_batcher_close(keel_batcher *batcher)
{
    if (batcher) {
        (void)restart(batcher, frontier_start); /* This frontier needs no allocation. */
        block_free(&batcher->block);
    }
}
