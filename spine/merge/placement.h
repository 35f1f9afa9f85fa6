/* Whether bytes stay in memory under leases, or go to a file. Every such decision is made here.
 *
 * A merge's output starts in memory unless its index alone could not fit. The first block that is
 * refused a lease, or would pass the ceiling, moves it to a file for good. Its finished chunks go
 * there as they are, so nothing is encoded twice. A chunk that is already in a file stays there,
 * unless that file is small or mostly dead. An inserted batch that was refused its lease waits in
 * memory for a merge of its own. Batchers together keep about as much again as the allowance, and
 * write the rest of their runs to files. With no sink everything stays in memory: an insert that
 * does not fit is refused, and a merge may overdraw.
 *
 * A file's disk comes back only with its last chunk. So a large output is cut into several files by
 * key, and the merge that later consumes it frees them one by one. */
#ifndef KEEL_SPINE_MERGE_PLACEMENT_H
#define KEEL_SPINE_MERGE_PLACEMENT_H

#include "spine/batch/file_shares.h"

enum {
    DEFAULT_CEILING_BYTES = 128 * 1024
};

/* Where outputs spill to: all that a spine knows of a store. Each `sink` below may be NULL. */
struct sink {
    size_t ceiling_bytes; /* The most that one output keeps in memory. */
    /* Starts a file for a part of an output, which is expected to take at most about `bytes`. */
    keel_status (*create)(struct file **file, struct sink *sink, uint64_t bytes);
    /* The failure that poisoned the store, with its message; once set, nothing more is merged. */
    keel_status (*health)(struct sink *sink);
    /* Bytes of inserted batches that were refused a lease and are not yet in a file. */
    _Atomic size_t unspilled_bytes;
    _Atomic size_t waiting_bytes; /* Of the runs that batchers have in memory. */
};

static inline keel_status sink_health(struct sink *sink)
{
    return sink ? sink->health(sink) : KEEL_OK;
}

/* Whether an overdrawn batch is due to be merged into a file. */
static inline bool placement_spills(const struct sink *sink)
{
    return sink != NULL;
}

/* A *flush* is a merge of batches in memory whose output goes to a file. The more it takes at once,
 * the fewer times a row is written, so it is put off while half the allowance is free. Not so for a
 * host that has lowered the ceiling, and wants its rows out of memory soon. */
static inline bool placement_defers_flush(const struct sink *sink,
                                          const struct allowance *allowance)
{
    return sink && sink->ceiling_bytes >= DEFAULT_CEILING_BYTES &&
           RELAXED_LOAD(&allowance->charge) < allowance->limit / 2;
}

/* Lets a batch into a spine, or refuses it with KEEL_E_LIMIT. */
keel_status placement_admit(const struct sink *sink, keel_batch *batch);

/* Records a change in the bytes of one spine's overdrawn batches. */
void placement_count_unspilled(struct sink *sink, size_t before, size_t after);

/* Whether the batches that wait for a file have reached their bound, so that writers must wait.
 * `excused_bytes` of them do not count. */
bool placement_is_overdrawn(struct sink *sink, const struct allowance *allowance,
                            size_t excused_bytes);

/* Records a change in the bytes of the runs that one batcher has in memory. */
void placement_count_waiting(struct sink *sink, size_t before, size_t after);

/* Whether a batcher that has `bytes` of those must write them to a file. */
bool placement_spills_waiting(struct sink *sink, const struct allowance *allowance, size_t bytes);

/* Notes in a batch whether its files are mostly dead. */
keel_status placement_review_files(keel_batch *batch, struct scratch *scratch);

/* The output of one stage of a merge. */
struct output {
    struct sink *sink;
    struct account *account;
    const struct shape *shape;
    uint64_t input_bytes;
    struct file_shares evacuated; /* The files whose chunks are copied, and not moved. */
    bool starts_in_file;
    bool is_large;
    double spilling_share;
    bool is_minor; /* For its files. */
    _Atomic bool spilled;
    _Atomic bool spill_is_news;
    _Atomic size_t retained_bytes; /* Counted against the ceiling. */
    /* Each is made when it is first needed. The slices share out `slice_files` of them in order,
     * and one more is for chunks that the next stage will consume. There are none without a sink.
     */
    _Atomic(struct file *) *files;
    uint32_t slice_files;
};

static inline size_t output_file_count(const struct output *output)
{
    return output->sink ? output->slice_files + 1 : 0;
}

/* The size of the files for a run of `run_bytes`, in a spine that has `spine_bytes` in files. */
uint64_t placement_file_bytes(uint64_t run_bytes, uint64_t spine_bytes);

/* Whether such a run is encoded for a file, once it is in one. A smaller one has the same bytes
 * there as in memory, to which it may well come back. */
bool placement_is_large(uint64_t run_bytes);

/* If more than this share of such a run's rows survive, it will surely go to a file, and is encoded
 * for one from its first row. It is 0 where that is not worth a guess: a wrong one leaves chunks in
 * memory that are slower to search, so it is made only under a ceiling that keeps them few. */
double placement_spilling_share(const struct sink *sink, uint64_t run_bytes);

/* Whether such a run is below the top tier. */
bool placement_is_minor(uint64_t run_bytes, uint64_t spine_bytes);

/* One thread's attempt at a part of the output. */
struct placement {
    struct output *output;
    uint32_t file; /* Among the output's. */
    size_t retained_bytes;
    uint64_t written_bytes; /* Raw. */
    uint64_t file_bytes;
    keel_footprint reused; /* Chunks that count under an input. */
};

/* For a merge that has `rows` left, of which `bytes` or so are in this stage. It reads no rows.
 * `evacuated` is left in `scratch`, and `is_large`, `spilling_share`, `is_minor`, `files` and
 * `slice_files` to the caller. */
keel_status output_init(struct output *output, struct scratch *scratch, struct sink *sink,
                        keel_batch *const *inputs, size_t count, uint64_t rows, uint64_t bytes);

/* Ends an output, once its inputs are released. `result` is the merge's batch, or NULL. */
void output_clear(struct output *output, keel_batch *result);

/* For an encoder, with a `struct placement`. If its chunks are then discarded, undo it. */
keel_status output_place(struct chunk **chunk, void *placement);
void output_undo(const struct placement *placement);

/* With no sink, no placement depends on a lease, and a slice takes its leases here, at its end. */
void output_lease(const struct output *output, const struct run *run);

/* Whether a chunk of the inputs is in a file that is mostly dead. */
bool output_evacuates(const struct output *output, const struct chunk *chunk);

/* Whether the output has gone to a file. */
bool output_is_spilled(const struct output *output);

/* Leases a batch that was made of the output, unless that must go to a file first. The ceiling also
 * covers the headers of a batch that is `all_new`. */
bool output_retain(struct output *output, keel_batch *batch, bool all_new);

/* Replaces a run with one whose first `chunks` are in files. */
keel_status output_spill(struct run **run, uint32_t chunks, struct output *output,
                         struct scratch *scratch);

/* Notes in a batch what is left to do: leases that were refused, and files that are mostly dead. */
keel_status output_review(struct output *output, keel_batch *batch, struct scratch *scratch);

/* End the appends to one of the output's files, or to all. Racing threads may each call these. */
keel_status output_finish_file(struct output *output, uint32_t file);
keel_status output_finish(struct output *output);

/* True for one caller, once the output has moved to a file. */
bool output_take_spill_news(struct output *output);

#endif
