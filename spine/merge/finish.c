/* The end of a merge: its slots become a batch, which is checked, placed, and swapped in.
 *
 * After a stage that is not the last, that batch holds the output so far and what remains of each
 * input, and the consumed chunks go with the old inputs. Any thread may repeat these steps. Racing
 * threads agree on one `result` before a file is sealed, and the swap happens once. */
#include "alloc/probe.h"
#include "spine/merge/check.h"
#include "spine/merge/merger.h"
#include "spine/merge/rewrite.h"

enum {
    SCRATCH_WORDS = 256
};

/* Joins `earlier`, which may be NULL, and the filled slots. */
static keel_status join_slots(struct run **run, struct merger *merger, const struct run *earlier,
                              struct pile *pile)
{
    if (!earlier && merger->slice_count == 1) {
        if (merger_slot(run, merger, 0) && *run)
            run_retain(*run);
        return KEEL_OK;
    }
    struct chunks chunks = {.pile = pile};
    keel_status status = chunks_share(&chunks, earlier, 0);
    for (size_t i = 0; status == KEEL_OK && i < merger->slice_count; i++) {
        struct run *slot = NULL;
        merger_slot(&slot, merger, i);
        status = chunks_share(&chunks, slot, 0);
    }
    return chunks_finish(run, &chunks, &spine_of(&merger->block)->shape, status);
}

keel_status merger_view(keel_batch **view, struct merger *merger)
{
    uint64_t scratch[SCRATCH_WORDS];
    struct pile pile;
    pile_init(&pile, (struct payer){merger->block.account, BLOCK_SETTLED}, scratch, sizeof scratch);
    struct part part = {0};
    keel_status status = join_slots(&part.run, merger, NULL, &pile);
    pile_clear(&pile);
    TRY(status);
    keel_batch *batch = batch_new(pile.payer, &merger->description, &part, part.run != NULL);
    run_release(part.run);
    if (!batch)
        return KEEL_E_MEMORY;
    batch->view = true;
    batch->horizon = merger->horizon;
    *view = batch;
    return KEEL_OK;
}

/* The rest of a source as a run of whole chunks: the one that the stage cut is written again. */
static keel_status keep_rest(struct run **run, const struct shape *shape, struct source source,
                             struct payer payer)
{
    uint64_t scratch[SCRATCH_WORDS];
    struct pile pile;
    pile_init(&pile, payer, scratch, sizeof scratch);
    struct chunks chunks = {.pile = &pile};
    uint32_t first_whole = source.at.chunk + (source.at.row != 0);
    keel_status status = KEEL_OK;
    if (source.at.row != 0) {
        source.end = (struct place){first_whole, 0};
        struct rewrite rewrite = {.shape = shape,
                                  .sources = &source,
                                  .source_count = 1,
                                  .run_rows = source.run->totals.rows};
        struct run *cut = NULL;
        status = rewrite_run(&cut, &rewrite, &pile);
        if (status == KEEL_OK)
            status = chunks_share(&chunks, cut, 0);
        run_release(cut);
    }
    if (status == KEEL_OK)
        status = chunks_share(&chunks, source.run, first_whole);
    status = chunks_finish(run, &chunks, shape, status);
    pile_clear(&pile);
    return status;
}

/* The runs of the batch being formed. */
struct parts {
    struct part *items;
    size_t count;
    bool has_output;
    uint64_t rest_rows;
    uint32_t last_epoch; /* Of the source that the last item came from. */
};

static keel_status gather_parts(struct parts *parts, struct merger *merger, struct pile *pile)
{
    size_t rests = merger->last_stage ? 0 : merger->source_count;
    parts->items = pile_take(pile, (1 + rests) * sizeof *parts->items);
    struct source *sources = pile_take(pile, rests * sizeof *sources);
    if (!parts->items || !sources)
        return KEEL_E_MEMORY;
    struct run *run = NULL;
    TRY(join_slots(&run, merger, merger->earlier, pile));
    parts->has_output = run != NULL;
    if (run)
        parts->items[parts->count++] = (struct part){run, 0};
    if (rests != 0)
        TRY(merger_sources(sources, merger, merger->slice_count - 1, SIZE_MAX));
    for (size_t i = 0; i < rests; i++) {
        TRY(keep_rest(&run, &spine_of(&merger->block)->shape, sources[i], pile->payer));
        if (!run)
            continue;
        /* Epochs start at 0 and skip none. The output shares no pair with what follows it. */
        bool first = parts->rest_rows == 0;
        uint32_t epoch = first ? 0 : parts->items[parts->count - 1].epoch;
        epoch += !first && sources[i].epoch != parts->last_epoch;
        parts->last_epoch = sources[i].epoch;
        parts->items[parts->count++] = (struct part){run, epoch};
        parts->rest_rows += run->totals.rows;
    }
    return KEEL_OK;
}

static keel_status check_and_place(keel_batch **batch, enum check_result *check,
                                   struct merger *merger, const struct parts *parts)
{
    keel_spine *spine = spine_of(&merger->block);
    /* Only a file that was sealed with its rows out of order leads here, and would for ever. */
    if (parts->rest_rows != 0 && parts->rest_rows >= merger->source_rows)
        return FAIL(KEEL_E_CORRUPT, "a merge cannot advance: its inputs are out of order");
    keel_status status = check_swap(check, &spine->shape, merger->inputs, merger->input_count,
                                    *batch, parts->has_output ? parts->items[0].run : NULL,
                                    merger->earlier ? merger->earlier->count : 0);
    if (status == KEEL_E_CHECK)
        RELAXED_ADD(&spine->counters.checks_failed, 1);
    TRY(status);
    TRY(output_place_batch(batch, &merger->output));
    keel_batch *placed = *batch;
    placed->horizon = merger->horizon;
    placed->span = 0;
    for (size_t i = 0; i < merger->input_count; i++)
        placed->span += merger->inputs[i]->span;
    if (parts->rest_rows != 0) {
        placed->merged_rows = merger->earlier_rows + merger->source_rows - parts->rest_rows;
        placed->has_output = parts->has_output && placed->totals.file_bytes == 0;
    }
    return KEEL_OK;
}

/* Sets the merger's `result`, unless another thread does so first. */
static keel_status build_result(struct merger *merger)
{
    keel_spine *spine = spine_of(&merger->block);
    uint64_t scratch[SCRATCH_WORDS];
    struct pile pile;
    pile_init(&pile, spine_payer(spine, BLOCK_WORKSPACE), scratch, sizeof scratch);
    struct parts parts = {0};
    keel_batch *batch = NULL;
    enum check_result check = CHECK_SKIPPED;
    keel_status status = gather_parts(&parts, merger, &pile);
    if (status == KEEL_OK) {
        batch = batch_new(pile.payer, &merger->description, parts.items, parts.count);
        status = batch ? check_and_place(&batch, &check, merger, &parts) : KEEL_E_MEMORY;
    }
    for (size_t i = 0; i < parts.count; i++)
        run_release(parts.items[i].run);
    pile_clear(&pile);
    keel_batch *none = NULL;
    /* Release: pairs with the acquire in result_of(). */
    if (status == KEEL_OK &&
        atomic_compare_exchange_strong_explicit(&merger->result, &none, batch, memory_order_release,
                                                memory_order_relaxed))
        RELAXED_ADD(check == CHECK_PASSED ? &spine->counters.checks_passed
                                          : &spine->counters.checks_skipped,
                    1);
    else
        keel_batch_release(batch);
    return status;
}

static keel_batch *result_of(struct merger *merger)
{
    /* Acquire: pairs with the release in build_result(). */
    return atomic_load_explicit(&merger->result, memory_order_acquire);
}

struct swap {
    struct merger *merger;
    keel_batch *result;
    bool done;
};

static keel_status edit_swap(struct draft *draft, void *context)
{
    struct swap *swap = context;
    struct span inputs = draft_end_merger(draft, swap->merger);
    swap->done = inputs.count != 0;
    if (!swap->done)
        return KEEL_OK;
    batch_settle(swap->result);
    return draft_splice(draft, inputs, swap->result);
}

static void announce(struct merger *merger, const keel_batch *result)
{
    keel_spine *spine = spine_of(&merger->block);
    struct spine_counters *counters = &spine->counters;
    RELAXED_ADD(&counters->merges, 1);
    if (result->merged_rows == 0)
        RELAXED_ADD(result->totals.file_bytes ? &counters->outputs_spilled
                                              : &counters->outputs_retained,
                    1);
    PROBE(swap, spine->name, merger->id, result->totals.rows);
    for (size_t i = 0; i < merger->input_count; i++)
        spine_notify(spine, KEEL_EVENT_BATCH_DROPPED, merger->inputs[i]->id,
                     merger->inputs[i]->totals.rows);
    spine_notify(spine, KEEL_EVENT_BATCH_ADDED, result->id, result->totals.rows);
    merger_announce_end(merger, KEEL_OK);
}

keel_status merger_finish(struct merger *merger)
{
    keel_status status = result_of(merger) ? KEEL_OK : build_result(merger);
    struct swap swap = {merger, result_of(merger), false};
    if (!swap.result)
        return status;
    if (swap.result->totals.file_bytes != 0) {
        struct file *file = RELAXED_LOAD(&swap.result->file);
        TRY(file->ops->seal(file, swap.result));
    }
    SEAM_PAUSE(PAUSE_MERGE_CHECKED);
    TRY(version_change(spine_of(&merger->block), edit_swap, &swap));
    if (swap.done)
        announce(merger, swap.result);
    return KEEL_OK;
}
