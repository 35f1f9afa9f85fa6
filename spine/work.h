/* One step of merging: begin the merge that is due, or advance the one with least left to do. So
 * small merges run between the slices of a large one. */
#ifndef KEEL_SPINE_WORK_H
#define KEEL_SPINE_WORK_H

#include "spine/spine.h"

/* Where a compaction ends: one run that covers `inserts` inserts, merged at `since_rank` or later.
 */
struct compaction {
    uint64_t inserts;
    uint64_t since_rank;
    bool needs_pass; /* Rows may expire or be hidden, so a merge of them all has yet to begin. */
    uint64_t
        pass_input; /* Once that merge has begun, the id of the first batch that it replaces. */
};

struct effort {
    bool idle;                     /* Also begin merges that are not owed. */
    bool brief;                    /* Leaves the end of a stage to others. */
    bool redo;                     /* With nothing else to do, soon repeat another thread's work. */
    struct compaction *compaction; /* If set, work toward this alone. */
};

/* No fuel is spent only if there was nothing to do. Returns the spine's error, old or new. */
keel_status spine_step(struct spent *spent, keel_spine *spine, struct effort effort);

/* Whether spine_step() would do something. */
bool spine_has_work(keel_spine *spine, struct effort effort);

/* The bytes in files among the inputs of a spine's merges. */
struct file_work {
    uint64_t unfinished_bytes; /* Of the largest that has begun, in this or an earlier stage. */
    uint64_t next_bytes;       /* Of the one that spine_step() would begin. */
};

struct file_work spine_file_work(keel_spine *spine, struct effort effort);

bool spine_is_merging(keel_spine *spine);
bool spine_is_overdrawn(keel_spine *spine);

/* The compaction of all that is not behind a hold now. */
struct compaction spine_compaction(keel_spine *spine);

#endif
