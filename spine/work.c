#include "spine/work.h"

#include "spine/begin.h"
#include "spine/failure.h"
#include "spine/swap.h"

#include <sched.h>

/* A slice takes well under a millisecond, so a thread that needs one done gives its claimant a
 * while: to redo it at once would nearly always be wasted, and would leave that thread behind,
 * pinning the inputs of later stages. After STALL_NS any thread redoes it, so that no garbage stays
 * for good. A slice may just be slow, so each redo makes the wait for the next eight times as long.
 */
enum {
    PATIENCE_NS = 10 * 1000 * 1000,
    STALL_NS = 100 * 1000 * 1000,
    BACKOFF_BITS = 3,
    MAX_BACKOFFS = 3,
};

/* At most one of `begin`, `merger` and `yield`. */
struct task {
    struct pick begin;
    struct merger *merger;
    unsigned redo; /* See merger_step(). */
    bool yield;
    bool compacts; /* `begin` is the last merge of a compaction. */
};

static bool task_exists(const struct task *task)
{
    return task->begin.action != ACTION_NONE || task->merger || task->yield;
}

static uint64_t redo_at_ns(const struct merger *merger, unsigned redos, uint64_t patience_ns)
{
    return RELAXED_LOAD(&merger->claimed_at_ns) +
           (patience_ns << BACKOFF_BITS * min_size(redos, MAX_BACKOFFS));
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
        if (merger_unclaimed(merger) == 0) {
            if (!stalest ||
                RELAXED_LOAD(&merger->claimed_at_ns) < RELAXED_LOAD(&stalest->claimed_at_ns))
                stalest = merger;
        } else if (!smallest || merger_rows_left(merger) < merger_rows_left(smallest)) {
            smallest = merger;
        }
    }
    bool needed = effort.redo && stalest && !smallest;
    unsigned redos = stalest ? RELAXED_LOAD(&stalest->redos) : 0;
    if (stalest && redo_at_ns(stalest, redos, needed ? PATIENCE_NS : STALL_NS) < clock_ns())
        return (struct task){.merger = stalest, .redo = redos + 1};
    return (struct task){.merger = smallest, .yield = needed};
}

static bool is_compacted(const keel_batch *batch, const struct compaction *goal)
{
    const struct part *part = batch->parts;
    if (batch->part_count > 1 || batch->stage || batch->since_rank < goal->since_rank ||
        batch->id == goal->pass_input)
        return false;
    return batch->part_count == 0 ||
           (!goal->needs_pass &&
            (part->repeat_bytes == 0 || part->advanced || goal->since_rank == 0));
}

static struct task compaction_task(const struct version *version, const struct compaction *goal)
{
    if (version->backlog == 0 || goal->inserts == 0)
        return (struct task){0};
    struct batch_range batches = {0, 0};
    for (uint64_t inserts = 0; inserts < goal->inserts && batches.count < version->backlog &&
                               batches.count <= MAX_INPUTS;)
        inserts += list_at(version->list, batches.count++)->inserts;
    if (batches.count == 1 && is_compacted(list_at(version->list, 0), goal))
        return (struct task){0};
    struct view view;
    view_init(&view, version, batches.count);
    /* More than one merge can take is first brought down as usual. */
    if (view.count > MAX_INPUTS && version->owed.action != ACTION_NONE)
        return (struct task){.begin = version->owed};
    if (version->merger_count == MAX_MERGERS)
        batches.count = version->list->totals.batches;
    if (mergers_use(version->mergers, version->merger_count, batches))
        return running_task(version, batches, (struct effort){.redo = true});
    for (size_t i = 0; i < view.count; i++)
        if (view.runs[i].batch->stage)
            return (struct task){.begin = pick_next_stage(view.runs[i].index)};
    return (struct task){.begin = view_pick(&view, 0, view.count, CHARGE_NOTHING),
                         .compacts = view.count <= MAX_INPUTS};
}

static struct task task_for(const keel_spine *spine, const struct version *version,
                            struct effort effort)
{
    if (!version)
        return (struct task){0};
    if (effort.compaction)
        return compaction_task(version, effort.compaction);
    if (version->owed.action != ACTION_NONE)
        return (struct task){.begin = version->owed};
    if (version->merger_count != 0)
        return running_task(version, (struct batch_range){0, SIZE_MAX}, effort);
    return (struct task){.begin =
                             effort.idle ? policy_idle(&spine->state.policy, version) : NO_PICK};
}

/* For a thread that is about to take one of the spine's tasks. */
static void offer_the_rest(keel_spine *spine)
{
    if (spine->owner->workers == 0)
        return;
    const struct version *version = state_enter(&spine->state);
    size_t tasks = version ? version_tasks(version) : 0;
    state_leave(&spine->state);
    if (tasks > 1)
        spine->owner->offer_work(spine->owner, tasks - 1);
}

keel_status spine_step(struct spent *spent, keel_spine *spine, struct effort effort)
{
    *spent = (struct spent){0};
    TRY(spine_health(spine));
    struct job job;
    const struct version *version = state_enter(&spine->state);
    struct task task = task_for(spine, version, effort);
    bool begins = task.begin.action != ACTION_NONE;
    bool taken = begins && job_take(&job, version, task.begin);
    struct merger *merger =
        task.merger && block_try_retain(&task.merger->block) ? task.merger : NULL;
    state_leave(&spine->state);
    spent->fuel = task_exists(&task);
    if (task.yield)
        (void)sched_yield();
    if (begins) {
        job.thorough = task.compacts;
        keel_status status = taken ? job_begin(&merger, &job, spine) : KEEL_OK;
        job_release(&job);
        if (status != KEEL_OK)
            spine_fail(spine, status);
    }
    if (merger) {
        if (task.compacts) {
            effort.compaction->needs_pass = false;
            effort.compaction->pass_input = merger->first_input;
        }
        offer_the_rest(spine);
        *spent = spine_advance_merger(spine, merger, task.redo);
        bool ended = RELAXED_LOAD(&merger->ended);
        merger_release(merger);
        if (ended)
            SEAM_PAUSE(PAUSE_MERGE_ENDED);
    }
    return spent->fuel != 0 ? spine_health(spine) : KEEL_OK;
}

bool spine_has_work(keel_spine *spine, struct effort effort)
{
    if (spine_health(spine) != KEEL_OK)
        return false;
    struct task task = task_for(spine, state_enter(&spine->state), effort);
    state_leave(&spine->state);
    return task_exists(&task);
}

static uint64_t file_bytes_of(const struct version *version, struct batch_range batches)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < batches.count; i++)
        bytes += list_at(version->list, batches.first + i)->totals.file_bytes;
    return bytes;
}

struct file_work spine_file_work(keel_spine *spine, struct effort effort)
{
    struct file_work work = {0};
    const struct version *version = state_enter(&spine->state);
    if (version && version->list->totals.file_bytes != 0) {
        struct pick next = task_for(spine, version, effort).begin;
        bool resumes = next.inputs.count != 0 && list_at(version->list, next.inputs.first)->stage;
        if (next.action == ACTION_MERGE || next.action == ACTION_SURVEY)
            *(resumes ? &work.unfinished_bytes : &work.next_bytes) =
                file_bytes_of(version, next.inputs);
        for (size_t i = 0; i < version->merger_count; i++)
            work.unfinished_bytes =
                max_u64(work.unfinished_bytes, file_bytes_of(version, version->mergers[i].inputs));
    }
    state_leave(&spine->state);
    return work;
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
    struct compaction goal = {0};
    const struct version *version = state_enter(&spine->state);
    for (size_t i = 0; version && i < version->backlog; i++)
        goal.inserts += list_at(version->list, i)->inserts;
    if (version) {
        goal.since_rank = version->holds->since_rank;
        goal.needs_pass = spine->state.policy.filter.call ||
                          shape_has_delete_markers(&spine->shape) || version->list->tombstones;
    }
    state_leave(&spine->state);
    return goal;
}
