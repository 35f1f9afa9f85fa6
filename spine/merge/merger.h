/* A merge in progress: an array of slices that any number of threads advance.
 *
 * A slice is a pure function from a range of the inputs to a run. A thread claims one with an
 * atomic add, and fills its slot with a compare-and-swap. No thread depends on another: one
 * that needs the merge done redoes a missing slice, or the final steps, and whoever comes second
 * discards. A filled slot never changes, and lives as long as the merger, so the output so far can
 * be counted and read at any time. The merger is an RCU header. */
#ifndef KEEL_SPINE_MERGE_MERGER_H
#define KEEL_SPINE_MERGE_MERGER_H

#include "spine/merge/placement.h"
#include "spine/merge/plan.h"

#include <keel/spine.h>

/* What one spine's merges have done; see keel_spine_stats. */
struct merge_counters {
    _Atomic uint64_t merges;
    _Atomic uint64_t merged_updates;
    _Atomic uint64_t merge_nanoseconds;
    _Atomic uint64_t chunks_moved;
    _Atomic uint64_t checks_passed;
    _Atomic uint64_t checks_skipped;
    _Atomic uint64_t checks_failed;
    _Atomic uint64_t diff_wraps;
    _Atomic uint64_t outputs_retained;
    _Atomic uint64_t outputs_spilled;
    _Atomic uint64_t slices_helped;
    _Atomic uint64_t slices_discarded;
};

struct slice {
    struct cut end;             /* Unless it runs to the end of the inputs. */
    _Atomic(struct run *) slot; /* NULL until filled; see merger_slot(). */
};

struct merger {
    struct block block;
    uint64_t id;
    const struct shape *shape;
    struct merge_counters *counters;
    struct description description;
    uint64_t since_rank;
    keel_batch **inputs;
    size_t input_count;
    struct part *sources; /* The runs to merge; borrowed from the inputs, like `earlier`. */
    size_t source_count;
    struct run *earlier;   /* The output of earlier stages, or NULL. */
    uint64_t earlier_rows; /* The input that they consumed. */
    uint64_t source_rows;  /* The input for this stage and any later ones. */
    uint64_t first_input;  /* For walks, which may not follow `inputs`. */
    bool last_stage;
    bool probed;
    struct output output;

    _Atomic size_t claimed; /* May pass `slice_count`. */
    _Atomic size_t filled;
    _Atomic uint64_t claimed_at_ns;
    _Atomic(keel_batch *) result; /* The checked batch to swap in. */
    _Atomic bool ended;
    /* What the filled slots add up to. */
    _Atomic uint64_t merged_rows;
    _Atomic uint64_t output_rows;
    _Atomic uint64_t file_bytes;
    struct tally memory;

    size_t slice_count;
    struct slice slices[];
};

/* What a merge is to make of its inputs. */
struct merge_terms {
    struct frontier since; /* Times are advanced to this. */
    uint64_t since_rank;
    bool probed; /* See encoder_init(). */
};

/* Plans a merge of `inputs`. Takes its own references. */
keel_status merger_new(struct merger **merger, struct sink *sink, struct merge_counters *counters,
                       keel_batch *const *inputs, size_t count, struct merge_terms terms);
void merger_release(struct merger *merger);

struct merge_step {
    bool claimed;   /* If not, there was nothing to do. */
    bool complete;  /* Every slot is filled, and it falls to this thread to end the merge. */
    uint64_t spent; /* Input rows. */
};

/* Merges an unclaimed slice. If there is none and `redo`, repeats the first thing that another
 * thread has not finished. */
keel_status merger_step(struct merge_step *step, struct merger *merger, bool redo, uint64_t now_ns);

/* Each run's rows between the end of slice `after` and the end of slice `last`. Either may be
 * SIZE_MAX, for the start and the end of the inputs. */
keel_status merger_sources(struct source *sources, const struct merger *merger, size_t after,
                           size_t last);

/* Whether a slot is filled. `*run` is NULL if it is not, or its slice left no rows. */
bool merger_slot(struct run **run, struct merger *merger, size_t slice);

keel_merger_info merger_info(const struct merger *merger);

static inline bool merger_has_unclaimed(const struct merger *merger)
{
    return RELAXED_LOAD(&merger->claimed) < merger->slice_count;
}

/* Whether the next slice's thread may well have to end a stage, which takes as long as a slice. */
static inline bool merger_nears_stage_end(const struct merger *merger)
{
    return !merger->last_stage && RELAXED_LOAD(&merger->claimed) + 2 >= merger->slice_count;
}

/* The input of all stages together. */
static inline uint64_t merger_input_rows(const struct merger *merger)
{
    return merger->earlier_rows + merger->source_rows;
}

static inline uint64_t merger_rows_left(const struct merger *merger)
{
    return merger->source_rows - RELAXED_LOAD(&merger->merged_rows);
}

#endif
