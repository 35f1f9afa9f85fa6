#include "spine/merge/merger.h"

#include "alloc/probe.h"
#include "spine/merge/rewrite.h"

enum {
    /* A stage's output and its input are in memory together, so this sets the peak. */
    STAGES = 12,
    MIN_STAGE_BYTES = 2 * 1024 * 1024,
    SCRATCH_WORDS = 2048,
};

/* What a merger is made from. */
struct inputs {
    keel_batch *const *batches;
    size_t count;
    struct totals totals;
    struct part *sources;
    size_t source_count;
    struct run *earlier;
    bool to_file;
};

static keel_status gather_sources(struct inputs *inputs, struct pile *pile)
{
    size_t parts = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        parts += inputs->batches[i]->part_count;
        totals_add(&inputs->totals, &inputs->batches[i]->totals);
    }
    inputs->sources = pile_take(pile, parts * sizeof *inputs->sources);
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

/* Only a merge that stays in memory goes in stages. */
static uint64_t stage_bytes_for(const keel_spine *spine, const struct inputs *inputs)
{
    const struct sink *sink = spine->host->sink;
    uint64_t bytes = totals_bytes(&inputs->totals);
    if (inputs->to_file || inputs->totals.file_bytes != 0 || (sink && bytes > sink->ceiling_bytes))
        return UINT64_MAX;
    return SEAM_LIMIT(stage_bytes, max_u64(bytes / STAGES, MIN_STAGE_BYTES));
}

static struct merger *assemble(keel_spine *spine, const struct inputs *inputs,
                               const struct plan *plan, const struct description *description)
{
    size_t sources_bytes = inputs->source_count * sizeof *inputs->sources;
    struct merger *merger = block_new(spine_payer(spine, BLOCK_WORKSPACE),
                                      sizeof *merger + plan->count * sizeof *merger->slices +
                                          inputs->count * sizeof(keel_batch *) + sources_bytes +
                                          description_bytes(description));
    if (!merger)
        return NULL;
    memset(&merger->id, 0, sizeof *merger - offsetof(struct merger, id));
    merger->id = id_next();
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
    struct totals earlier = inputs->earlier ? inputs->earlier->totals : (struct totals){0};
    merger->source_rows = inputs->totals.rows - earlier.rows;
    output_init(&merger->output, spine, merger->id, inputs->to_file, earlier.memory.capacity);
    tally_add(&merger->memory, block_footprint(&merger->block));
    return merger;
}

keel_status merger_new(struct merger **merger, keel_batch *const *inputs, size_t count,
                       struct frontier since, uint64_t horizon)
{
    keel_spine *spine = spine_of(&inputs[0]->block);
    uint64_t scratch[SCRATCH_WORDS / 8];
    struct pile pile;
    pile_init(&pile, spine_payer(spine, BLOCK_WORKSPACE), scratch, sizeof scratch);
    struct inputs in = {.batches = inputs, .count = count};
    keel_status status = gather_sources(&in, &pile);
    in.to_file = output_needs_file(spine, &in.totals) ||
                 (spine->host->sink && count == 1 && inputs[0]->overdrawn);
    struct plan plan = {0};
    if (status == KEEL_OK)
        status = plan_slices(&plan, &spine->shape, &pile, in.sources, in.source_count,
                             stage_bytes_for(spine, &in));
    if (status == KEEL_OK) {
        struct description description = {inputs[0]->description.lower,
                                          inputs[count - 1]->description.upper, since};
        *merger = assemble(spine, &in, &plan, &description);
        if (*merger)
            (*merger)->horizon = horizon;
        else
            status = KEEL_E_MEMORY;
    }
    pile_clear(&pile);
    return status;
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
    /* The inputs' leases go first to an output that overdrew, or inserts would take them, and each
     * merge would raise the limit in effect. */
    keel_batch *result = RELAXED_LOAD(&merger->result);
    const struct account *account = merger->block.account;
    if (result && !spine_of(&merger->block)->host->sink &&
        RELAXED_LOAD(&account->arena->allowance.overdraft) != 0)
        batch_lease(result);
    keel_batch_release(result);
    output_clear(&merger->output);
    rcu_free(&merger->block);
}

/* Moves each source's `at`, or its `end`, to where a slice ends. */
static keel_status seek_cut(struct source *sources, const struct merger *merger, size_t slice,
                            bool end)
{
    if (slice == SIZE_MAX || (merger->last_stage && slice + 1 == merger->slice_count))
        return KEEL_OK;
    const struct shape *shape = &spine_of(&merger->block)->shape;
    struct cut cut = merger->slices[slice].end;
    struct probe probe = {.after = true};
    TRY(run_pair(&probe.pair, shape, merger->sources[cut.source].run, cut.last));
    for (size_t i = 0; i < merger->source_count; i++)
        TRY(run_seek(end ? &sources[i].end : &sources[i].at, shape, sources[i].run, &probe));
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
    uint64_t scratch[SCRATCH_WORDS];
    struct pile pile;
    pile_init(&pile, (struct payer){merger->block.account, BLOCK_WORKSPACE}, scratch,
              sizeof scratch);
    rewrite->sources = pile_take(&pile, merger->source_count * sizeof *rewrite->sources);
    keel_status status = rewrite->sources
                             ? merger_sources(rewrite->sources, merger, slice - 1, slice)
                             : KEEL_E_MEMORY;
    if (status == KEEL_OK)
        status = rewrite_run(run, rewrite, &pile);
    pile_clear(&pile);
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

static void note_peak(keel_spine *spine)
{
    keel_footprint total = {0};
    const struct version *version = version_enter(spine);
    for (size_t i = 0; version && i < version->merger_count; i++)
        footprint_add(&total, tally_read(&version->mergers[i].merger->memory));
    version_leave(spine);
    tally_raise(&spine->peak_mergers, total);
}

/* Moves a slice that won its slot from workspace to the merger's figures. */
static void count_slice(struct merger *merger, struct run *run, const struct rewrite *rewrite,
                        const struct placement *placement)
{
    keel_spine *spine = spine_of(&merger->block);
    if (run) {
        keel_footprint memory = run->totals.memory;
        footprint_subtract(&memory, placement->reused);
        run_settle(run);
        tally_add(&merger->memory, memory);
        RELAXED_ADD(&merger->output_rows, run->totals.rows);
        RELAXED_ADD(&merger->file_bytes, run->totals.file_bytes);
    }
    RELAXED_ADD(&merger->merged_rows, rewrite->input_rows);
    RELAXED_ADD(&spine->counters.merged_updates, rewrite->input_rows);
    RELAXED_ADD(&spine->counters.chunks_moved, rewrite->reused_chunks);
    RELAXED_ADD(&spine->counters.diff_wraps, rewrite->wraps);
    note_peak(spine);
}

/* Sets `*last` if this was the last slot to be filled. */
static keel_status merge_slice(uint64_t *spent, bool *last, struct merger *merger, size_t slice)
{
    keel_spine *spine = spine_of(&merger->block);
    SEAM_PAUSE(PAUSE_SLICE_CLAIMED);
    struct placement placement = {.output = &merger->output};
    struct rewrite rewrite = {
        .shape = &spine->shape,
        .selection.floor = frontier_floor(merger->description.since),
        .source_count = merger->source_count,
        .run_rows = merger->earlier_rows + merger->source_rows,
        .reuse = true,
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
        RELAXED_ADD(&spine->counters.slices_discarded, 1);
        PROBE(slice_discarded, spine->name, merger->id, slice);
    }
    PROBE(merge_slice, spine->name, merger->id, rewrite.input_rows);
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

void merger_announce_end(struct merger *merger, keel_status status)
{
    keel_spine *spine = spine_of(&merger->block);
    RELAXED_STORE(&merger->ended, true);
    keel_event event = {.kind = KEEL_EVENT_MERGE_ENDED,
                        .spine = spine,
                        .id = merger->id,
                        .updates = merger->earlier_rows + merger->source_rows,
                        .status = status};
    spine->host->notify(spine->host, &event);
}

struct removal {
    struct merger *merger;
    bool removed;
};

static keel_status edit_remove(struct draft *draft, void *context)
{
    struct removal *removal = context;
    removal->removed = draft_end_merger(draft, removal->merger).count != 0;
    return KEEL_OK;
}

/* If memory is too short even to remove the merger, it stays, and after a retry it is redone like
 * one whose thread has stalled. */
static void fail(struct merger *merger, keel_status status)
{
    keel_spine *spine = spine_of(&merger->block);
    if (RELAXED_LOAD(&merger->ended))
        return;
    spine_fail(spine, status);
    struct removal removal = {merger, false};
    if (version_change(spine, edit_remove, &removal) == KEEL_OK && removal.removed)
        merger_announce_end(merger, status);
}

uint64_t merger_advance(struct merger *merger, bool redo)
{
    struct spine_counters *counters = &spine_of(&merger->block)->counters;
    /* Stamped before the claim, so that a thread which stops just after it is seen to stall. */
    uint64_t start_ns = clock_ns();
    RELAXED_STORE(&merger->claimed_at_ns, start_ns);
    size_t slice = merger_has_unclaimed(merger) ? RELAXED_ADD(&merger->claimed, 1) : SIZE_MAX;
    redo &= slice >= merger->slice_count;
    if (redo) {
        slice = first_missing(merger);
        RELAXED_ADD(&counters->slices_helped, 1);
        PROBE(slice_helped, spine_of(&merger->block)->name, merger->id, slice);
    } else if (slice >= merger->slice_count) {
        return 1;
    }
    uint64_t spent = 0;
    bool last = slice == merger->slice_count;
    keel_status status = last ? KEEL_OK : merge_slice(&spent, &last, merger, slice);
    if (status == KEEL_OK && last)
        status = merger_finish(merger);
    if (status != KEEL_OK)
        fail(merger, status);
    RELAXED_ADD(&counters->merge_nanoseconds, clock_ns() - start_ns);
    return max_u64(spent, 1);
}

keel_merger_info merger_info(const struct merger *merger)
{
    return (keel_merger_info){
        .struct_size = sizeof(keel_merger_info),
        .id = merger->id,
        .description = description_export(&merger->description),
        .first_input = merger->first_input,
        .inputs = merger->input_count,
        .input_updates = merger->earlier_rows + merger->source_rows,
        .merged_updates = merger->earlier_rows + RELAXED_LOAD(&merger->merged_rows),
        .output_updates = RELAXED_LOAD(&merger->output_rows),
        .slices = merger->slice_count,
        .slices_done = RELAXED_LOAD(&merger->filled),
        .memory = tally_read(&merger->memory),
        .file_bytes = RELAXED_LOAD(&merger->file_bytes),
    };
}
