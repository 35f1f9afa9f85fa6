/* A merge in progress: an array of slices that any number of threads advance.
 *
 * A slice is a pure function from a range of the inputs to a run. A thread claims one with an
 * atomic add, and fills its slot with a compare-and-swap. No thread depends on another: one
 * that needs the merge done redoes a missing slice, or the final steps, and whoever comes second
 * discards. A filled slot never changes, and lives as long as the merger, so the output so far can
 * be counted and read at any time. The merger is an RCU header. */
#ifndef KEEL_SPINE_MERGE_MERGER_H
#define KEEL_SPINE_MERGE_MERGER_H

#include "spine/merge/output.h"
#include "spine/merge/plan.h"
#include "spine/version.h"

struct slice {
    struct cut end;             /* Unless it runs to the end of the inputs. */
    _Atomic(struct run *) slot; /* NULL until filled; see merger_slot(). */
};

struct merger {
    struct block block;
    uint64_t id;
    struct description description;
    uint64_t horizon;
    keel_batch **inputs;
    size_t input_count;
    struct part *sources; /* The runs to merge; borrowed from the inputs, like `earlier`. */
    size_t source_count;
    struct run *earlier;   /* The output of earlier stages, or NULL. */
    uint64_t earlier_rows; /* The input that they consumed. */
    uint64_t source_rows;  /* The input for this stage and any later ones. */
    uint64_t first_input;  /* For walks, which may not follow `inputs`. */
    bool last_stage;
    struct output output;

    _Atomic size_t claimed; /* May pass `slice_count`. */
    _Atomic size_t filled;
    _Atomic uint64_t claimed_at_ns;
    _Atomic(keel_batch *) result; /* The checked batch to swap in. */
    _Atomic bool ended;
    /* Of the filled slots. */
    _Atomic uint64_t merged_rows;
    _Atomic uint64_t output_rows;
    _Atomic uint64_t file_bytes;
    struct tally memory;

    size_t slice_count;
    struct slice slices[];
};

/* Plans a merge of `inputs`, with times advanced to `since`. Takes its own references. */
keel_status merger_new(struct merger **merger, keel_batch *const *inputs, size_t count,
                       struct frontier since, uint64_t horizon);
void merger_release(struct merger *merger);

/* Merges an unclaimed slice. If there is none and `redo`, repeats the first thing that another
 * thread has not finished. Whoever finds every slot filled ends the merge. Returns the fuel spent.
 * A failure ends the merge, and becomes the spine's error. */
uint64_t merger_advance(struct merger *merger, bool redo);

/* Checks the output and swaps it in. Every slot is filled. In finish.c. */
keel_status merger_finish(struct merger *merger);

/* The rows in the slots filled so far, as a batch. */
keel_status merger_view(keel_batch **view, struct merger *merger);

/* Each run's rows between the end of slice `after` and the end of slice `last`. Either may be
 * SIZE_MAX, for the start and the end of the inputs. */
keel_status merger_sources(struct source *sources, const struct merger *merger, size_t after,
                           size_t last);

/* Whether a slot is filled. `*run` is NULL if it is not, or its slice left no rows. */
bool merger_slot(struct run **run, struct merger *merger, size_t slice);

/* Tells the host that the merger has left the version. */
void merger_announce_end(struct merger *merger, keel_status status);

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

static inline uint64_t merger_rows_left(const struct merger *merger)
{
    return merger->source_rows - RELAXED_LOAD(&merger->merged_rows);
}

#endif
