/* What a version remembers for the policy: the credit for merges that may not pay for themselves,
 * and how much has changed since the runs were last surveyed. All sizes are raw bytes. */
#ifndef KEEL_SPINE_STATE_MERGE_BUDGET_H
#define KEEL_SPINE_STATE_MERGE_BUDGET_H

#include "spine/merge/merger.h"
#include "spine/state/list.h"

enum {
    CREDIT_PER_BYTE = 16,
    GUESS_PRICE = 4, /* The credit that a guess spends for each byte. Reads spend 1. */
};

struct merge_budget {
    int64_t credit;
    uint64_t unsampled_bytes;  /* That have joined the backlog. */
    uint64_t unsurveyed_bytes; /* Of retractions and old versions among them. */
    uint64_t idle_rank;        /* The last idle survey holds while `since_rank` is below this. */
    uint32_t crossed_rows;     /* See traffic.h; as it was when the list last changed. */
    uint32_t crossing_price;   /* The rows that must be crossed before it is worth a look. */
    uint8_t dead_percent;      /* In the last sample. */
    uint8_t chunk_bits;        /* No chunk there had two to this power of bytes. */
};

/* For a batch that joins the backlog. */
void merge_budget_earn(struct merge_budget *budget, const keel_batch *batch,
                       const struct list_totals *spine);

/* For the swap of a merger's result, which leaves a spine of `spine_bytes`. */
void merge_budget_spend(struct merge_budget *budget, const struct merger *merger,
                        const keel_batch *result, uint64_t spine_bytes);

#endif
