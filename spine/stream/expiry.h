/* Rows that a merge drops for good: delete markers with nothing beneath them, and what the host's
 * filter rejects. Only a merge that takes the spine's oldest run may do so, or older rows would
 * show again. */
#ifndef KEEL_SPINE_STREAM_EXPIRY_H
#define KEEL_SPINE_STREAM_EXPIRY_H

#include "spine/chunk/encoder.h"
#include "spine/data/frontier.h"

struct filter {
    keel_filter_fn *call; /* Optional. */
    void *context;
};

/* What was dropped, for the check before the swap. */
struct dropped {
    struct sum sum;
    uint64_t rows;
};

#define DROPPED_NONE ((struct dropped){.sum = SUM_ZERO})

void dropped_add(const struct shape *shape, struct dropped *total, const struct dropped *part);

struct expiry {
    struct filter filter;
    struct frontier since;
    struct dropped dropped;
};

/* Drops from the consolidated rows from `first` on, which are whole pairs. Their sum is taken from
 * an image of them, as that of the output is. */
keel_status expiry_apply(struct expiry *expiry, struct rows *rows, size_t first,
                         struct payer payer);

#endif
