#include "spine/merge/result.h"

#include "spine/chunk/image_sum.h"
#include "spine/chunk/paging.h"
#include "spine/merge/check.h"
#include "spine/stream/rewrite.h"

enum {
    BUFFER_WORDS = 512
};

static keel_status share_slots(struct chunks *chunks, struct merger *merger)
{
    for (size_t i = 0; i < merger->slice_count; i++) {
        const struct run *run = merger_slot(merger, i).run;
        if (run)
            TRY(chunks_share(chunks, run, 0, run->count));
    }
    return KEEL_OK;
}

static keel_status share_output(struct chunks *chunks, struct merger *merger, bool whole)
{
    const keel_batch *first = merger->inputs[0];
    if (whole && merger->earlier.rows != 0)
        TRY(chunks_share(chunks, first->parts[first->stage->first_run].run, 0,
                         first->stage->output_chunks));
    return share_slots(chunks, merger);
}

keel_status merger_view(keel_batch **view, struct merger *merger, bool whole)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_SETTLED}, buffer,
                 sizeof buffer);
    struct part part = {0};
    struct chunks chunks = {.scratch = &scratch};
    keel_status status =
        chunks_finish(&part.run, &chunks, merger->shape, share_output(&chunks, merger, whole));
    scratch_clear(&scratch);
    TRY(status);
    keel_batch *batch =
        batch_new(scratch.payer, merger->shape, &merger->description, &part, part.run != NULL);
    run_release(part.run);
    if (!batch)
        return KEEL_E_MEMORY;
    batch->view = true;
    batch->since_rank = merger->terms.since_rank;
    *view = batch;
    return KEEL_OK;
}

/* One thread's attempt at the result. */
struct result {
    struct merger *merger;
    struct scratch *scratch;
    struct placement placement;
    struct source *merged; /* What the slices took of each source. */
    struct part *parts;
    size_t part_count;
    uint32_t last_epoch; /* Of the run that the last part came from. */
    struct part *base;   /* NULL if nothing is left of it. */
    struct row_range new_chunks;
    struct stage stage;
    bool completes; /* The sources are now one run, all of it merged. */
    struct dropped dropped;
    uint64_t copied_rows; /* Outside the slices. */
    uint64_t evacuated_bytes;
};

/* Whole chunks are not read: their summaries have their sums. */
static keel_status count_hidden(struct result *result, const struct run *run,
                                struct run_range range)
{
    const struct shape *shape = result->merger->shape;
    for (; !run_range_is_empty(range); range.at = (struct position){range.at.chunk + 1, 0}) {
        struct chunk *chunk = run->entries[range.at.chunk].chunk;
        struct row_range rows = {
            range.at.row, range.at.chunk == range.end.chunk ? range.end.row : chunk->summary.rows};
        struct dropped dropped = {chunk->summary.sum, rows.end - rows.first};
        if (dropped.rows != chunk->summary.rows) {
            SCOPED_LOANS(loans);
            const struct column *image = NULL;
            TRY(chunk_open_verified(&image, &loans, shape, chunk));
            dropped.sum = image_sum(shape, image, rows);
        }
        dropped_add(shape, &result->dropped, &dropped);
    }
    return KEEL_OK;
}

static keel_status evacuate(struct chunks *chunks, struct result *result)
{
    const struct output *output = result->placement.output;
    uint64_t fetched = result->evacuated_bytes;
    for (size_t i = 0; i < chunks->count && fetched < output->input_bytes; i++) {
        if (!output_evacuates(output, chunks->items[i]))
            continue;
        fetched += chunk_stored_bytes(chunks->items[i]);
        (void)chunk_fetch(chunks->items[i]);
    }
    for (size_t i = 0; i < chunks->count && result->evacuated_bytes < output->input_bytes; i++) {
        if (!output_evacuates(output, chunks->items[i]))
            continue;
        result->evacuated_bytes += chunk_stored_bytes(chunks->items[i]);
        result->copied_rows += chunks->items[i]->summary.rows;
        TRY(output_place(&chunks->items[i], &result->placement));
    }
    return KEEL_OK;
}

/* A run, and the ranges of it that no tombstone hides. */
struct visible {
    const struct run *run;
    struct run_range ranges[MAX_VISIBLE_RANGES];
    size_t count;
};

/* Adds the visible rows that are `within` a range. */
static keel_status keep(struct chunks *chunks, struct result *result, const struct visible *visible,
                        struct run_range within)
{
    struct rewrite cuts = {
        .shape = result->merger->shape, .place = output_place, .context = &result->placement};
    for (size_t i = 0; i < visible->count; i++)
        TRY(rewrite_keep(chunks, &cuts, visible->run,
                         run_range_within(visible->ranges[i], within)));
    result->copied_rows += cuts.input_rows;
    return KEEL_OK;
}

static keel_status find_visible(struct visible *visible, struct result *result,
                                const struct input_run *input)
{
    const struct run *run = visible->run = input->part->run;
    if (!result->merger->terms.tombstones) {
        visible->ranges[0] = (struct run_range){.end = run_end(run)};
        visible->count = 1;
        return KEEL_OK;
    }
    TRY(tombstones_visible(visible->ranges, &visible->count, result->merger->terms.tombstones,
                           result->merger->shape, run, input->batch->description.upper));
    struct position at = {0, 0};
    for (size_t i = 0; i < visible->count; at = visible->ranges[i++].end)
        TRY(count_hidden(result, run, (struct run_range){at, visible->ranges[i].at}));
    return count_hidden(result, run, (struct run_range){at, run_end(run)});
}

static bool is_whole(const struct visible *visible)
{
    return visible->count == 1 && run_range_is_whole(visible->run, visible->ranges[0]);
}

/* The visible rows around `merged`, and for the base the slots between them. */
static keel_status fill_run(struct chunks *chunks, struct result *result,
                            const struct visible *visible, struct run_range merged, bool is_base)
{
    TRY(keep(chunks, result, visible, (struct run_range){.end = merged.at}));
    if (is_base) {
        result->new_chunks.first = (uint32_t)chunks->count;
        TRY(share_slots(chunks, result->merger));
        result->new_chunks.end = (uint32_t)chunks->count;
    }
    TRY(keep(chunks, result, visible, (struct run_range){merged.end, run_end(visible->run)}));
    return result->merger->terms.evacuates ? evacuate(chunks, result) : KEEL_OK;
}

/* What becomes of one of the inputs' runs. `part->run` is NULL if nothing does. */
static keel_status form_part(struct part *part, struct result *result, size_t index)
{
    struct merger *merger = result->merger;
    const struct merge_terms *terms = &merger->terms;
    const struct input_run *input = &merger->runs[index];
    struct run *run = input->part->run;
    size_t source = index - terms->first_run; /* It wraps for an earlier run. */
    bool is_source = source < terms->run_count;
    bool is_base = is_source && source == 0;
    struct run_range merged = {0};
    if (is_source && (is_base || source_rows(&result->merged[source], result->merged[source].end)))
        merged = (struct run_range){result->merged[source].at, result->merged[source].end};
    struct visible visible;
    TRY(find_visible(&visible, result, input));

    *part = (struct part){.advanced = input->part->advanced &&
                                      input->batch->since_rank == terms->since_rank,
                          .flat = input->part->flat};
    if (is_source && merger->all_keys && (!is_base || merger->slice_count == 1)) {
        if (is_base && (part->run = merger_slot(merger, 0).run))
            result->new_chunks.end = run_retain(part->run)->count;
        return KEEL_OK;
    }
    if (!is_base && !terms->evacuates && run_range_is_empty(merged) && is_whole(&visible) &&
        !block_is_embedded(&run->block)) {
        part->run = run_retain(run);
        return KEEL_OK;
    }
    struct chunks chunks = {.scratch = result->scratch,
                            .probed = is_base ? terms->probed && merger->last_stage
                                              : run->filter_words != 0};
    return chunks_finish(&part->run, &chunks, merger->shape,
                         fill_run(&chunks, result, &visible, merged, is_base));
}

/* Keeps track of the sources, for the next stage. */
static void note_source(struct result *result, struct part *part, size_t source)
{
    if (result->stage.run_count++ == 0)
        result->stage.first_run = (uint32_t)(part - result->parts);
    result->stage.rows_left += part->run->totals.rows;
    if (source != 0)
        return;
    result->base = part;
    result->stage.output_chunks = result->new_chunks.end;
    result->stage.rows_left -=
        run_rows_before(part->run, (struct position){result->new_chunks.end, 0});
}

static keel_status form_parts(struct result *result)
{
    struct merger *merger = result->merger;
    const struct merge_terms *terms = &merger->terms;
    result->parts = scratch_take(result->scratch, merger->run_count * sizeof *result->parts);
    result->merged = scratch_take(result->scratch, terms->run_count * sizeof *result->merged);
    if (!result->parts || !result->merged)
        return KEEL_E_MEMORY;
    TRY(merger_sources(result->merged, merger, 0, merger->slice_count));
    for (size_t i = 0; i < merger->run_count; i++) {
        struct part *part = &result->parts[result->part_count];
        TRY(form_part(part, result, i));
        if (!part->run)
            continue;
        /* Epochs start at 0 and skip none. */
        if (result->part_count++ != 0)
            part->epoch = part[-1].epoch + (merger->runs[i].epoch != result->last_epoch);
        result->last_epoch = merger->runs[i].epoch;
        if (i - terms->first_run < terms->run_count)
            note_source(result, part, i - terms->first_run);
    }
    result->completes = !merger->ranged && result->stage.rows_left == 0;
    if (result->base) {
        result->base->advanced = merger->advances && result->completes;
        result->base->flat =
            result->base->advanced && frontier_at_most(merger->description.upper, terms->since);
    }
    for (size_t i = 0; merger->expires && i < merger->slice_count; i++)
        dropped_add(merger->shape, &result->dropped, merger_slot(merger, i).dropped);
    return KEEL_OK;
}

static keel_batch *form_batch(struct result *result)
{
    struct merger *merger = result->merger;
    struct stage *stage = &result->stage;
    stage->merged_rows = merger_input_rows(merger) - result->stage.rows_left;
    stage->retained_bytes =
        RELAXED_LOAD(&merger->output.retained_bytes) - result->placement.retained_bytes;
    stage->charge = merger->terms.charge;
    stage->spilled = output_is_spilled(&merger->output);
    stage->thorough = merger->terms.thorough;
    bool goes_on = !merger->ranged && !result->completes;
    keel_batch *batch =
        batch_new_staged(result->scratch->payer, merger->shape, &merger->description, result->parts,
                         result->part_count, goes_on ? stage : NULL);
    if (!batch)
        return NULL;
    batch->since_rank = merger->terms.since_rank;
    batch->inserts = 0;
    for (size_t i = 0; i < merger->input_count; i++)
        batch->inserts += merger->inputs[i]->inserts;
    return batch;
}

/* Leaves a batch in `*batch` for the caller to release, even if it fails. */
static keel_status check_and_place(keel_batch **batch, enum check_result *check,
                                   struct result *result)
{
    struct merger *merger = result->merger;
    struct part *base = result->base;
    const struct stage *before = merger->inputs[0]->stage;
    /* Only a file that was written with its rows out of order leads here, and would for ever. */
    if (!merger->ranged && !result->completes &&
        result->stage.rows_left >= (before ? before->rows_left : merger->source_rows))
        return FAIL(KEEL_E_CORRUPT, "a merge cannot advance: its inputs are out of order");
    if (!(*batch = form_batch(result)))
        return KEEL_E_MEMORY;
    keel_status status =
        check_swap(check, merger->inputs, merger->input_count,
                   (struct merge_output){*batch, &result->dropped.sum, base ? base->run : NULL,
                                         result->new_chunks});
    if (status == KEEL_E_CHECK)
        RELAXED_ADD(&merger->counters->checks_failed, 1);
    TRY(status);
    bool all_new = result->completes && merger->terms.run_count == merger->run_count;
    if (base && base->run->in_memory && !output_retain(&merger->output, *batch, all_new)) {
        TRY(output_spill(&base->run, result->new_chunks.end, &merger->output, result->scratch));
        keel_batch_release(*batch);
        if (!(*batch = form_batch(result)))
            return KEEL_E_MEMORY;
    }
    return output_review(&merger->output, *batch, result->scratch);
}

static void count_result(const struct result *result, enum check_result check)
{
    struct merge_counters *counters = result->merger->counters;
    RELAXED_ADD(check == CHECK_PASSED ? &counters->checks_passed : &counters->checks_skipped, 1);
    if (result->placement.written_bytes != 0) {
        RELAXED_ADD(&result->merger->written_bytes, result->placement.written_bytes);
        RELAXED_ADD(&counters->written_bytes, result->placement.written_bytes);
    }
    if (result->dropped.rows != 0)
        RELAXED_ADD(&counters->dropped_updates, result->dropped.rows);
}

/* Sets the merger's `result`, unless another thread does so first. */
static keel_status build_result(struct spent *spent, struct merger *merger)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_WORKSPACE}, buffer,
                 sizeof buffer);
    struct result result = {merger, &scratch, {.output = &merger->output}, .dropped = DROPPED_NONE};
    if (merger->output.sink)
        result.placement.file = merger->output.slice_files - merger->last_stage;
    keel_batch *batch = NULL;
    enum check_result check = CHECK_SKIPPED;
    keel_status status = form_parts(&result);
    if (status == KEEL_OK)
        status = check_and_place(&batch, &check, &result);
    for (size_t i = 0; i < result.part_count; i++)
        run_release(result.parts[i].run);
    scratch_clear(&scratch);
    spent->fuel += result.copied_rows;
    spent->written_bytes += result.placement.written_bytes;
    keel_batch *none = NULL;
    /* Release: pairs with the acquire in result_of(). */
    if (status == KEEL_OK &&
        atomic_compare_exchange_strong_explicit(&merger->result, &none, batch, memory_order_release,
                                                memory_order_relaxed)) {
        count_result(&result, check);
    } else {
        keel_batch_release(batch);
        output_undo(&result.placement);
    }
    return status;
}

static keel_batch *result_of(struct merger *merger)
{
    /* Acquire: pairs with the release in build_result(). */
    return atomic_load_explicit(&merger->result, memory_order_acquire);
}

keel_status merger_result(keel_batch **result, struct spent *spent, struct merger *merger)
{
    workspace_count_begin(&merger->slices[merger->slice_count - 1].workspace);
    keel_status status = result_of(merger) ? KEEL_OK : build_result(spent, merger);
    workspace_count_end();
    *result = result_of(merger);
    return *result ? output_finish(&merger->output) : status;
}
