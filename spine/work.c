#include "spine/work.h"

#include "alloc/probe.h"
#include "spine/merge/merger.h"
#include "spine/policy.h"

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
    struct span begin;
    struct merger *merger;
    bool redo;
    bool yield;
};

static bool task_exists(const struct task *task)
{
    return task->begin.count != 0 || task->merger || task->yield;
}

/* Considers the mergers that have any of `batches`. */
static struct task running_task(const struct version *version, struct span batches,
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
    if (version->backlog == 0 || goal->span == 0)
        return (struct task){0};
    struct span batches = {0, 0};
    for (uint64_t span = 0;
         span < goal->span && batches.count < version->backlog && batches.count <= MAX_INPUTS;)
        span += list_at(version->list, batches.count++)->span;
    const keel_batch *first = list_at(version->list, 0);
    if (batches.count == 1 && first->part_count <= 1 && first->merged_rows == 0 &&
        first->horizon >= goal->horizon)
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
        return running_task(version, (struct span){0, SIZE_MAX}, effort);
    return (struct task){.begin = effort.idle ? policy_idle(version) : (struct span){0, 0}};
}

/* References that let a task go on outside its read section. */
struct grip {
    struct merger *merger;
    struct holds *holds;
    keel_batch *inputs[MAX_INPUTS];
    size_t count;
    bool behind_hold;
};

/* Fails if the version has been replaced meanwhile. */
static bool grip_take(struct grip *grip, const struct version *version, const struct task *task)
{
    if (task->merger) {
        grip->merger = block_try_retain(&task->merger->block) ? task->merger : NULL;
        return grip->merger != NULL;
    }
    if (!block_try_retain(&version->holds->block))
        return false;
    grip->holds = version->holds;
    grip->behind_hold = task->begin.first >= version->backlog;
    list_read(grip->inputs, version->list, task->begin.first, task->begin.count);
    while (grip->count < task->begin.count && block_try_retain(&grip->inputs[grip->count]->block))
        grip->count++;
    return grip->count == task->begin.count;
}

static void grip_release_inputs(struct grip *grip)
{
    while (grip->count > 0)
        keel_batch_release(grip->inputs[--grip->count]);
    holds_release(grip->holds);
    grip->holds = NULL;
}

struct beginning {
    struct merger *merger;
    struct span inputs;
    bool begun;
};

/* The inputs must still be where they were, and free. If not, another thread has made progress. */
static keel_status edit_begin(struct draft *draft, void *context)
{
    struct beginning *beginning = context;
    struct merger *merger = beginning->merger;
    struct span inputs = beginning->inputs;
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

/* Leaves the merger in the grip if it began. */
static keel_status begin(struct grip *grip, keel_spine *spine, struct span inputs)
{
    /* All stages of a merge have one `since`, and a batch behind a hold keeps its own. */
    const keel_batch *first = grip->inputs[0];
    bool as_is = grip->behind_hold || (inputs.count == 1 && first->merged_rows != 0);
    struct beginning beginning = {.inputs = inputs};
    TRY(merger_new(&beginning.merger, grip->inputs, inputs.count,
                   as_is ? first->description.since : grip->holds->logical,
                   as_is ? first->horizon : grip->holds->horizon));
    grip_release_inputs(grip);
    struct merger *merger = beginning.merger;
    SEAM_PAUSE(PAUSE_MERGE_PLANNED);
    block_retain(&merger->block); /* The version's. */
    keel_status status = version_change(spine, edit_begin, &beginning);
    if (status != KEEL_OK || !beginning.begun) {
        (void)block_drop(&merger->block);
        merger_release(merger);
        return status;
    }
    grip->merger = merger;
    uint64_t rows = merger->earlier_rows + merger->source_rows;
    PROBE(merge, spine->name, merger->id, rows);
    spine_notify(spine, KEEL_EVENT_MERGE_BEGUN, merger->id, rows);
    return KEEL_OK;
}

keel_status spine_step(uint64_t *spent, keel_spine *spine, struct effort effort)
{
    *spent = 0;
    TRY(spine_health(spine));
    struct grip grip;
    grip.merger = NULL;
    grip.holds = NULL;
    grip.count = 0;
    const struct version *version = version_enter(spine);
    struct task task = task_for(version, effort);
    *spent = task_exists(&task);
    bool gripped = *spent != 0 && !task.yield && grip_take(&grip, version, &task);
    version_leave(spine);
    if (task.yield)
        (void)sched_yield();

    keel_status status = gripped && !task.merger ? begin(&grip, spine, task.begin) : KEEL_OK;
    grip_release_inputs(&grip);
    if (status != KEEL_OK)
        spine_fail(spine, status);
    if (grip.merger) {
        *spent = merger_advance(grip.merger, task.redo);
        bool ended = RELAXED_LOAD(&grip.merger->ended);
        merger_release(grip.merger);
        if (ended)
            SEAM_PAUSE(PAUSE_MERGE_ENDED);
    }
    return *spent != 0 ? spine_health(spine) : KEEL_OK;
}

bool spine_has_work(keel_spine *spine, struct effort effort)
{
    if (spine_health(spine) != KEEL_OK)
        return false;
    struct task task = task_for(version_enter(spine), effort);
    version_leave(spine);
    return task_exists(&task);
}

bool spine_is_merging(keel_spine *spine)
{
    const struct version *version = version_enter(spine);
    bool merging = version && version->merger_count != 0;
    version_leave(spine);
    return merging;
}

bool spine_is_overdrawn(keel_spine *spine)
{
    const struct version *version = version_enter(spine);
    bool overdrawn = version && version->list->totals.overdrawn_bytes != 0;
    version_leave(spine);
    return overdrawn;
}

struct compaction spine_compaction(keel_spine *spine)
{
    struct compaction goal = {0, 0};
    const struct version *version = version_enter(spine);
    for (size_t i = 0; version && i < version->backlog; i++)
        goal.span += list_at(version->list, i)->span;
    if (version)
        goal.horizon = version->holds->horizon;
    version_leave(spine);
    return goal;
}
