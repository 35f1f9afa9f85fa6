/* A batcher keeps its latest updates unsorted, and the rest as a few sorted runs (waiting.h).
 *
 * Every step builds its result beside the old state and then replaces it, so a failure loses
 * nothing. */
#include "spine/batcher.h"

#include "spine/data/import.h"
#include "spine/stream/merge_stream.h"

#define PENDING_ROWS (2 * WINDOW_ROWS)

enum {
    PENDING_BYTES = 4 * 1024 * 1024,
    BUFFER_WORDS = 1024,
    INLINE_WORDS = 64,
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
    struct waiting *waiting;       /* Made when it is first needed. */
    uint64_t buffer[INLINE_WORDS]; /* So that a small round allocates nothing to wait in. */
};

static struct payer payer_of(const keel_batcher *batcher)
{
    return (struct payer){batcher->block.account, BLOCK_BATCHER};
}

static struct run_maker maker_of(const keel_batcher *batcher)
{
    keel_spine *spine = batcher->spine;
    /* In the child of a fork, the store is the parent's. */
    struct sink *sink = arena_is_inherited(spine->account.arena) ? NULL : spine->owner->sink;
    return (struct run_maker){&spine->shape,
                              payer_of(batcher),
                              batcher->lower,
                              sink,
                              read_ratio_is_probed(RELAXED_LOAD(&spine->traffic.read_ratio)),
                              &spine->inserted.diff_wraps};
}

static bool has_runs(const keel_batcher *batcher)
{
    return batcher->waiting && batcher->waiting->count != 0;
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

/* Turns the pending rows into a run. The batcher's contents stay the same. */
static keel_status flush(keel_batcher *batcher)
{
    if (!batcher->waiting &&
        !(batcher->waiting = waiting_new(payer_of(batcher), batcher->spine->owner->sink)))
        return KEEL_E_MEMORY;
    if (batcher->pending.count == 0)
        return KEEL_OK;
    struct run_maker maker = maker_of(batcher);
    TRY(waiting_add(batcher->waiting, &maker, &batcher->pending));
    drop_pending(batcher);
    return KEEL_OK;
}

/* Out of line, so that a small push does not set up its frame. */
__attribute__((noinline)) static keel_status flush_and_spill(keel_batcher *batcher)
{
    TRY(flush(batcher));
    struct run_maker maker = maker_of(batcher);
    return waiting_spill(batcher->waiting, &maker);
}

static keel_status append(keel_batcher *batcher, const keel_updates *updates, size_t first,
                          size_t count)
{
    if (batcher->pending.count + count > PENDING_ROWS ||
        batcher->scratch.allocated_bytes > PENDING_BYTES)
        TRY(flush_and_spill(batcher));
    TRY(rows_reserve(&batcher->pending, &batcher->scratch, count));
    return updates_import(&batcher->pending, &batcher->scratch, updates, first, count);
}

/* Goes piece by piece, and back to the runs it began with if one fails. */
static keel_status append_many(keel_batcher *batcher, const keel_updates *updates)
{
    TRY(flush_and_spill(batcher));
    struct waiting *before = waiting_copy(batcher->waiting);
    if (!before)
        return KEEL_E_MEMORY;
    keel_status status = KEEL_OK;
    for (size_t first = 0; status == KEEL_OK && first < updates->count; first += PENDING_ROWS)
        status = append(batcher, updates, first, min_size(updates->count - first, PENDING_ROWS));
    waiting_free(status == KEEL_OK ? before : batcher->waiting);
    if (status != KEEL_OK) {
        drop_pending(batcher);
        batcher->waiting = before;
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

/* Whether all the updates are pending, and before `upper`. */
static bool is_simple(const keel_batcher *batcher, struct frontier upper)
{
    if (has_runs(batcher) || batcher->pending.count == 0)
        return !has_runs(batcher);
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
    if (consolidator.wraps != 0)
        RELAXED_ADD(&batcher->spine->inserted.diff_wraps, consolidator.wraps);
    scratch_clear(&consolidator.composed);
    scratch_clear(&scratch);
    return status;
}

/* Chunks that came from the batcher's files by reference may be all that is left of them. */
static keel_status review_files(keel_batch *batch, const keel_batcher *batcher)
{
    struct scratch scratch;
    scratch_init(&scratch, payer_of(batcher), NULL, 0);
    keel_status status = placement_review_files(batch, &scratch);
    scratch_clear(&scratch);
    return status;
}

static keel_status form_batch(struct sealing *sealing, keel_batcher *batcher,
                              const struct description *description)
{
    struct run *ready = NULL;
    keel_status status = KEEL_OK;
    size_t rows = batcher->pending.count;
    if (!is_simple(batcher, description->upper)) {
        TRY(flush(batcher));
        struct run_maker maker = maker_of(batcher);
        status =
            waiting_split(&ready, &sealing->split, batcher->waiting, &maker, description->upper);
    } else if (rows > SMALL_BATCH_ROWS || batcher->scratch.allocated_bytes > SMALL_BATCH_BYTES) {
        struct run_maker maker = maker_of(batcher);
        status = run_of_rows(&ready, &maker, &batcher->pending);
    } else if (rows != 0) {
        status = form_small_batch(&sealing->batch, batcher, description);
    }
    if (status == KEEL_OK && !sealing->batch) {
        sealing->batch =
            batch_new((struct payer){batcher->block.account, BLOCK_SETTLED}, &batcher->spine->shape,
                      description, &(struct part){.run = ready}, ready != NULL);
        status = sealing->batch ? KEEL_OK : KEEL_E_MEMORY;
        if (sealing->batch && sealing->batch->totals.file_bytes != 0)
            status = review_files(sealing->batch, batcher);
    }
    run_release(ready);
    return status;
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
    sealing->batch = NULL;
    sealing->upper = description.upper;
    sealing->split.count = 0;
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
    if (batcher->waiting)
        waiting_commit(batcher->waiting, &sealing->split);
    if (batcher->waiting && batcher->waiting->count == 0) {
        waiting_free(batcher->waiting);
        batcher->waiting = NULL;
    }
    drop_pending(batcher);
    set_lower(batcher, sealing->upper, sealing->wide);
}

void batcher_abandon_seal(keel_batcher *batcher, const struct sealing *sealing)
{
    keel_batch_release(sealing->batch);
    waiting_abandon(batcher->waiting, &sealing->split);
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
    waiting_free(batcher->waiting);
    batcher->waiting = NULL;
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
    opened->waiting = NULL;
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
    return batcher ? batcher->pending.count + waiting_rows(batcher->waiting) : 0;
}

void keel_batcher_close(keel_batcher *batcher)
{
    if (batcher) {
        (void)restart(batcher, frontier_start); /* This frontier needs no allocation. */
        block_free(&batcher->block);
    }
}
