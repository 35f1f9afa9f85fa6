#include "spine/merge/merger.h"

#include "alloc/probe.h"
#include "alloc/rcu.h"
#include "spine/stream/rewrite.h"

enum {
    /* A stage's output and its input are in memory together, so this sets the peak. */
    STAGES = 12,
    MIN_STAGE_BYTES = 2 * 1024 * 1024,
    /* Threads meet at the end of each stage, so in memory each worker past two lengthens it by a
     * share of the merge and a fixed amount. */
    WORKER_SHARE = 128,
    WORKER_BYTES = 1024 * 1024,
    STAGE_CHUNKS_PER_RUN = 4, /* The end of a stage rewrites one. */
    /* There it also makes files, so it is longer, as far as it stays a small part of the spine. */
    MIN_FILE_STAGE_CHUNKS_PER_RUN = 8,
    FILE_STAGE_CHUNKS_PER_RUN = 32,
    EVACUATIONS = 128, /* To copy all of a batch. Each takes about as long as its swap does. */
    BUFFER_WORDS = 2048,
};

/* A merger that is being planned. */
struct blueprint {
    keel_batch *const *inputs;
    size_t input_count;
    struct input_run *runs;
    size_t run_count;
    struct merge_terms terms;
    uint64_t source_rows;
    bool ranged;
    struct plan plan;
    struct output output;
};

static keel_status gather_runs(struct blueprint *blueprint, struct scratch *scratch)
{
    size_t parts = 0;
    for (size_t i = 0; i < blueprint->input_count; i++)
        parts += blueprint->inputs[i]->part_count;
    blueprint->runs = scratch_take(scratch, parts * sizeof *blueprint->runs);
    if (!blueprint->runs)
        return KEEL_E_MEMORY;
    uint32_t epoch = 0;
    for (size_t i = 0; i < blueprint->input_count; i++) {
        const keel_batch *batch = blueprint->inputs[i];
        for (const struct part *part = batch->parts; part < batch->parts + batch->part_count;
             part++)
            blueprint->runs[blueprint->run_count++] =
                (struct input_run){part, batch, epoch + part->epoch};
        epoch += batch_epochs(batch);
    }
    return KEEL_OK;
}

static void resume(struct merge_terms *terms, const keel_batch *batch)
{
    const struct stage *stage = batch->stage;
    terms->first_run = stage->first_run;
    terms->run_count = stage->run_count;
    terms->charge = stage->charge;
    terms->thorough = stage->thorough;
    terms->range = (struct key_range){0};
    if (stage->output_chunks != 0) {
        uint32_t last = stage->output_chunks - 1;
        const struct run *base = batch->parts[stage->first_run].run;
        terms->range.from = (struct cut){CUT_AFTER, 0, {last, base->entries[last].rows - 1U}};
    }
}

/* Whether the runs on both sides of a boundary are the work of writers over one interval. */
static bool splits_epoch(const struct input_run *runs, size_t count, size_t boundary)
{
    return boundary != 0 && boundary < count && runs[boundary - 1].epoch == runs[boundary].epoch;
}

/* Order-sensitive diffs of one epoch compose by their stored times. So a merge that takes only some
 * of an epoch's runs takes no others, and leaves their times as they are. */
static bool keeps_times(const struct shape *shape, const struct input_run *runs, size_t count,
                        const struct merge_terms *terms)
{
    size_t end = terms->first_run + terms->run_count;
    bool splits = shape->ordered &&
                  (splits_epoch(runs, count, terms->first_run) || splits_epoch(runs, count, end));
    assert(!splits || terms->run_count == 0 || runs[terms->first_run].epoch == runs[end - 1].epoch);
    return splits;
}

static void whole_sources(struct source *sources, const struct input_run *runs,
                          const struct merge_terms *terms)
{
    for (size_t i = 0; i < terms->run_count; i++) {
        const struct input_run *run = &runs[terms->first_run + i];
        sources[i] = source_of(run->part->run, run->epoch);
    }
}

/* A batch that is on its way to a file frees nothing by going in stages. */
static uint64_t stage_bytes_for(const struct blueprint *blueprint, const struct source *sources)
{
    size_t count = blueprint->terms.run_count;
    if (blueprint->input_count == 1 && blueprint->inputs[0]->overdrawn)
        return UINT64_MAX;
    uint64_t bytes = 0;
    uint64_t file_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += totals_bytes(&sources[i].run->totals);
        file_bytes += sources[i].run->totals.file_bytes;
    }
    uint64_t least = count * STAGE_CHUNKS_PER_RUN * FRAME_BYTES;
    uint64_t further_workers = max_u64(blueprint->terms.workers, 2) - 2;
    uint64_t more = file_bytes == 0 ? further_workers * (bytes / WORKER_SHARE + WORKER_BYTES) : 0;
    if (file_bytes > bytes / 2)
        least = max_u64(count * MIN_FILE_STAGE_CHUNKS_PER_RUN * FRAME_BYTES,
                        min_u64(count * FILE_STAGE_CHUNKS_PER_RUN * FRAME_BYTES,
                                blueprint->terms.spine_file_bytes / STAGES));
    uint64_t stage = max_u64(bytes / STAGES, max_u64(least, MIN_STAGE_BYTES)) + more;
    /* The peak may reach two stages. If that is everything, a second stage saves nothing. */
    return SEAM_LIMIT(stage_bytes, more != 0 && stage >= bytes / 2 ? UINT64_MAX : stage);
}

static uint64_t run_bytes_of(const struct merge_terms *terms, const struct source *sources)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < terms->run_count; i++)
        bytes += totals_bytes(&sources[i].run->totals);
    return bytes;
}

static keel_status draw_up(struct blueprint *blueprint, struct scratch *scratch, struct sink *sink)
{
    const keel_batch *first = blueprint->inputs[0];
    struct merge_terms *terms = &blueprint->terms;
    blueprint->ranged = terms->range.from.kind != CUT_NONE || terms->range.to.kind != CUT_NONE;
    if (first->stage)
        resume(terms, first);
    TRY(gather_runs(blueprint, scratch));
    struct source *sources = scratch_take(scratch, terms->run_count * sizeof *sources);
    if (!sources)
        return KEEL_E_MEMORY;
    whole_sources(sources, blueprint->runs, terms);
    TRY(sources_narrow(sources, terms->run_count, first->shape, terms->range));
    for (size_t i = 0; i < terms->run_count; i++)
        blueprint->source_rows += source_rows(&sources[i], sources[i].end);
    struct plan *plan = &blueprint->plan;
    uint64_t run_bytes = sink ? run_bytes_of(terms, sources) : 0;
    uint64_t file_bytes =
        sink ? placement_file_bytes(run_bytes, terms->spine_file_bytes) : UINT64_MAX;
    TRY(plan_slices(
        plan, first->shape, scratch, sources, terms->run_count,
        (struct plan_terms){stage_bytes_for(blueprint, sources), file_bytes, terms->workers}));
    if (terms->evacuates)
        plan->bytes = max_u64(first->totals.file_bytes / EVACUATIONS,
                              SEAM_LIMIT(stage_bytes, MIN_STAGE_BYTES));
    if (plan->whole)
        plan->cuts[plan->count - 1] = terms->range.to;
    TRY(output_init(&blueprint->output, scratch, sink, blueprint->inputs, blueprint->input_count,
                    blueprint->source_rows, plan->bytes));
    blueprint->output.is_large = placement_is_large(run_bytes);
    blueprint->output.spilling_share = placement_spilling_share(sink, run_bytes);
    blueprint->output.is_minor = placement_is_minor(run_bytes, terms->spine_file_bytes);
    if (sink)
        blueprint->output.slice_files =
            (uint32_t)max_u64(min_u64(plan->bytes / file_bytes, plan->count), 1);
    return KEEL_OK;
}

static void *append(char **tail, const void *items, size_t bytes)
{
    void *copy = *tail;
    *tail += bytes;
    return bytes != 0 ? memcpy(copy, items, bytes) : copy;
}

static struct totals earlier_output(const keel_batch *batch)
{
    struct totals totals = {0};
    for (uint32_t i = 0; batch->stage && i < batch->stage->output_chunks; i++) {
        const struct run *run = batch->parts[batch->stage->first_run].run;
        run_prefetch(run, i, offsetof(struct chunk, summary.repeats));
        const struct chunk *chunk = run->entries[i].chunk;
        totals.rows += chunk->summary.rows;
        totals.file_bytes += chunk->file ? chunk_stored_bytes(chunk) : 0;
        footprint_add(&totals.memory, block_footprint(&chunk->block));
    }
    return totals;
}

static struct merger *assemble(struct payer payer, const struct blueprint *blueprint)
{
    const struct plan *plan = &blueprint->plan;
    const struct merge_terms *terms = &blueprint->terms;
    const keel_batch *first = blueprint->inputs[0];
    struct description description = {
        first->description.lower, blueprint->inputs[blueprint->input_count - 1]->description.upper,
        terms->since};
    size_t inputs_bytes = blueprint->input_count * sizeof(keel_batch *);
    size_t runs_bytes = blueprint->run_count * sizeof *blueprint->runs;
    size_t files_bytes = blueprint->output.evacuated.count * sizeof(struct file_share);
    size_t outputs = output_file_count(&blueprint->output);
    struct merger *merger =
        block_new(payer, sizeof *merger + plan->count * sizeof *merger->slices + inputs_bytes +
                             runs_bytes + files_bytes + outputs * sizeof *merger->output.files +
                             description_bytes(&description));
    if (!merger)
        return NULL;
    memset(&merger->id, 0, sizeof *merger - offsetof(struct merger, id));
    merger->id = id_next();
    merger->shape = first->shape;
    atomic_init(&merger->claimed_at_ns, UINT64_MAX / 2); /* Not stalled before its first claim. */
    merger->slice_count = plan->count;
    for (size_t i = 0; i < plan->count; i++)
        merger->slices[i] = (struct slice){.end = plan->cuts[i]};
    char *tail = (char *)&merger->slices[plan->count];
    merger->inputs = append(&tail, blueprint->inputs, inputs_bytes);
    merger->input_count = blueprint->input_count;
    for (size_t i = 0; i < merger->input_count; i++)
        keel_batch_retain(merger->inputs[i]);
    merger->first_input = first->id;
    merger->runs = append(&tail, blueprint->runs, runs_bytes);
    merger->run_count = blueprint->run_count;
    merger->output = blueprint->output;
    merger->output.evacuated.items = append(&tail, blueprint->output.evacuated.items, files_bytes);
    merger->output.files = (void *)tail;
    for (size_t i = 0; i < outputs; i++, tail += sizeof *merger->output.files)
        atomic_init(&merger->output.files[i], NULL);
    merger->description = description_copy((void *)tail, &description);
    merger->terms = *terms;
    merger->terms.since = merger->description.since;
    tombstones_retain(terms->tombstones);
    merger->earlier_rows = first->stage ? first->stage->merged_rows : 0;
    merger->earlier = earlier_output(first);
    merger->source_rows = blueprint->source_rows;
    merger->ranged = blueprint->ranged;
    merger->last_stage = plan->whole || blueprint->ranged;
    merger->all_keys = plan->whole && !blueprint->ranged && terms->range.from.kind == CUT_NONE;
    merger->advances = !keeps_times(first->shape, merger->runs, merger->run_count, terms);
    merger->expires = terms->oldest && terms->first_run == 0 && merger->advances &&
                      (terms->filter.call || shape_has_delete_markers(first->shape));
    tally_add(&merger->memory, block_footprint(&merger->block));
    return merger;
}

keel_status merger_new(struct merger **merger, struct sink *sink, struct merge_counters *counters,
                       keel_batch *const *inputs, size_t count, const struct merge_terms *terms)
{
    struct payer payer = {inputs[0]->block.account, BLOCK_WORKSPACE};
    uint64_t buffer[BUFFER_WORDS / 4];
    struct scratch scratch;
    scratch_init(&scratch, payer, buffer, sizeof buffer);
    struct blueprint blueprint = {.inputs = inputs, .input_count = count, .terms = *terms};
    keel_status status = draw_up(&blueprint, &scratch, sink);
    if (status == KEEL_OK && !(*merger = assemble(payer, &blueprint)))
        status = KEEL_E_MEMORY;
    scratch_clear(&scratch);
    TRY(status);
    (*merger)->counters = counters;
    return KEEL_OK;
}

/* A slot holds its run, or the merger itself if there is none. Where rows expire it holds one of
 * these, since two threads that do one slice need not drop the same rows. */
struct expired_slice {
    struct block block;
    struct run *run;
    struct dropped dropped;
};

struct slice_output merger_slot(struct merger *merger, size_t slice)
{
    /* Acquire: pairs with the release in fill_slot(), so whoever sees the slot sees its chunks. */
    void *slot = atomic_load_explicit(&merger->slices[slice].slot, memory_order_acquire);
    const struct expired_slice *expired = slot;
    if (slot && merger->expires)
        return (struct slice_output){expired->run, &expired->dropped, true};
    return (struct slice_output){slot == merger ? NULL : slot, NULL, slot != NULL};
}

void merger_release(struct merger *merger)
{
    if (!merger || !block_drop(&merger->block))
        return;
    for (size_t i = 0; i < merger->slice_count; i++) {
        struct slice_output output = merger_slot(merger, i);
        run_release(output.run);
        if (output.dropped)
            block_free(RELAXED_LOAD(&merger->slices[i].slot));
    }
    for (size_t i = 0; i < merger->input_count; i++)
        keel_batch_release(merger->inputs[i]);
    keel_batch *result = RELAXED_LOAD(&merger->result);
    output_clear(&merger->output, result);
    keel_batch_release(result);
    tombstones_release(merger->terms.tombstones);
    rcu_free(&merger->block);
}

keel_status merger_sources(struct source *sources, const struct merger *merger, size_t first,
                           size_t end)
{
    whole_sources(sources, merger->runs, &merger->terms);
    struct key_range range = {first == 0 ? merger->terms.range.from : merger->slices[first - 1].end,
                              merger->slices[end - 1].end};
    return sources_narrow(sources, merger->terms.run_count, merger->shape, range);
}

/* Replaces the sources with their visible parts. */
static keel_status hide_rows(struct rewrite *rewrite, const struct merger *merger,
                             struct scratch *scratch)
{
    const struct merge_terms *terms = &merger->terms;
    struct source *visible =
        scratch_take(scratch, terms->run_count * (terms->tombstones->count + 1) * sizeof *visible);
    if (!visible)
        return KEEL_E_MEMORY;
    size_t count = 0;
    for (size_t i = 0; i < terms->run_count; i++)
        TRY(source_split(visible, &count, &rewrite->sources[i], terms->tombstones,
                         merger->runs[terms->first_run + i].batch));
    rewrite->sources = visible;
    rewrite->source_count = count;
    return KEEL_OK;
}

/* About what a slice's output will keep in memory. */
static size_t expected_bytes(const struct merger *merger, const struct rewrite *rewrite)
{
    uint64_t bytes = 0;
    for (size_t i = 0; !output_is_spilled(&merger->output) && i < rewrite->source_count; i++) {
        const struct source *source = &rewrite->sources[i];
        const struct totals *totals = &source->run->totals;
        bytes += totals->memory.size / totals->rows * source_rows(source, source->end);
    }
    return bytes;
}

static keel_status build_slice(struct run **run, struct rewrite *rewrite,
                               const struct merger *merger, size_t slice)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){merger->block.account, BLOCK_WORKSPACE}, buffer,
                 sizeof buffer);
    rewrite->source_count = merger->terms.run_count;
    rewrite->sources = scratch_take(&scratch, rewrite->source_count * sizeof *rewrite->sources);
    keel_status status = rewrite->sources
                             ? merger_sources(rewrite->sources, merger, slice, slice + 1)
                             : KEEL_E_MEMORY;
    if (status == KEEL_OK && merger->terms.tombstones)
        status = hide_rows(rewrite, merger, &scratch);
    if (status == KEEL_OK) {
        block_reserve_begin(merger->block.account, expected_bytes(merger, rewrite));
        status = rewrite_run(run, rewrite, &scratch);
        block_reserve_end();
    }
    scratch_clear(&scratch);
    return status;
}

/* Sets `*won` unless another thread was first. */
static keel_status fill_slot(bool *won, struct merger *merger, size_t slice, struct run *run,
                             const struct expiry *expiry)
{
    void *contents = run ? (void *)run : merger;
    struct expired_slice *expired = NULL;
    if (expiry) {
        contents = expired =
            block_new((struct payer){merger->block.account, BLOCK_WORKSPACE}, sizeof *expired);
        if (!expired)
            return KEEL_E_MEMORY;
        expired->run = run;
        expired->dropped = expiry->dropped;
    }
    /* Release: pairs with the acquire in merger_slot(). */
    *won = atomic_compare_exchange_strong_explicit(&merger->slices[slice].slot, &(void *){NULL},
                                                   contents, memory_order_release,
                                                   memory_order_relaxed);
    if (expired && *won) {
        block_set_state(&expired->block, BLOCK_SETTLED);
        tally_add(&merger->memory, block_footprint(&expired->block));
    } else if (expired) {
        block_free(&expired->block);
    }
    return KEEL_OK;
}

static void count_if_any(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount != 0)
        RELAXED_ADD(counter, amount);
}

/* Moves a slice that won its slot from workspace to the merger's figures. */
static void count_slice(struct merger *merger, struct run *run, const struct rewrite *rewrite,
                        const struct placement *placement)
{
    if (run) {
        keel_footprint memory = run->totals.memory;
        footprint_subtract(&memory, placement->reused);
        run_settle(run);
        output_lease(&merger->output, run);
        tally_add(&merger->memory, memory);
        RELAXED_ADD(&merger->output_rows, run->totals.rows);
        count_if_any(&merger->file_bytes, placement->file_bytes);
        RELAXED_ADD(&merger->written_bytes, placement->written_bytes);
        RELAXED_ADD(&merger->counters->written_bytes, placement->written_bytes);
    }
    if (RELAXED_LOAD(&merger->redos) != 0)
        RELAXED_STORE(&merger->redos, 0);
    RELAXED_ADD(&merger->merged_rows, rewrite->input_rows);
    RELAXED_ADD(&merger->counters->merged_updates, rewrite->input_rows);
    count_if_any(&merger->counters->chunks_moved, rewrite->reused_chunks);
    count_if_any(&merger->counters->diff_wraps, rewrite->wraps);
}

static uint32_t file_of_slice(const struct merger *merger, size_t slice)
{
    assert(slice < merger->slice_count);
    return (uint32_t)(slice * merger->output.slice_files / merger->slice_count);
}

/* Gives up a file's descriptor once all its slices are done. The last file stays open for the
 * result, which also finishes any that two racing threads have both missed. */
static keel_status finish_file(struct merger *merger, uint32_t file)
{
    size_t files = merger->output.slice_files;
    if (file + 1 >= files)
        return KEEL_OK;
    for (size_t slice = (file * merger->slice_count + files - 1) / files;
         file_of_slice(merger, slice) == file; slice++)
        if (!merger_slot(merger, slice).filled)
            return KEEL_OK;
    return output_finish_file(&merger->output, file);
}

/* Sets `*last` if this was the last slot to be filled. */
static keel_status merge_slice(struct spent *spent, bool *last, struct merger *merger, size_t slice)
{
    SEAM_PAUSE(PAUSE_SLICE_CLAIMED);
    struct placement placement = {.output = &merger->output};
    if (merger->output.slice_files > 1)
        placement.file = file_of_slice(merger, slice);
    const struct merge_terms *terms = &merger->terms;
    struct expiry expiry = {terms->filter, terms->since, DROPPED_NONE};
    struct rewrite rewrite = {
        .shape = merger->shape,
        .selection.floor = frontier_floor(merger->advances ? terms->since : frontier_start),
        .run_rows = max_u64(merger_input_rows(merger),
                            terms->run_count ? merger->runs[terms->first_run].part->rows : 0),
        .reuse = !merger->expires || !(terms->filter.call || terms->thorough),
        .probed = terms->probed,
        .for_file = merger->output.is_large && output_is_spilled(&merger->output),
        .spilling_share = merger->output.spilling_share,
        .is_part = !merger->all_keys || merger->slice_count > 1,
        .is_slice = true,
        .place = output_place,
        .context = &placement,
        .expiry = merger->expires ? &expiry : NULL,
    };
    struct run *run = NULL;
    keel_status status = build_slice(&run, &rewrite, merger, slice);
    *spent = (struct spent){rewrite.input_rows, placement.written_bytes};
    SEAM_PAUSE(PAUSE_SLICE_BUILT);
    bool won = false;
    if (status == KEEL_OK)
        status = fill_slot(&won, merger, slice, run, rewrite.expiry);
    if (won) {
        count_slice(merger, run, &rewrite, &placement);
        /* Acquire-release: pairs with itself, so the last thread here sees every slot. */
        *last = atomic_fetch_add_explicit(&merger->filled, 1, memory_order_acq_rel) + 1 ==
                merger->slice_count;
        TRY(finish_file(merger, placement.file));
    } else {
        run_release(run);
        output_undo(&placement);
        if (!merger_slot(merger, slice).filled)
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
    while (slice < merger->slice_count && merger_slot(merger, slice).filled)
        slice++;
    return slice;
}

keel_status merger_step(struct merge_step *step, struct merger *merger, unsigned redo,
                        uint64_t now_ns)
{
    *step = (struct merge_step){0};
    /* Stamped before the claim, so that a thread which stops just after it is seen to stall. */
    RELAXED_STORE(&merger->claimed_at_ns, now_ns);
    size_t slice = merger_unclaimed(merger) != 0 ? RELAXED_ADD(&merger->claimed, 1) : SIZE_MAX;
    if (slice >= merger->slice_count) {
        if (redo == 0 ||
            !atomic_compare_exchange_strong_explicit(&merger->redos, &(unsigned){redo - 1}, redo,
                                                     memory_order_relaxed, memory_order_relaxed))
            return KEEL_OK;
        slice = first_missing(merger);
        RELAXED_ADD(&merger->counters->slices_helped, 1);
        PROBE(slice_helped, merger->shape->spine_name, merger->id, slice);
    }
    step->claimed = true;
    step->complete = slice == merger->slice_count;
    if (step->complete)
        return KEEL_OK;
    workspace_count_begin(&merger->slices[slice].workspace);
    keel_status status = merge_slice(&step->spent, &step->complete, merger, slice);
    workspace_count_end();
    return status;
}

static keel_footprint workspace_of(const struct merger *merger)
{
    keel_footprint sum = {0};
    for (size_t i = 0; i < min_size(RELAXED_LOAD(&merger->claimed), merger->slice_count); i++)
        footprint_add(&sum, footprint_at_least_zero(tally_read(&merger->slices[i].workspace)));
    return sum;
}

keel_merger_info merger_info(const struct merger *merger)
{
    keel_merger_info info = {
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
        .kept_runs = merger->run_count - merger->terms.run_count,
        .workspace = workspace_of(merger),
    };
    info.whole_output_updates = merger->earlier.rows + info.output_updates;
    info.whole_file_bytes = merger->earlier.file_bytes + info.file_bytes;
    info.whole_memory = merger->earlier.memory;
    footprint_add(&info.whole_memory, info.memory);
    footprint_add(&info.whole_memory, info.workspace);
    return info;
}
