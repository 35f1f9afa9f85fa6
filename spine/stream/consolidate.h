/* Sorting rows, composing the equal ones, and dropping zeros. */
#ifndef KEEL_SPINE_STREAM_CONSOLIDATE_H
#define KEEL_SPINE_STREAM_CONSOLIDATE_H

#include "spine/stream/order.h"

struct consolidator {
    struct scratch *scratch;
    struct scratch composed; /* Holds the bytes of the host's diffs that composition made. */
    struct sorter sorter;
    uint64_t wraps; /* Additions of built-in diffs that wrapped. */
};

/* The caller clears `composed`, once the rows that refer to it are gone. */
void consolidator_init(struct consolidator *consolidator, struct scratch *scratch);

/* Appends the consolidated form of `in`, which it leaves as it was, to `out`. Unless `zeros`, no
 * diff of `in` is zero. */
keel_status consolidate(struct rows *out, struct consolidator *consolidator, const struct rows *in,
                        bool zeros);

/* The same for `runs` sorted runs with no zero diffs, which it may overwrite; see runs_middle().
 * It is for keys that repeat, whose tags would mostly tie: plain pairs are merged as they are. */
keel_status consolidate_runs(struct rows *out, struct consolidator *consolidator, struct rows *in,
                             const uint32_t *bounds, size_t runs);

#endif
