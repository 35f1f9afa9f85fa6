/* A spine: batches whose descriptions chain, the holds on them, and the merges among them.
 *
 * A spine merges nothing until a hold lets it. Its frontiers start at time zero, follow the least
 * of its holds, and stay put when there are none. <keel/runtime.h> opens spines and feeds them. */
#ifndef KEEL_SPINE_H
#define KEEL_SPINE_H

#include <keel/batch.h>

KEEL_BEGIN_DECLS

typedef struct keel_hold keel_hold;

/* The spine's name, its shape with defaults filled in, and its `context` option. All are borrowed
 * from the spine. Any thread; wait-free. */
KEEL_API const char *keel_spine_name(const keel_spine *spine);
KEEL_API const keel_shape *keel_spine_shape(const keel_spine *spine);
KEEL_API void *keel_spine_context(const keel_spine *spine);

/* Opens a named claim at the spine's current frontiers. Reads stay exact at times beyond its
 * logical frontier, and batch boundaries beyond its physical frontier stay. Any thread;
 * lock-free. */
KEEL_API keel_status keel_hold_open(keel_hold **hold, keel_spine *spine, const char *name);

/* The same at the given frontiers, or KEEL_E_COMPACTED if the spine's have passed them. */
KEEL_API keel_status keel_hold_open_at(keel_hold **hold, keel_spine *spine, const char *name,
                                       keel_frontier logical, keel_frontier physical);

/* Moves a hold forward. keel_closed() gives up that claim. One thread at a time for each hold;
 * lock-free. */
KEEL_API keel_status keel_hold_advance(keel_hold *hold, keel_frontier logical,
                                       keel_frontier physical);

/* Ends the claim and frees the handle, before or after its spine is closed. If memory is short the
 * claim lasts until the spine's holds next change. Lock-free. */
KEEL_API void keel_hold_close(keel_hold *hold);

typedef struct keel_hold_info {
    size_t struct_size;
    const char *name;
    keel_frontier logical;
    keel_frontier physical;
} keel_hold_info;

/* A merge in progress. A large one goes in stages, each under a new id; after each, one batch
 * takes the place of its inputs and holds the output so far. */
typedef struct keel_merger_info {
    size_t struct_size;
    uint64_t id;
    keel_description description; /* Of the batch it will make. */
    uint64_t first_input;         /* The id of the first of its adjacent input batches. */
    size_t inputs;
    uint64_t input_updates;  /* Progress is `merged_updates` out of these, over all stages. */
    uint64_t merged_updates; /* Input consumed so far. */
    uint64_t output_updates; /* What a view would show. */
    size_t slices;
    size_t slices_done;
    keel_footprint memory; /* Its header and output. A chunk it reuses counts under its input. */
    uint64_t file_bytes;   /* Output that has gone to a file. */
    size_t kept_runs; /* Runs of its inputs that it passes on unmerged. A view lacks their rows. */
    keel_footprint workspace; /* Of its slices in progress. It is part of the spine's. */
    /* The whole merge: these add the output of earlier stages, which also counts under the input,
     * and `whole_memory` adds the workspace. */
    keel_footprint whole_memory;
    uint64_t whole_output_updates;
    uint64_t whole_file_bytes;
} keel_merger_info;

/* These run inside an RCU read section. They must not block or call Keel, and must copy what they
 * keep. */
typedef void keel_batch_fn(void *context, const keel_batch_info *batch);
typedef void keel_merger_fn(void *context, const keel_merger_info *merger);
typedef void keel_hold_fn(void *context, const keel_hold_info *hold);

/* Walks over one version of the spine, oldest first. They write nothing shared and take no
 * reference. The inputs of a merge are among the batches. keel_spine_walk() shows batches and then
 * mergers of the same version, so that its totals are exact; either callback may be NULL. Any
 * thread; wait-free. */
KEEL_API keel_status keel_spine_map_batches(keel_spine *spine, keel_batch_fn *on_batch,
                                            void *context);
KEEL_API keel_status keel_spine_map_mergers(keel_spine *spine, keel_merger_fn *on_merger,
                                            void *context);
KEEL_API keel_status keel_spine_walk(keel_spine *spine, keel_batch_fn *on_batch,
                                     keel_merger_fn *on_merger, void *context);
KEEL_API keel_status keel_spine_map_holds(keel_spine *spine, keel_hold_fn *on_hold, void *context);

/* The rows that a merger has written so far, as a batch that can be read but not inserted.
 * KEEL_E_NOT_FOUND once that merger has ended. Any thread; lock-free. */
KEEL_API keel_status keel_spine_view_merger(keel_batch **view, keel_spine *spine, uint64_t id);

/* The same, with the output of the merge's earlier stages too. */
KEEL_API keel_status keel_spine_view_whole_merge(keel_batch **view, keel_spine *spine, uint64_t id);

/* The spine's bytes now, and the peak of each figure since it opened. The peak of `pinned` and of
 * `overhead` is the most that keel_spine_get_usage() has reported. Any thread; lock-free. */
KEEL_API keel_status keel_spine_get_usage(keel_usage *usage, keel_spine *spine);
KEEL_API keel_status keel_spine_get_peaks(keel_usage *peaks, keel_spine *spine);

/* Counters are read one by one, and may trail a change that another thread has just made. */
typedef struct keel_spine_stats {
    size_t struct_size;
    uint64_t slot; /* Unique among the runtime's open spines, and fixed while this one is open. */
    /* Now. */
    uint64_t updates;
    uint64_t batches;
    uint64_t runs;
    uint64_t mergers;
    uint64_t holds;
    uint64_t backlog;    /* Batches not behind a hold, those being merged included. */
    uint64_t merge_debt; /* Input updates left in merges that are running, and in the next due. */
    uint64_t file_bytes;
    keel_status error; /* Of a failed merge, until keel_spine_retry(). */
    /* Since the spine opened. */
    uint64_t inserted_batches;
    uint64_t inserted_updates;
    uint64_t merges;         /* Swaps; each stage of a large merge is one. */
    uint64_t merged_updates; /* Fuel spent: input updates of finished slices. */
    uint64_t merge_nanoseconds;
    uint64_t chunks_moved; /* Passed to an output by reference. */
    uint64_t stalls;       /* Inserts that met the backlog's bound. */
    uint64_t checks_passed;
    uint64_t checks_skipped;
    uint64_t checks_failed;
    uint64_t diff_wraps; /* Additions of built-in diffs that wrapped in a batcher or a merge. */
    uint64_t outputs_retained;
    uint64_t outputs_spilled;
    /* Contention. A release that no longer has one of these races leaves its count at zero. */
    uint64_t version_retries;   /* Compare-and-swaps lost to another thread. */
    uint64_t reference_retries; /* Snapshots that found their list already gone. */
    uint64_t slices_helped;     /* Slices and swaps redone for a thread that had claimed them. */
    uint64_t slices_discarded;  /* Slices finished second. */
    /* Sizes as the policy counts them: eight bytes for each field of an update, and its bytes. */
    uint64_t raw_bytes;      /* Now, in the batches. */
    uint64_t dead_bytes;     /* An estimate of those that merging could drop. */
    uint64_t inserted_bytes; /* Since the spine opened. */
    uint64_t written_bytes;  /* By merges, since the spine opened. */
    /* Let go by a key bound, a dropped range, the filter, or as delete markers. */
    uint64_t dropped_updates;
} keel_spine_stats;

#define KEEL_SPINE_STATS_INIT .struct_size = sizeof(keel_spine_stats)

/* Any thread; lock-free. */
KEEL_API keel_status keel_spine_get_stats(keel_spine_stats *stats, keel_spine *spine);

KEEL_END_DECLS
#endif
