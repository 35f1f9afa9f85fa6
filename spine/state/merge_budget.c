#include "spine/state/merge_budget.h"

/* Credit cannot be hoarded, or a bulk load would pay for months of bad guesses. What can be saved
 * lets reads merge the whole spine, and guesses half of it, or all of a small one. */
enum {
    SAVED_SPINES = 2,
    SAVED_BYTES = 16 * 1024 * 1024,
    FREE_PER_RECLAIMED = 2, /* A guess that reclaims a third of its input was right, and is free. */
};

void merge_budget_earn(struct merge_budget *budget, const keel_batch *batch,
                       const struct list_totals *spine)
{
    const struct totals *totals = &batch->totals;
    int64_t most =
        (int64_t)(SAVED_SPINES * spine->raw_bytes + SEAM_LIMIT(saved_bytes, SAVED_BYTES));
    budget->credit += (int64_t)(CREDIT_PER_BYTE * totals->raw_bytes);
    budget->credit = budget->credit < most ? budget->credit : most;
    /* A short diff of the host's may replace a long one. */
    bool replaces = batch->shape->stated.diff && totals->rows != 0;
    budget->unsampled_bytes +=
        max_u64(totals->raw_bytes, replaces ? spine->raw_bytes / spine->rows * totals->rows : 0);
    budget->unsurveyed_bytes += batch_churn_bytes(batch);
}

/* Rows that only move by reference count as well, so that a guess always costs something. */
static uint64_t cost_of_guess(const struct merger *merger, const keel_batch *result)
{
    uint64_t input_bytes = 0;
    for (size_t i = 0; i < merger->input_count; i++)
        input_bytes += merger->inputs[i]->totals.raw_bytes;
    uint64_t reclaimed = input_bytes - min_u64(input_bytes, result->totals.raw_bytes);
    uint64_t spent = max_u64(RELAXED_LOAD(&merger->written_bytes),
                             RELAXED_LOAD(&merger->output_rows) * shape_row_bytes(merger->shape));
    return GUESS_PRICE * (spent - min_u64(spent, FREE_PER_RECLAIMED * reclaimed));
}

void merge_budget_spend(struct merge_budget *budget, const struct merger *merger,
                        const keel_batch *result, uint64_t spine_bytes)
{
    const struct merge_terms *terms = &merger->terms;
    if (terms->charge == CHARGE_READS)
        budget->credit -= (int64_t)RELAXED_LOAD(&merger->written_bytes);
    if (terms->charge == CHARGE_GUESS)
        budget->credit -= (int64_t)cost_of_guess(merger, result);
    if (terms->oldest && terms->run_count == merger->run_count && !merger->ranged &&
        !result->stage) {
        budget->unsampled_bytes =
            min_u64(budget->unsampled_bytes, spine_bytes - result->totals.raw_bytes);
        budget->idle_rank = 0;
        budget->dead_percent = 0;
    }
}
