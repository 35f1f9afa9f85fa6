#include "spine/state/reclaim.h"

#include "spine/state/survey.h"

#include <math.h>

/* How much must change before the oldest runs are looked at again: a part of the spine, and at
 * least some bytes. */
enum {
    MIN_CHURN_BYTES = 8192,
    MIN_SURVEY_BYTES = 256 * 1024,
    RANGES_RATIO = 128,
    SAMPLE_RATIO = 8,
    IDLE_SAMPLE_RATIO = 64,
    MIN_CROSSED_ROWS = 1024,
};

/* Whether the logical frontier has reached the batch, so that its times can meet earlier ones. */
static bool reached(const struct view *view, const keel_batch *batch)
{
    keel_time floor = frontier_floor(view->version->holds->logical);
    keel_time earliest = frontier_floor(batch->description.lower);
    for (unsigned d = 0; d < view->shape->stated.time_dims; d++)
        if (floor.at[d] != 0 && floor.at[d] >= earliest.at[d])
            return true;
    return false;
}

/* The oldest batches up to the first that is busy, and what merging them might drop. */
struct prospect {
    size_t runs;
    uint64_t bytes;
    uint64_t newer_bytes;     /* In later runs that the logical frontier has reached. */
    uint64_t retracted_bytes; /* The retractions among those, and as much again. */
    uint64_t loose_bytes;     /* Old versions and delete markers that it has passed. */
    bool has_history;         /* Such rows that it has reached since they were merged. */
    const struct part *oldest;
};

static void add_history(struct prospect *prospect, const struct view *view,
                        const struct view_run *run)
{
    const struct part *part = run->part;
    const struct holds *holds = view->version->holds;
    uint64_t bytes = part->repeat_bytes;
    if (part == prospect->oldest)
        bytes += shape_has_delete_markers(view->shape) ? part->retraction_bytes
                                                       : min_u64(bytes, part->retraction_bytes);
    if (bytes == 0 || part->flat)
        return;
    if (frontier_at_most(run->batch->description.upper, holds->logical))
        prospect->loose_bytes += bytes;
    prospect->has_history |= (!part->advanced || run->batch->since_rank < holds->since_rank) &&
                             reached(view, run->batch);
}

/* How many of the first `count` runs the logical frontier has reached. It usually reaches all. */
static size_t runs_reached(const struct view *view, size_t count)
{
    while (count > 0 && !reached(view, view->runs[count - 1].batch))
        count--;
    return count;
}

static struct prospect prospect_of(const struct view *view)
{
    struct prospect prospect = {0};
    for (; prospect.runs < view->count; prospect.runs++) {
        const struct view_run *run = &view->runs[prospect.runs];
        bool begins_batch = run->part == run->batch->parts;
        if (run->busy || prospect.runs + (begins_batch ? run->batch->part_count : 1) > MAX_INPUTS)
            break;
    }
    for (size_t i = 0, end = runs_reached(view, prospect.runs); i < prospect.runs; i++) {
        const struct part *part = view->runs[i].part;
        prospect.bytes += part->raw_bytes;
        if (prospect.oldest && i < end) {
            prospect.newer_bytes += part->raw_bytes;
            prospect.retracted_bytes += 2 * part->retraction_bytes;
        } else if (!prospect.oldest && part->rows != 0) {
            prospect.oldest = part;
        }
        add_history(&prospect, view, &view->runs[i]);
    }
    return prospect;
}

static uint64_t least_period(void)
{
    return SEAM_LIMIT(survey_bytes, SEAM_LIMIT(stage_bytes, MIN_SURVEY_BYTES));
}

uint64_t reclaim_period(uint64_t spine_bytes)
{
    return max_u64(spine_bytes / SAMPLE_RATIO, least_period());
}

unsigned reclaim_surveys_due(const struct version *version)
{
    const struct merge_budget *budget = &version->budget;
    uint64_t bytes = version->list->totals.raw_bytes;
    unsigned kinds = 0;
    if (budget->crossed_rows >=
            max_u64(budget->crossing_price, SEAM_LIMIT(window_rows, MIN_CROSSED_ROWS)) &&
        budget->credit > 0)
        kinds |= SURVEY_CROSSING;
    if (budget->unsurveyed_bytes >= max_u64(bytes / RANGES_RATIO, least_period()) &&
        !SEAM_MUTANT(MUTANT_NO_RANGES))
        kinds |= SURVEY_RANGES;
    if (budget->unsampled_bytes >= reclaim_period(bytes))
        kinds |= SURVEY_SAMPLE;
    return kinds;
}

static bool is_worth_a_survey(const struct prospect *prospect)
{
    return prospect->oldest &&
           (prospect->bytes != prospect->oldest->raw_bytes || prospect->has_history);
}

static struct pick survey_of(const struct view *view, const struct prospect *prospect,
                             unsigned kinds)
{
    struct pick pick = view_pick(view, 0, prospect->runs, CHARGE_NOTHING);
    pick.action = ACTION_SURVEY;
    pick.surveys = (uint8_t)kinds;
    return pick;
}

struct pick reclaim_owed(const struct view *view, bool filters, unsigned surveys)
{
    struct prospect prospect = prospect_of(view);
    uint64_t promise = prospect.retracted_bytes + prospect.loose_bytes;
    /* Nothing says which of the host's diffs replace others, or what its filter will drop. So with
     * those, the oldest run is merged once the newer ones are as large. */
    if (view->shape->stated.diff || filters)
        promise = max_u64(promise, prospect.newer_bytes - prospect.newer_bytes / 3);
    if (SEAM_MUTANT(MUTANT_OLD_RETRACTIONS) && prospect.oldest && prospect.newer_bytes != 0)
        promise += 2 * prospect.oldest->retraction_bytes;
    if (prospect.bytes >= MIN_CHURN_BYTES && 3 * promise >= prospect.bytes)
        return view_pick(view, 0, prospect.runs, CHARGE_NOTHING);
    if (surveys == 0 || !is_worth_a_survey(&prospect))
        return NO_PICK;
    /* A survey waits for a merge of anything but the smallest runs. */
    uint64_t rest = 0;
    for (size_t i = prospect.runs; i < view->count; i++)
        rest += view->runs[i].part->raw_bytes;
    return rest <= prospect.bytes / RANGES_RATIO ? survey_of(view, &prospect, surveys) : NO_PICK;
}

/* Any dead row is worth a guess that the credit covers in full, so a small spine keeps none. */
static bool is_worth_a_guess(const struct view *view, const struct prospect *prospect)
{
    bool may_meet = view->shape->stated.diff || prospect->oldest->retraction_bytes != 0;
    return (prospect->retracted_bytes != 0 || prospect->has_history ||
            (may_meet && prospect->newer_bytes != 0)) &&
           (int64_t)(GUESS_PRICE * prospect->bytes) <=
               (SEAM_MUTANT(MUTANT_FREE_GUESSES) ? INT64_MAX : view->version->budget.credit);
}

/* The most that may have died since the last sample. A short diff of the host's may replace one
 * that fills a chunk. Each is counted in `unsampled_bytes` as at least the mean. */
static double unsampled_deaths(const struct version *version)
{
    const struct merge_budget *budget = &version->budget;
    const struct list_totals *totals = &version->list->totals;
    const keel_diff_type *diff = version->list->shape->stated.diff;
    double bytes = (double)budget->unsampled_bytes;
    if (!diff || diff->size != 0 || totals->rows == 0)
        return bytes;
    return ldexp(bytes * (double)totals->rows / (double)totals->raw_bytes, budget->chunk_bits);
}

struct pick reclaim_idle(const struct view *view)
{
    struct prospect prospect = prospect_of(view);
    if (prospect.oldest ? is_worth_a_guess(view, &prospect) : prospect.runs > 1)
        return view_pick(view, 0, prospect.runs, CHARGE_GUESS);
    bool changed = view->version->budget.idle_rank <= view->version->holds->since_rank ||
                   unsampled_deaths(view->version) >=
                       (double)max_u64(prospect.bytes / IDLE_SAMPLE_RATIO, MIN_CHURN_BYTES);
    return changed && is_worth_a_survey(&prospect) && prospect.bytes >= MIN_CHURN_BYTES
               ? survey_of(view, &prospect, SURVEY_RANGES | SURVEY_SAMPLE | SURVEY_IDLE)
               : NO_PICK;
}

uint64_t reclaim_dead_bytes(const struct version *version)
{
    struct view view;
    view_init(&view, version, version->backlog);
    for (size_t i = 0; i < view.count; i++)
        view.runs[i].busy = false;
    struct prospect prospect = prospect_of(&view);
    return min_u64(prospect.bytes, max_u64(prospect.retracted_bytes + prospect.loose_bytes,
                                           prospect.bytes / 100 * version->budget.dead_percent));
}
