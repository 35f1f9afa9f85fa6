#include "spine/swap.h"

#include "alloc/probe.h"
#include "spine/failure.h"
#include "spine/merge/result.h"

static void note_peak(keel_spine *spine, struct merge_counters *counters)
{
    keel_footprint total = {0};
    const struct version *version = state_enter(&spine->state);
    for (size_t i = 0; version && i < version->merger_count; i++)
        footprint_add(&total, tally_read(&version->mergers[i].merger->memory));
    state_leave(&spine->state);
    tally_raise(&counters->peak_memory, total);
}

static void announce_end(keel_spine *spine, struct merger *merger, keel_status status)
{
    RELAXED_STORE(&merger->ended, true);
    keel_event event = {.kind = KEEL_EVENT_MERGE_ENDED,
                        .spine = spine,
                        .id = merger->id,
                        .updates = merger_input_rows(merger),
                        .status = status};
    spine->owner->notify(spine->owner, &event);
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
static void fail(keel_spine *spine, struct merger *merger, keel_status status)
{
    if (RELAXED_LOAD(&merger->ended))
        return;
    spine_fail(spine, status);
    RELAXED_STORE(&merger->redos, 0);
    struct removal removal = {merger, false};
    if (spine_change(spine, edit_remove, &removal) == KEEL_OK && removal.removed)
        announce_end(spine, merger, status);
}

struct swap {
    struct merger *merger;
    keel_batch *result;
    bool done;
};

static keel_status edit_swap(struct draft *draft, void *context)
{
    struct swap *swap = context;
    struct batch_range inputs = draft_end_merger(draft, swap->merger);
    swap->done = inputs.count != 0;
    if (!swap->done)
        return KEEL_OK;
    batch_settle(swap->result);
    return draft_swap(draft, inputs, swap->merger, swap->result);
}

static void announce_swap(keel_spine *spine, struct merger *merger, const keel_batch *result)
{
    struct merge_counters *counters = merger->counters;
    RELAXED_ADD(&counters->merges, 1);
    if (!result->stage)
        RELAXED_ADD(result->totals.file_bytes ? &counters->outputs_spilled
                                              : &counters->outputs_retained,
                    1);
    PROBE(swap, spine->shape.spine_name, merger->id, result->totals.rows);
    for (size_t i = 0; i < merger->input_count; i++)
        spine_notify(spine, KEEL_EVENT_BATCH_DROPPED, merger->inputs[i]->id,
                     merger->inputs[i]->totals.rows);
    spine_notify(spine, KEEL_EVENT_BATCH_ADDED, result->id, result->totals.rows);
    announce_end(spine, merger, KEEL_OK);
}

static void announce_spill(keel_spine *spine, struct merger *merger)
{
    if (!output_take_spill_news(&merger->output))
        return;
    PROBE(spill, spine->shape.spine_name, merger->id, RELAXED_LOAD(&merger->output.retained_bytes));
    spine_notify(spine, KEEL_EVENT_SPILL, merger->id, 0);
}

/* Racing threads may each come here, and the swap happens once. */
static keel_status swap_in(struct spent *spent, keel_spine *spine, struct merger *merger)
{
    struct swap swap = {.merger = merger};
    TRY(merger_result(&swap.result, spent, merger));
    announce_spill(spine, merger);
    SEAM_PAUSE(PAUSE_MERGE_CHECKED);
    TRY(spine_change(spine, edit_swap, &swap));
    if (swap.done)
        announce_swap(spine, merger, swap.result);
    return KEEL_OK;
}

struct spent spine_advance_merger(keel_spine *spine, struct merger *merger, unsigned redo)
{
    uint64_t start_ns = clock_ns();
    struct merge_step step;
    keel_status status = merger_step(&step, merger, redo, start_ns);
    if (!step.claimed)
        return (struct spent){.fuel = 1};
    if (status == KEEL_OK) {
        note_peak(spine, merger->counters);
        announce_spill(spine, merger);
    }
    if (status == KEEL_OK && step.complete)
        status = swap_in(&step.spent, spine, merger);
    if (status != KEEL_OK)
        fail(spine, merger, status);
    RELAXED_ADD(&merger->counters->merge_nanoseconds, clock_ns() - start_ns);
    return (struct spent){max_u64(step.spent.fuel, 1), step.spent.written_bytes};
}
