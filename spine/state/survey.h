/* What the policy cannot see in a version: where dead rows lie, and how many there really are.
 *
 * A survey holds references to the oldest batches, so it can follow their runs. Like the policy, it
 * is a pure function of what it is given. */
#ifndef KEEL_SPINE_STATE_SURVEY_H
#define KEEL_SPINE_STATE_SURVEY_H

#include "spine/state/version.h"

enum survey_kind {
    SURVEY_CROSSING = 1, /* The stretch of dead rows that cursors report. */
    SURVEY_RANGES = 2,   /* Chunk summaries, for a range of keys that is a third dead. */
    SURVEY_SAMPLE = 4,   /* Some rows, for whether a third of all are replaced by later ones. */
    SURVEY_IDLE = 8,     /* The sample is larger, and a sixteenth is enough. */
};

struct survey {
    unsigned kinds;
    keel_batch *const *batches; /* They have at most MAX_INPUTS runs. */
    size_t count;
    const struct holds *holds;
    struct merge_budget budget;
    struct stretch crossing;

    /* Results. */
    bool worth_merging;
    struct key_range range;
    enum charge charge;
    unsigned done;       /* The kinds that need not be done again. */
    bool waits_for_hold; /* Some rows may die once the logical frontier moves. */
};

keel_status survey_run(struct survey *survey);

/* Records a survey in a later budget than the one that it was given. */
void survey_note(struct merge_budget *budget, const struct survey *survey);

#endif
