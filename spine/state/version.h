/* A spine at one instant: its batches, holds and running merges. Immutable; an RCU root. */
#ifndef KEEL_SPINE_STATE_VERSION_H
#define KEEL_SPINE_STATE_VERSION_H

#include "spine/state/holds.h"
#include "spine/state/merge_budget.h"

enum {
    MAX_MERGERS = 16,
    MAX_INPUTS = 64 /* The batches of one merge, and also its sources. */
};

struct merging {
    struct merger *merger;
    struct batch_range inputs;
};

enum action {
    ACTION_NONE,
    ACTION_MERGE,
    ACTION_EVACUATE, /* Copy chunks out of files that are mostly dead. */
    ACTION_SURVEY,   /* Look at the runs, and merge them where that is worth it; see survey.h. */
    ACTION_SWEEP,    /* Take the sweep through the inputs. With none, begin it or end it. */
};

/* What the policy asks for. */
struct pick {
    struct batch_range inputs;
    uint32_t first_run; /* The sources, among the runs of the inputs. */
    uint8_t run_count;
    uint8_t action;  /* An `enum action`. */
    uint8_t charge;  /* An `enum charge`. */
    uint8_t surveys; /* Bits of `enum survey_kind`. */
};

static inline struct pick pick_next_stage(size_t batch)
{
    return (struct pick){{batch, 1}, .action = ACTION_MERGE};
}

/* A sweep goes through the batches, oldest first, and trims those that have hidden rows. At its end
 * the dropped ranges that it began with hide nothing, and are let go. */
struct sweep {
    uint64_t serial;    /* Of the tombstones when the last one began. */
    uint64_t fed_bytes; /* Inserted since then under a key bound, and so perhaps below it. */
    uint32_t next;      /* The first batch that it has not passed. */
    bool running;
    bool wanted; /* Another, after this. */
};

struct version {
    struct block block;
    keel_snapshot *list;
    struct holds *holds;
    size_t backlog;   /* The leading batches that are not behind a hold. */
    struct pick owed; /* What to begin next. */
    struct merge_budget budget;
    struct sweep sweep;
    uint16_t read_ratio; /* See traffic.h; as they were when the list last changed. */
    uint16_t reread_ratio;
    uint16_t merger_count;
    bool defers_flush; /* See placement_defers_flush(); likewise. */
    struct merging mergers[];
};

/* Whether a merger has any of these batches. */
bool mergers_use(const struct merging *mergers, size_t count, struct batch_range batches);

/* The threads that could start or advance a merge at once, with no work repeated. */
size_t version_tasks(const struct version *version);

#endif
