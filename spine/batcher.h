/* Sealing in two steps, for a caller that may yet fail to use the batch. */
#ifndef KEEL_SPINE_BATCHER_H
#define KEEL_SPINE_BATCHER_H

#include "spine/spine.h"
#include "spine/waiting.h"

struct sealing {
    keel_batch *batch; /* The caller's reference. */
    struct frontier upper;
    struct frontier_store *wide;
    struct split split;
};

keel_spine *batcher_spine(const keel_batcher *batcher);

/* Forms the batch, and leaves the batcher's contents as they are. `upper` is borrowed until the
 * sealing is completed or abandoned. */
keel_status batcher_prepare_seal(struct sealing *sealing, keel_batcher *batcher,
                                 const keel_frontier *upper);
void batcher_complete_seal(keel_batcher *batcher, const struct sealing *sealing);

/* Also releases the batch. */
void batcher_abandon_seal(keel_batcher *batcher, const struct sealing *sealing);

#endif
