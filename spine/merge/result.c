#include "spine/merge/result.h"

#include "spine/merge/check.h"
#include "spine/stream/rewrite.h"

enum {
    BUFFER_WORDS = 256
};

/* Joins `earlier`, which may be NULL, and the filled slots. */
static keel_status join_slots(struct run **run, struct merger *merger, const struct run *earlier,
                              struct scratch *scratch)
{
    if (!earlier && merger->slice_count == 1) {
        if (merger_slot(run, merger, 0) && *run)
            run_retain(*run);
        return KEEL_OK;
    }
    struct chunks chunks = {.scratch = scratch, .probed = merger->probed && merger->last_stage};
    keel_status status = chunks_share(&chunks, earlier, 0);
    for (size_t i = 0; status == KEEL_OK && i < merger->slice_count; i++) {
        struct run *slot = NULL;
        merger_slot(&slot, merger, i);
        status = chunks_share(&chunks, slot, 0);
    }
    return chunks_finish(run, &chunks, merger->shape, status);
}

keel_status merger_view(keel_batch **view, struct merger *merger)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_SETTLED}, buffer,
                 sizeof buffer);
    struct part part = {0};
    keel_status status = join_slots(&part.run, merger, NULL, &scratch);
    scratch_clear(&scratch);
    TRY(status);
    keel_batch *batch =
        batch_new(scratch.payer, merger->shape, &merger->description, &part, part.run != NULL);
    run_release(part.run);
    if (!batch)
        return KEEL_E_MEMORY;
    batch->view = true;
    batch->since_rank = merger->since_rank;
    *view = batch;
    return KEEL_OK;
}

/* The rest of a source as a run of whole chunks: the one that the stage cut is written again. */
static keel_status keep_rest(struct run **run, const struct shape *shape, struct source source,
                             struct payer payer)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, payer, buffer, sizeof buffer);
    struct chunks chunks = {.scratch = &scratch, .probed = source.run->filter_words != 0};
    uint32_t first_whole = source.at.chunk + (source.at.row != 0);
    keel_status status = KEEL_OK;
    if (source.at.row != 0) {
        source.end = (struct position){first_whole, 0};
        struct rewrite rewrite = {.shape = shape,
                                  .sources = &source,
                                  .source_count = 1,
                                  .run_rows = source.run->totals.rows,
                                  .probed = source.run->hashed,
                                  .is_part = true};
        struct run *cut = NULL;
        status = rewrite_run(&cut, &rewrite, &scratch);
        if (status == KEEL_OK)
            status = chunks_share(&chunks, cut, 0);
        run_release(cut);
    }
    if (status == KEEL_OK)
        status = chunks_share(&chunks, source.run, first_whole);
    status = chunks_finish(run, &chunks, shape, status);
    scratch_clear(&scratch);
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

static keel_status gather_parts(struct parts *parts, struct merger *merger, struct scratch *scratch)
{
    size_t rests = merger->last_stage ? 0 : merger->source_count;
    parts->items = scratch_take(scratch, (1 + rests) * sizeof *parts->items);
    struct source *sources = scratch_take(scratch, rests * sizeof *sources);
    if (!parts->items || !sources)
        return KEEL_E_MEMORY;
    struct run *run = NULL;
    TRY(join_slots(&run, merger, merger->earlier, scratch));
    parts->has_output = run != NULL;
    if (run)
        parts->items[parts->count++] = (struct part){run, 0};
    if (rests != 0)
        TRY(merger_sources(sources, merger, merger->slice_count - 1, SIZE_MAX));
    for (size_t i = 0; i < rests; i++) {
        TRY(keep_rest(&run, merger->shape, sources[i], scratch->payer));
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
    /* Only a file that was written with its rows out of order leads here, and would for ever. */
    if (parts->rest_rows != 0 && parts->rest_rows >= merger->source_rows)
        return FAIL(KEEL_E_CORRUPT, "a merge cannot advance: its inputs are out of order");
    keel_status status = check_swap(check, merger->shape, merger->inputs, merger->input_count,
                                    *batch, parts->has_output ? parts->items[0].run : NULL,
                                    merger->earlier ? merger->earlier->count : 0);
    if (status == KEEL_E_CHECK)
        RELAXED_ADD(&merger->counters->checks_failed, 1);
    TRY(status);
    TRY(output_place_batch(batch, &merger->output));
    keel_batch *placed = *batch;
    placed->since_rank = merger->since_rank;
    placed->inserts = 0;
    for (size_t i = 0; i < merger->input_count; i++)
        placed->inserts += merger->inputs[i]->inserts;
    if (parts->rest_rows != 0) {
        placed->merged_rows = merger_input_rows(merger) - parts->rest_rows;
        placed->has_output = parts->has_output && placed->totals.file_bytes == 0;
    }
    return KEEL_OK;
}

/* Sets the merger's `result`, unless another thread does so first. */
static keel_status build_result(struct merger *merger)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_WORKSPACE}, buffer,
                 sizeof buffer);
    struct parts parts = {0};
    keel_batch *batch = NULL;
    enum check_result check = CHECK_SKIPPED;
    keel_status status = gather_parts(&parts, merger, &scratch);
    if (status == KEEL_OK) {
        batch =
            batch_new(scratch.payer, merger->shape, &merger->description, parts.items, parts.count);
        status = batch ? check_and_place(&batch, &check, merger, &parts) : KEEL_E_MEMORY;
    }
    for (size_t i = 0; i < parts.count; i++)
        run_release(parts.items[i].run);
    scratch_clear(&scratch);
    keel_batch *none = NULL;
    /* Release: pairs with the acquire in result_of(). */
    if (status == KEEL_OK &&
        atomic_compare_exchange_strong_explicit(&merger->result, &none, batch, memory_order_release,
                                                memory_order_relaxed))
        RELAXED_ADD(check == CHECK_PASSED ? &merger->counters->checks_passed
                                          : &merger->counters->checks_skipped,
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

keel_status merger_result(keel_batch **result, struct merger *merger)
{
    keel_status status = result_of(merger) ? KEEL_OK : build_result(merger);
    *result = result_of(merger);
    if (!*result)
        return status;
    struct file *file = RELAXED_LOAD(&(*result)->file);
    return (*result)->totals.file_bytes != 0 ? file->ops->finish(file) : KEEL_OK;
}
