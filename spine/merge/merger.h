/* A merge in progress: an array of slices that any number of threads advance.
 *
 * It makes one batch of some adjacent ones. Some adjacent runs among theirs are its *sources*, and
 * in one range of keys it merges those into the oldest, its *base*. All other rows keep their runs,
 * and their chunks move by reference. A large merge is a series of such ranges, its *stages*.
 *
 * A slice is a pure function from a range of the inputs to a run. A thread claims one with an
 * atomic add, and fills its slot with a compare-and-swap. No thread depends on another: one
 * that needs the merge done redoes a missing slice, or the final steps, and whoever comes second
 * discards. A filled slot never changes, and lives as long as the merger, so the output so far can
 * be counted and read at any time. The merger is an RCU header. */
#ifndef KEEL_SPINE_MERGE_MERGER_H
#define KEEL_SPINE_MERGE_MERGER_H

#include "spine/batch/tombstones.h"
#include "spine/merge/placement.h"
#include "spine/merge/plan.h"
#include "spine/stream/expiry.h"

#include <keel/spine.h>

/* What one spine's merges have done; see keel_spine_stats. They are a block of their own, so that
 * workers write no line that readers load, and a spine that never merges has none. */
struct merge_counters {
    struct block block;
    struct tally peak_memory; /* Of all its mergers at once. */
    _Atomic uint64_t merges;
    _Atomic uint64_t merged_updates;
    _Atomic uint64_t written_bytes;
    _Atomic uint64_t dropped_updates;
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
    struct cut end;
    _Atomic(void *) slot;   /* NULL until filled; see merger_slot(). */
    struct tally workspace; /* The last slice's also has that of the result. */
};

/* A run of one of the inputs. */
struct input_run {
    const struct part *part;
    const keel_batch *batch;
    uint32_t epoch; /* Counts across the inputs. */
};

/* What a merge is to make of its inputs. */
struct merge_terms {
    struct frontier since; /* Times are advanced to this. */
    uint64_t since_rank;
    uint32_t first_run; /* The sources, among the runs of the inputs. */
    uint32_t run_count;
    struct key_range range;        /* Unless it is all keys, the merge ends with its first stage. */
    struct tombstones *tombstones; /* Optional. */
    struct filter filter;
    uint64_t spine_file_bytes;
    unsigned workers;
    enum charge charge;
    bool evacuates; /* With no sources, it copies some chunks out of files that are mostly dead. */
    bool oldest;    /* The inputs begin with the spine's first batch. */
    bool thorough;  /* Rows may have expired in chunks that nothing overlaps. */
    bool probed;    /* See encoder_init(). */
};

struct merger {
    struct block block;
    uint64_t id;
    const struct shape *shape;
    struct merge_counters *counters;
    struct description description;
    struct merge_terms terms; /* Its `range` is where the slices begin, and its `since` is above. */
    keel_batch **inputs;
    size_t input_count;
    struct input_run *runs; /* Borrowed from the inputs. */
    size_t run_count;
    uint64_t earlier_rows; /* The input that earlier stages consumed. */
    struct totals earlier; /* Their output, which begins the base. */
    uint64_t source_rows;  /* The input for this stage and any later ones. */
    uint64_t first_input;  /* For walks, which may not follow `inputs`. */
    bool last_stage;
    bool ranged;   /* It is for some keys only. */
    bool all_keys; /* The slices take every row of the sources. */
    bool advances; /* Times are advanced. */
    bool expires;  /* Rows may be dropped; see expiry.h. */
    struct output output;

    _Atomic size_t claimed; /* May pass `slice_count`. */
    _Atomic size_t filled;
    _Atomic uint64_t claimed_at_ns;
    _Atomic unsigned redos;       /* Since a slot was last filled. */
    _Atomic(keel_batch *) result; /* The checked batch to swap in. */
    _Atomic bool ended;
    /* What the filled slots add up to. */
    _Atomic uint64_t merged_rows;
    _Atomic uint64_t output_rows;
    _Atomic uint64_t file_bytes;
    _Atomic uint64_t written_bytes; /* Raw, and with those of the result. */
    struct tally memory;

    size_t slice_count;
    struct slice slices[];
};

/* Plans a merge of `inputs`, or the next stage of one that is partly merged, which has its own
 * runs, range and charge. Takes its own references. */
keel_status merger_new(struct merger **merger, struct sink *sink, struct merge_counters *counters,
                       keel_batch *const *inputs, size_t count, const struct merge_terms *terms);
void merger_release(struct merger *merger);

struct spent {
    uint64_t fuel;          /* Input rows. */
    uint64_t written_bytes; /* Raw. */
};

struct merge_step {
    bool claimed;  /* If not, there was nothing to do. */
    bool complete; /* Every slot is filled, and it falls to this thread to end the merge. */
    struct spent spent;
};

/* Merges an unclaimed slice. If there is none and `redo` is not 0, repeats the first thing that
 * another thread has not finished. It is one more than the `redos` that the caller saw, so that
 * only one of the threads that saw a stall acts on it. */
keel_status merger_step(struct merge_step *step, struct merger *merger, unsigned redo,
                        uint64_t now_ns);

/* Each source's rows in the slices [first, end), hidden ones included. */
keel_status merger_sources(struct source *sources, const struct merger *merger, size_t first,
                           size_t end);

/* What a slice has made. */
struct slice_output {
    struct run *run;               /* NULL if it left no rows. */
    const struct dropped *dropped; /* NULL unless the merger `expires`. */
    bool filled;
};

struct slice_output merger_slot(struct merger *merger, size_t slice);

keel_merger_info merger_info(const struct merger *merger);

static inline size_t merger_unclaimed(const struct merger *merger)
{
    return merger->slice_count - min_size(RELAXED_LOAD(&merger->claimed), merger->slice_count);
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
