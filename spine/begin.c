#include "spine/begin.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "spine/state/survey.h"
#include "spine/sweep.h"

bool job_take(struct job *job, const struct version *version, struct pick pick)
{
    struct tombstones *tombstones = version->list->tombstones;
    job->pick = pick;
    job->budget = version->budget;
    job->sweep = version->sweep;
    job->holds = block_try_retain(&version->holds->block) ? version->holds : NULL;
    job->tombstones = tombstones && block_try_retain(&tombstones->block) ? tombstones : NULL;
    job->behind_hold = pick.inputs.first >= version->backlog;
    job->oldest = true;
    for (size_t i = 0; job->oldest && i < pick.inputs.first; i++)
        job->oldest = i < MAX_INPUTS && list_at(version->list, i)->totals.rows == 0;
    job->probed = read_ratio_is_probed(version->read_ratio);
    job->spine_file_bytes = version->list->totals.file_bytes;
    job->thorough = false;
    list_read(job->inputs, version->list, pick.inputs.first, pick.inputs.count);
    for (job->count = 0;
         job->count < pick.inputs.count && block_try_retain(&job->inputs[job->count]->block);)
        job->count++;
    return job->holds && job->tombstones == tombstones && job->count == pick.inputs.count;
}

void job_release(struct job *job)
{
    while (job->count > 0)
        keel_batch_release(job->inputs[--job->count]);
    holds_release(job->holds);
    tombstones_release(job->tombstones);
    job->holds = NULL;
    job->tombstones = NULL;
}

struct beginning {
    struct merger *merger; /* Optional. */
    struct batch_range inputs;
    const struct survey *survey; /* Optional. */
    bool begun;
};

/* The inputs must still be where they were, and free. If not, another thread has made progress. */
static bool may_begin(const struct draft *draft, const struct merger *merger,
                      struct batch_range inputs)
{
    bool free = draft->merger_count < MAX_MERGERS &&
                inputs.first + inputs.count <= draft->list->totals.batches &&
                !mergers_use(draft->mergers, draft->merger_count, inputs);
    for (size_t i = 0; free && i < inputs.count; i++)
        free = list_at(draft->list, inputs.first + i) == merger->inputs[i];
    return free;
}

static keel_status edit_begin(struct draft *draft, void *context)
{
    struct beginning *beginning = context;
    struct merger *merger = beginning->merger;
    beginning->begun = merger && may_begin(draft, merger, beginning->inputs);
    if (beginning->begun) {
        block_set_state(&merger->block, BLOCK_SETTLED);
        draft_begin_merger(draft, merger, beginning->inputs);
    }
    if (beginning->survey && (beginning->begun || !merger)) {
        survey_note(&draft->budget, beginning->survey);
        draft->changed = true;
    }
    return KEEL_OK;
}

static struct merge_terms terms_of(const struct job *job, const keel_batch *first,
                                   const keel_spine *spine)
{
    /* All stages of a merge have one `since`, and a batch that is only moved or trimmed keeps its
     * own. */
    bool only_moves =
        job->behind_hold || job->pick.action == ACTION_SWEEP || job->pick.action == ACTION_EVACUATE;
    bool as_is = only_moves || first->stage;
    return (struct merge_terms){
        .since = as_is ? first->description.since : job->holds->logical,
        .since_rank = as_is ? first->since_rank : job->holds->since_rank,
        .first_run = job->pick.first_run,
        .run_count = job->pick.run_count,
        .tombstones = job->tombstones,
        .filter = spine->state.policy.filter,
        .spine_file_bytes = job->spine_file_bytes,
        .workers = spine->owner->workers,
        .charge = (enum charge)job->pick.charge,
        .evacuates = job->pick.action == ACTION_EVACUATE,
        .oldest = job->oldest && !only_moves,
        .thorough = job->thorough,
        .probed = job->probed,
    };
}

/* The beginning's inputs are among the job's. */
static keel_status begin(struct merger **out, keel_spine *spine, struct beginning beginning,
                         struct job *job, const struct merge_terms *terms)
{
    size_t first = beginning.inputs.first - job->pick.inputs.first;
    struct merge_counters *counters = spine_merge_counters(spine);
    if (!counters)
        return KEEL_E_MEMORY;
    TRY(merger_new(&beginning.merger, spine->owner->sink, counters, job->inputs + first,
                   beginning.inputs.count, terms));
    struct merger *merger = beginning.merger;
    SEAM_PAUSE(PAUSE_MERGE_PLANNED);
    block_retain(&merger->block); /* The version's reference. */
    keel_status status = spine_change(spine, edit_begin, &beginning);
    if (status != KEEL_OK || !beginning.begun) {
        (void)block_drop(&merger->block);
        merger_release(merger);
        return status;
    }
    *out = merger;
    SEAM_COUNT(range_merges, merger->ranged && job->pick.action == ACTION_SURVEY);
    SEAM_COUNT(partial_merges, terms->run_count != 0 && terms->run_count < merger->run_count);
    SEAM_COUNT(sweep_merges, job->pick.action == ACTION_SWEEP);
    SEAM_COUNT(evacuations, job->pick.action == ACTION_EVACUATE);
    uint64_t rows = merger_input_rows(merger);
    PROBE(merge, spine->shape.spine_name, merger->id, rows);
    spine_notify(spine, KEEL_EVENT_MERGE_BEGUN, merger->id, rows);
    return KEEL_OK;
}

static keel_status begin_survey(struct merger **merger, struct job *job, keel_spine *spine)
{
    struct survey survey = {
        job->pick.surveys, job->inputs, job->count,
        job->holds,        job->budget, .crossing = traffic_longest_crossing(&spine->traffic)};
    TRY(survey_run(&survey));
    if (survey.kinds & SURVEY_CROSSING && survey.budget.crossing_price == 0)
        traffic_forget_crossings(&spine->traffic);
    struct beginning beginning = {.inputs = job->pick.inputs, .survey = &survey};
    if (!survey.worth_merging)
        return spine_change(spine, edit_begin, &beginning);
    struct merge_terms terms = terms_of(job, job->inputs[0], spine);
    terms.range = survey.range;
    terms.charge = survey.charge;
    terms.thorough = true;
    return begin(merger, spine, beginning, job, &terms);
}

static keel_status begin_sweep(struct merger **merger, struct job *job, keel_spine *spine)
{
    size_t clean = 0;
    TRY(sweep_advance(&clean, spine, job->sweep, job->tombstones, job->inputs, job->count));
    if (clean == job->count)
        return KEEL_OK;
    struct merge_terms terms = terms_of(job, job->inputs[clean], spine);
    return begin(merger, spine, (struct beginning){.inputs = {job->pick.inputs.first + clean, 1}},
                 job, &terms);
}

keel_status job_begin(struct merger **merger, struct job *job, keel_spine *spine)
{
    if (job->pick.action == ACTION_SURVEY)
        return begin_survey(merger, job, spine);
    if (job->pick.action == ACTION_SWEEP)
        return begin_sweep(merger, job, spine);
    struct merge_terms terms = terms_of(job, job->inputs[0], spine);
    return begin(merger, spine, (struct beginning){.inputs = job->pick.inputs}, job, &terms);
}
