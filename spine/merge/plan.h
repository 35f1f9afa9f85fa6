/* Cutting a merge into slices of bounded input. The inputs are passed in key order, a *piece* at a
 * time. A piece is a chunk, so that no row need be read. But runs of a few chunks and of one size
 * end their chunks all together, so in a small, wide merge in memory it is a part of one. */
#ifndef KEEL_SPINE_MERGE_PLAN_H
#define KEEL_SPINE_MERGE_PLAN_H

#include "spine/batch/batch.h"
#include "spine/stream/merge_stream.h"

/* A slice ends once this much lies in pieces that end inside it. It may also hold a part of one
 * more piece from each run, and the rest of its last pair's history. Wider merges cost more for
 * each row, and take fewer. But each slice costs a search and a short chunk for each run, so where
 * no worker shares or waits for them, those in memory take UNSHARED_FACTOR times the rows. */
#define SLICE_ROWS(runs, divisor)                                                                  \
    ((uint64_t)SEAM_LIMIT(slice_rows, ((runs) > 2 ? 16384 : 131072) / (divisor)))
#define UNSHARED_FACTOR (SEAM_LIMIT(slice_rows, 0) != 0 ? 1 : 4)
#define SLICE_BYTES(runs) ((uint64_t)((runs) > 2 ? 1 : 2) * 1024 * 1024)

enum cut_kind {
    CUT_NONE, /* The start or the end of all keys. */
    CUT_BEFORE,
    CUT_AFTER,
};

/* A boundary between pairs, named by a row in one of some sources. */
struct cut {
    enum cut_kind kind;
    uint32_t source;
    struct position row;
};

struct key_range {
    struct cut from;
    struct cut to;
};

/* Narrows sources that are whole runs to a range. */
keel_status sources_narrow(struct source *sources, size_t count, const struct shape *shape,
                           struct key_range range);

struct plan {
    struct cut *cuts; /* Where each slice ends. */
    size_t count;
    uint64_t bytes; /* About what the slices hold, as it is stored. */
    bool whole;     /* The last slice runs to the end of the sources, and its cut is CUT_NONE. */
};

struct plan_terms {
    uint64_t stage_bytes; /* About how much of the sources to plan. */
    uint64_t
        file_bytes;   /* Slices are smaller if they are to fill small files (UINT64_MAX: none), */
    unsigned workers; /* or if there would be too few for these and the caller to share. */
};

keel_status plan_slices(struct plan *plan, const struct shape *shape, struct scratch *scratch,
                        const struct source *sources, size_t count, struct plan_terms terms);

/* Cuts sources into `parts` or fewer of about equal raw bytes, and sets `count` and `cuts`. The
 * last part has no cut. Rows are read only if there are few chunks for each part. */
keel_status plan_parts(struct plan *plan, const struct shape *shape, struct scratch *scratch,
                       const struct source *sources, size_t count, size_t parts);

#endif
