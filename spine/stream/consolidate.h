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

#endif
