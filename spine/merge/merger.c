#include "spine/merge/merger.h"

#include "alloc/probe.h"
#include "alloc/rcu.h"
#include "spine/stream/rewrite.h"

enum {
    /* A stage's output and its input are in memory together, so this sets the peak. */
    STAGES = 12,
    MIN_STAGE_BYTES = 2 * 1024 * 1024,
    BUFFER_WORDS = 2048,
};

/* What a merger is made from. */
struct inputs {
    keel_batch *const *batches;
    size_t count;
    struct totals totals;
    struct part *sources;
    size_t source_count;
    struct run *earlier;
    struct output output;
};

static keel_status gather_sources(struct inputs *inputs, struct scratch *scratch)
{
    size_t parts = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        parts += inputs->batches[i]->part_count;
        totals_add(&inputs->totals, &inputs->batches[i]->totals);
    }
    inputs->sources = scratch_take(scratch, parts * sizeof *inputs->sources);
    if (!inputs->sources)
        return KEEL_E_MEMORY;
    const keel_batch *first = inputs->batches[0];
    if (inputs->count == 1 && first->has_output)
        inputs->earlier = first->parts[0].run;
    uint32_t epoch = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        const keel_batch *batch = inputs->batches[i];
        for (uint32_t j = inputs->earlier != NULL; j < batch->part_count; j++)
            inputs->sources[inputs->source_count++] =
                (struct part){batch->parts[j].run, epoch + batch->parts[j].epoch};
        epoch += batch_epochs(batch);
    }
    return KEEL_OK;
}

static uint64_t stage_bytes_for(const struct inputs *inputs)
{
    uint64_t bytes = totals_bytes(&inputs->totals);
    if (!inputs->output.staged)
        return UINT64_MAX;
    return SEAM_LIMIT(stage_bytes, max_u64(bytes / STAGES, MIN_STAGE_BYTES));
}

static struct merger *assemble(struct payer payer, const struct inputs *inputs,
                               const struct plan *plan, const struct description *description)
{
    size_t sources_bytes = inputs->source_count * sizeof *inputs->sources;
    struct merger *merger = block_new(payer, sizeof *merger + plan->count * sizeof *merger->slices +
                                                 inputs->count * sizeof(keel_batch *) +
                                                 sources_bytes + description_bytes(description));
    if (!merger)
        return NULL;
    memset(&merger->id, 0, sizeof *merger - offsetof(struct merger, id));
    merger->id = id_next();
    merger->shape = inputs->batches[0]->shape;
    atomic_init(&merger->claimed_at_ns, UINT64_MAX / 2); /* Not stalled before its first claim. */
    merger->slice_count = plan->count;
    merger->last_stage = plan->whole;
    for (size_t i = 0; i < plan->count; i++)
        merger->slices[i] = (struct slice){plan->cuts[i], NULL};
    merger->inputs = (keel_batch **)&merger->slices[plan->count];
    merger->input_count = inputs->count;
    for (size_t i = 0; i < inputs->count; i++)
        merger->inputs[i] = keel_batch_retain(inputs->batches[i]);
    merger->first_input = inputs->batches[0]->id;
    merger->sources = memcpy(&merger->inputs[inputs->count], inputs->sources, sources_bytes);
    merger->source_count = inputs->source_count;
    merger->description =
        description_copy((keel_time *)&merger->sources[inputs->source_count], description);
    merger->earlier = inputs->earlier;
    merger->earlier_rows = inputs->count == 1 ? inputs->batches[0]->merged_rows : 0;
    merger->source_rows =
        inputs->totals.rows - (inputs->earlier ? inputs->earlier->totals.rows : 0);
    merger->output = inputs->output;
    tally_add(&merger->memory, block_footprint(&merger->block));
    return merger;
}

keel_status merger_new(struct merger **merger, struct sink *sink, struct merge_counters *counters,
                       keel_batch *const *inputs, size_t count, struct merge_terms terms)
{
    struct payer payer = {inputs[0]->block.account, BLOCK_WORKSPACE};
    uint64_t buffer[BUFFER_WORDS / 8];
    struct scratch scratch;
    scratch_init(&scratch, payer, buffer, sizeof buffer);
    struct inputs in = {.batches = inputs, .count = count};
    keel_status status = gather_sources(&in, &scratch);
    output_init(&in.output, sink, inputs, count, &in.totals,
                in.earlier ? in.earlier->totals.memory.capacity : 0);
    struct plan plan = {0};
    if (status == KEEL_OK)
        status = plan_slices(&plan, inputs[0]->shape, &scratch, in.sources, in.source_count,
                             stage_bytes_for(&in));
    if (status == KEEL_OK) {
        struct description description = {inputs[0]->description.lower,
                                          inputs[count - 1]->description.upper, terms.since};
        *merger = assemble(payer, &in, &plan, &description);
        status = *merger ? KEEL_OK : KEEL_E_MEMORY;
    }
    scratch_clear(&scratch);
    TRY(status);
    (*merger)->since_rank = terms.since_rank;
    (*merger)->probed = terms.probed;
    (*merger)->counters = counters;
    return KEEL_OK;
}

/* What fills the slot of a slice that left no rows. */
static struct run *no_rows(struct merger *merger)
{
    return (struct run *)(void *)merger;
}

bool merger_slot(struct run **run, struct merger *merger, size_t slice)
{
    /* Acquire: pairs with the release in fill_slot(), so whoever sees the slot sees its chunks. */
    struct run *slot = atomic_load_explicit(&merger->slices[slice].slot, memory_order_acquire);
    *run = slot == no_rows(merger) ? NULL : slot;
    return slot != NULL;
}

void merger_release(struct merger *merger)
{
    if (!merger || !block_drop(&merger->block))
        return;
    for (size_t i = 0; i < merger->slice_count; i++) {
        struct run *run = NULL;
        merger_slot(&run, merger, i);
        run_release(run);
    }
    for (size_t i = 0; i < merger->input_count; i++)
        keel_batch_release(merger->inputs[i]);
    keel_batch *result = RELAXED_LOAD(&merger->result);
    output_clear(&merger->output, result);
    keel_batch_release(result);
    rcu_free(&merger->block);
}

/* Moves each source's `at`, or its `end`, to where a slice ends. */
static keel_status seek_cut(struct source *sources, const struct merger *merger, size_t slice,
                            bool end)
{
    if (slice == SIZE_MAX || (merger->last_stage && slice + 1 == merger->slice_count))
        return KEEL_OK;
    const struct shape *shape = merger->shape;
    struct cut cut = merger->slices[slice].end;
    struct boundary boundary = {.after = true};
    TRY(run_pair(&boundary.pair, shape, merger->sources[cut.source].run, cut.last));
    for (size_t i = 0; i < merger->source_count; i++)
        TRY(run_seek(end ? &sources[i].end : &sources[i].at, shape, sources[i].run, &boundary));
    return KEEL_OK;
}

keel_status merger_sources(struct source *sources, const struct merger *merger, size_t after,
                           size_t last)
{
    for (size_t i = 0; i < merger->source_count; i++)
        sources[i] = source_of(merger->sources[i].run, merger->sources[i].epoch);
    TRY(seek_cut(sources, merger, after, false));
    return seek_cut(sources, merger, last, true);
}

static keel_status build_slice(struct run **run, struct rewrite *rewrite,
                               const struct merger *merger, size_t slice)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_WORKSPACE}, buffer,
                 sizeof buffer);
    rewrite->sources = scratch_take(&scratch, merger->source_count * sizeof *rewrite->sources);
    keel_status status = rewrite->sources
                             ? merger_sources(rewrite->sources, merger, slice - 1, slice)
                             : KEEL_E_MEMORY;
    if (status == KEEL_OK)
        status = rewrite_run(run, rewrite, &scratch);
    scratch_clear(&scratch);
    return status;
}

static bool fill_slot(struct merger *merger, size_t slice, struct run *run)
{
    struct run *empty = NULL;
    /* Release: pairs with the acquire in merger_slot(). */
    return atomic_compare_exchange_strong_explicit(&merger->slices[slice].slot, &empty,
                                                   run ? run : no_rows(merger),
                                                   memory_order_release, memory_order_relaxed);
}

/* Moves a slice that won its slot from workspace to the merger's figures. */
static void count_slice(struct merger *merger, struct run *run, const struct rewrite *rewrite,
                        const struct placement *placement)
{
    if (run) {
        keel_footprint memory = run->totals.memory;
        footprint_subtract(&memory, placement->reused);
        run_settle(run);
        tally_add(&merger->memory, memory);
        RELAXED_ADD(&merger->output_rows, run->totals.rows);
        RELAXED_ADD(&merger->file_bytes, run->totals.file_bytes);
    }
    RELAXED_ADD(&merger->merged_rows, rewrite->input_rows);
    RELAXED_ADD(&merger->counters->merged_updates, rewrite->input_rows);
    RELAXED_ADD(&merger->counters->chunks_moved, rewrite->reused_chunks);
    RELAXED_ADD(&merger->counters->diff_wraps, rewrite->wraps);
}

/* Sets `*last` if this was the last slot to be filled. */
static keel_status merge_slice(uint64_t *spent, bool *last, struct merger *merger, size_t slice)
{
    SEAM_PAUSE(PAUSE_SLICE_CLAIMED);
    struct placement placement = {.output = &merger->output};
    struct rewrite rewrite = {
        .shape = merger->shape,
        .selection.floor = frontier_floor(merger->description.since),
        .source_count = merger->source_count,
        .run_rows = merger_input_rows(merger),
        .reuse = true,
        .probed = merger->probed,
        .is_part = merger->earlier || merger->slice_count > 1,
        .is_slice = true,
        .place = output_place,
        .context = &placement,
    };
    struct run *run = NULL;
    keel_status status = build_slice(&run, &rewrite, merger, slice);
    *spent += rewrite.input_rows;
    SEAM_PAUSE(PAUSE_SLICE_BUILT);
    if (status == KEEL_OK && fill_slot(merger, slice, run)) {
        count_slice(merger, run, &rewrite, &placement);
        /* Acquire-release: pairs with itself, so the last thread here sees every slot. */
        *last = atomic_fetch_add_explicit(&merger->filled, 1, memory_order_acq_rel) + 1 ==
                merger->slice_count;
    } else {
        run_release(run);
        output_undo(&placement);
        if (!merger_slot(&run, merger, slice))
            return status;
        RELAXED_ADD(&merger->counters->slices_discarded, 1);
        PROBE(slice_discarded, merger->shape->spine_name, merger->id, slice);
    }
    PROBE(merge_slice, merger->shape->spine_name, merger->id, rewrite.input_rows);
    SEAM_PAUSE(PAUSE_SLICE_FILLED);
    return KEEL_OK;
}

static size_t first_missing(struct merger *merger)
{
    size_t slice = 0;
    struct run *run = NULL;
    while (slice < merger->slice_count && merger_slot(&run, merger, slice))
        slice++;
    return slice;
}

keel_status merger_step(struct merge_step *step, struct merger *merger, bool redo, uint64_t now_ns)
{
    *step = (struct merge_step){0};
    /* Stamped before the claim, so that a thread which stops just after it is seen to stall. */
    RELAXED_STORE(&merger->claimed_at_ns, now_ns);
    size_t slice = merger_has_unclaimed(merger) ? RELAXED_ADD(&merger->claimed, 1) : SIZE_MAX;
    if (slice >= merger->slice_count) {
        if (!redo)
            return KEEL_OK;
        slice = first_missing(merger);
        RELAXED_ADD(&merger->counters->slices_helped, 1);
        PROBE(slice_helped, merger->shape->spine_name, merger->id, slice);
    }
    step->claimed = true;
    step->complete = slice == merger->slice_count;
    return step->complete ? KEEL_OK : merge_slice(&step->spent, &step->complete, merger, slice);
}

keel_merger_info merger_info(const struct merger *merger)
{
    return (keel_merger_info){
        .struct_size = sizeof(keel_merger_info),
        .id = merger->id,
        .description = description_export(&merger->description),
        .first_input = merger->first_input,
        .inputs = merger->input_count,
        .input_updates = merger_input_rows(merger),
        .merged_updates = merger->earlier_rows + RELAXED_LOAD(&merger->merged_rows),
        .output_updates = RELAXED_LOAD(&merger->output_rows),
        .slices = merger->slice_count,
        .slices_done = RELAXED_LOAD(&merger->filled),
        .memory = tally_read(&merger->memory),
        .file_bytes = RELAXED_LOAD(&merger->file_bytes),
    };
}
