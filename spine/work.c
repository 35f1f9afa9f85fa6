#include "spine/work.h"

#include "alloc/probe.h"
#include "spine/failure.h"
#include "spine/swap.h"

#include <sched.h>

/* A slice takes well under a millisecond, so a thread that needs one done gives its claimant a
 * while: to redo it at once would nearly always be wasted, and would leave that thread behind,
 * pinning the inputs of later stages. After STALL_NS any thread redoes it, so that no garbage stays
 * for good. */
enum {
    PATIENCE_NS = 10 * 1000 * 1000,
    STALL_NS = 100 * 1000 * 1000,
};

/* At most one of `begin`, `merger` and `yield`. */
struct task {
    struct batch_range begin;
    struct merger *merger;
    bool redo;
    bool yield;
};

static bool task_exists(const struct task *task)
{
    return task->begin.count != 0 || task->merger || task->yield;
}

/* Considers the mergers that have any of `batches`. */
static struct task running_task(const struct version *version, struct batch_range batches,
                                struct effort effort)
{
    struct merger *smallest = NULL;
    struct merger *stalest = NULL;
    for (size_t i = 0; i < version->merger_count; i++) {
        struct merger *merger = version->mergers[i].merger;
        if (!mergers_use(&version->mergers[i], 1, batches) ||
            (effort.brief && merger_nears_stage_end(merger)))
            continue;
        if (!merger_has_unclaimed(merger)) {
            if (!stalest ||
                RELAXED_LOAD(&merger->claimed_at_ns) < RELAXED_LOAD(&stalest->claimed_at_ns))
                stalest = merger;
        } else if (!smallest || merger_rows_left(merger) < merger_rows_left(smallest)) {
            smallest = merger;
        }
    }
    bool needed = effort.redo && stalest && !smallest;
    if (stalest &&
        RELAXED_LOAD(&stalest->claimed_at_ns) + (needed ? PATIENCE_NS : STALL_NS) < clock_ns())
        return (struct task){.merger = stalest, .redo = true};
    return (struct task){.merger = smallest, .yield = needed};
}

static struct task compaction_task(const struct version *version, const struct compaction *goal)
{
    if (version->backlog == 0 || goal->inserts == 0)
        return (struct task){0};
    struct batch_range batches = {0, 0};
    for (uint64_t inserts = 0; inserts < goal->inserts && batches.count < version->backlog &&
                               batches.count <= MAX_INPUTS;)
        inserts += list_at(version->list, batches.count++)->inserts;
    const keel_batch *first = list_at(version->list, 0);
    if (batches.count == 1 && first->part_count <= 1 && first->merged_rows == 0 &&
        first->since_rank >= goal->since_rank)
        return (struct task){0};
    /* More than one merge can take is first brought down as usual. */
    if (batches.count > MAX_INPUTS && version->owed.count != 0)
        return (struct task){.begin = version->owed};
    batches.count = min_size(batches.count, MAX_INPUTS);
    if (version->merger_count == MAX_MERGERS)
        batches.count = version->list->totals.batches;
    if (mergers_use(version->mergers, version->merger_count, batches))
        return running_task(version, batches, (struct effort){.redo = true});
    for (size_t i = 0; i < batches.count; i++)
        if (list_at(version->list, i)->merged_rows != 0)
            return (struct task){.begin = {i, 1}};
    return (struct task){.begin = batches};
}

static struct task task_for(const struct version *version, struct effort effort)
{
    if (!version)
        return (struct task){0};
    if (effort.compaction)
        return compaction_task(version, effort.compaction);
    if (version->owed.count != 0)
        return (struct task){.begin = version->owed};
    if (version->merger_count != 0)
        return running_task(version, (struct batch_range){0, SIZE_MAX}, effort);
    return (struct task){.begin = effort.idle ? policy_idle(version) : (struct batch_range){0, 0}};
}

/* References that let a task go on outside its read section. */
struct task_refs {
    struct merger *merger;
    struct holds *holds;
    keel_batch *inputs[MAX_INPUTS];
    size_t count;
    bool behind_hold;
    bool probed;
};

/* Fails if the version has been replaced meanwhile. */
static bool task_refs_take(struct task_refs *refs, const struct version *version,
                           const struct task *task)
{
    if (task->merger) {
        refs->merger = block_try_retain(&task->merger->block) ? task->merger : NULL;
        return refs->merger != NULL;
    }
    if (!block_try_retain(&version->holds->block))
        return false;
    refs->holds = version->holds;
    refs->probed = read_ratio_is_probed(version->read_ratio);
    refs->behind_hold = task->begin.first >= version->backlog;
    list_read(refs->inputs, version->list, task->begin.first, task->begin.count);
    while (refs->count < task->begin.count && block_try_retain(&refs->inputs[refs->count]->block))
        refs->count++;
    return refs->count == task->begin.count;
}

static void task_refs_release_inputs(struct task_refs *refs)
{
    while (refs->count > 0)
        keel_batch_release(refs->inputs[--refs->count]);
    holds_release(refs->holds);
    refs->holds = NULL;
}

struct beginning {
    struct merger *merger;
    struct batch_range inputs;
    bool begun;
};

/* The inputs must still be where they were, and free. If not, another thread has made progress. */
static keel_status edit_begin(struct draft *draft, void *context)
{
    struct beginning *beginning = context;
    struct merger *merger = beginning->merger;
    struct batch_range inputs = beginning->inputs;
    beginning->begun = draft->merger_count < MAX_MERGERS &&
                       inputs.first + inputs.count <= draft->list->totals.batches &&
                       !mergers_use(draft->mergers, draft->merger_count, inputs);
    for (size_t i = 0; beginning->begun && i < inputs.count; i++)
        beginning->begun = list_at(draft->list, inputs.first + i) == merger->inputs[i];
    if (beginning->begun) {
        block_set_state(&merger->block, BLOCK_SETTLED);
        draft_begin_merger(draft, merger, inputs);
    }
    return KEEL_OK;
}

/* Leaves the merger in `refs` if it began. */
static keel_status begin(struct task_refs *refs, keel_spine *spine, struct batch_range inputs)
{
    /* All stages of a merge have one `since`, and a batch behind a hold keeps its own. */
    const keel_batch *first = refs->inputs[0];
    bool as_is = refs->behind_hold || (inputs.count == 1 && first->merged_rows != 0);
    struct merge_terms terms = {as_is ? first->description.since : refs->holds->logical,
                                as_is ? first->since_rank : refs->holds->since_rank, refs->probed};
    struct beginning beginning = {.inputs = inputs};
    TRY(merger_new(&beginning.merger, spine->owner->sink, &spine->merged, refs->inputs,
                   inputs.count, terms));
    task_refs_release_inputs(refs);
    struct merger *merger = beginning.merger;
    SEAM_PAUSE(PAUSE_MERGE_PLANNED);
    block_retain(&merger->block); /* The version's reference. */
    keel_status status = spine_change(spine, edit_begin, &beginning);
    if (status != KEEL_OK || !beginning.begun) {
        (void)block_drop(&merger->block);
        merger_release(merger);
        return status;
    }
    refs->merger = merger;
    uint64_t rows = merger_input_rows(merger);
    PROBE(merge, spine->shape.spine_name, merger->id, rows);
    spine_notify(spine, KEEL_EVENT_MERGE_BEGUN, merger->id, rows);
    return KEEL_OK;
}

keel_status spine_step(uint64_t *spent, keel_spine *spine, struct effort effort)
{
    *spent = 0;
    TRY(spine_health(spine));
    struct task_refs refs;
    refs.merger = NULL;
    refs.holds = NULL;
    refs.count = 0;
    const struct version *version = state_enter(&spine->state);
    struct task task = task_for(version, effort);
    *spent = task_exists(&task);
    bool retained = *spent != 0 && !task.yield && task_refs_take(&refs, version, &task);
    state_leave(&spine->state);
    if (task.yield)
        (void)sched_yield();

    keel_status status = retained && !task.merger ? begin(&refs, spine, task.begin) : KEEL_OK;
    task_refs_release_inputs(&refs);
    if (status != KEEL_OK)
        spine_fail(spine, status);
    if (refs.merger) {
        *spent = spine_advance_merger(spine, refs.merger, task.redo);
        bool ended = RELAXED_LOAD(&refs.merger->ended);
        merger_release(refs.merger);
        if (ended)
            SEAM_PAUSE(PAUSE_MERGE_ENDED);
    }
    return *spent != 0 ? spine_health(spine) : KEEL_OK;
}

bool spine_has_work(keel_spine *spine, struct effort effort)
{
    if (spine_health(spine) != KEEL_OK)
        return false;
    struct task task = task_for(state_enter(&spine->state), effort);
    state_leave(&spine->state);
    return task_exists(&task);
}

bool spine_is_merging(keel_spine *spine)
{
    const struct version *version = state_enter(&spine->state);
    bool merging = version && version->merger_count != 0;
    state_leave(&spine->state);
    return merging;
}

bool spine_is_overdrawn(keel_spine *spine)
{
    const struct version *version = state_enter(&spine->state);
    bool overdrawn = version && version->list->totals.overdrawn_bytes != 0;
    state_leave(&spine->state);
    return overdrawn;
}

struct compaction spine_compaction(keel_spine *spine)
{
    struct compaction goal = {0, 0};
    const struct version *version = state_enter(&spine->state);
    for (size_t i = 0; version && i < version->backlog; i++)
        goal.inserts += list_at(version->list, i)->inserts;
    if (version)
        goal.since_rank = version->holds->since_rank;
    state_leave(&spine->state);
    return goal;
}
