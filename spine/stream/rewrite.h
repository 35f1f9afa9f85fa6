/* Merging ranges of runs into a new run: a pure function of its inputs. */
#ifndef KEEL_SPINE_STREAM_REWRITE_H
#define KEEL_SPINE_STREAM_REWRITE_H

#include "spine/stream/expiry.h"
#include "spine/stream/merge_stream.h"

struct rewrite {
    const struct shape *shape;
    struct selection selection;
    struct source *sources; /* Used up. */
    size_t source_count;
    uint64_t run_rows; /* For encoder_init(), if the output is a part of a larger run. */
    bool reuse;        /* Chunks may move to the output by reference. Needs no clipped source. */
    bool probed;       /* See encoder_init(). */
    bool for_file;     /* See encoder_aim_at_file(). */
    bool is_part;      /* Of a larger run. */
    bool is_slice;     /* A test's seam may alter the rows. */
    /* If not 0, it is also `for_file` if more than this share of its first rows survive. */
    double spilling_share;
    keel_status (*place)(struct chunk **chunk, void *context); /* See struct encoder. */
    void *context;
    struct expiry *expiry; /* Optional. */
    /* Results. */
    uint64_t input_rows;
    uint64_t reused_chunks;
    uint64_t wraps;
};

/* Sets `*run` to NULL if no row is left. Scratch space and the output are charged as `scratch` is.
 */
keel_status rewrite_run(struct run **run, struct rewrite *rewrite, struct scratch *scratch);

/* Adds a range of a run to `chunks`. Whole chunks move by reference, and are not read. The two that
 * it may cut are written again, with the `shape` and `place` of `cuts`, to whose `input_rows` they
 * add. */
keel_status rewrite_keep(struct chunks *chunks, struct rewrite *cuts, const struct run *run,
                         struct run_range range);

#endif
