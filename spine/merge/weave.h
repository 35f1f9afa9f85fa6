/* A weave reads ranges of any number of runs as one consolidated stream, a window at a time.
 *
 * Merges, the batcher, cursors and lookups all use it. A window is every row up to some pair, so a
 * pair's history is never cut. It is decoded into columns that stay in cache, advanced, sorted and
 * consolidated there. */
#ifndef KEEL_SPINE_MERGE_WEAVE_H
#define KEEL_SPINE_MERGE_WEAVE_H

#include "alloc/seam.h"
#include "spine/batch/frontier.h"
#include "spine/batch/seek.h"
#include "spine/merge/consolidate.h"

#define WINDOW_ROWS ((size_t)SEAM_LIMIT(window_rows, 4096))

/* Which rows to read, judged by their stored times, and how far to advance them. */
struct selection {
    keel_time floor;
    bool up_to_floor;     /* Only times <= `floor`: the contents as of that time. */
    struct frontier from; /* For sources with `clip_from`, only times beyond this. */
    struct frontier to;   /* For sources with `clip_to`, only times not beyond this. */
};

/* Sources come oldest first. Their ranges hold whole pairs. */
struct source {
    const struct run *run;
    struct place at;
    struct place end;
    uint32_t epoch; /* See struct part; here it counts across batches. */
    bool clip_from;
    bool clip_to;
    /* The weave's own. */
    struct place stop;
    struct pair head;
    uint64_t fetched; /* Rows of the run that are read or prefetched. */
};

struct weave {
    const struct shape *shape;
    const struct selection *selection;
    struct source *sources;
    uint32_t *heap; /* The sources with rows left, by `head`; after them, those in this window. */
    size_t heap_count;
    size_t capacity;
    uint64_t rows_left;
    bool reuse;       /* The caller tries weave_reuse() before each window. */
    bool interleaved; /* No one source made up nearly all of the last window. */
    struct lookahead ahead;
    struct rows window;
    struct consolidator consolidator;
};

/* Prepares for up to `capacity` sources. End with weave_clear(), and then clear `pile`. */
keel_status weave_init(struct weave *weave, const struct shape *shape, struct pile *pile,
                       const struct selection *selection, size_t capacity);

/* Frees the diffs composed so far; rows that refer to them must be gone. */
void weave_clear(struct weave *weave);

/* Starts, or starts again, from each source's `at`. */
keel_status weave_start(struct weave *weave, struct source *sources, size_t count);

/* Appends to `out` what remains of the next `rows` input rows or so, which may be nothing. After a
 * failure the weave must be started again. */
keel_status weave_next(struct weave *weave, struct rows *out, size_t rows);

/* If the next rows are a whole chunk that a merge need not rewrite, skips it and lends it. */
keel_status weave_reuse(struct chunk **chunk, struct weave *weave);

/* After the caller has itself moved the sources on, by `rows` in all. */
keel_status weave_moved(struct weave *weave, size_t rows);

/* Adds to `ahead` a source's share of the next `rows`, as far as that is mapped and not yet added.
 */
void weave_look_ahead(struct weave *weave, struct source *source, size_t rows);

/* Whether a field has one value throughout a chunk, once times are advanced. */
bool weave_constant(uint64_t *value, const struct weave *weave, const struct column *image,
                    const struct chunk_summary *summary, unsigned field);

/* Appends the selected rows of `range` in one chunk of `source`, for which `out` has room. */
keel_status weave_load(struct rows *out, struct weave *weave, const struct source *source,
                       uint32_t chunk, struct row_range range);

/* Whether every time from `earliest` to `latest` is selected. */
static inline bool selection_takes(const struct selection *selection, const struct source *source,
                                   const keel_time *earliest, const keel_time *latest)
{
    return (!selection->up_to_floor || time_at_most(latest, &selection->floor)) &&
           (!source->clip_from || time_beyond(earliest, selection->from)) &&
           (!source->clip_to || !time_beyond(latest, selection->to));
}

/* The least pair not yet read, or NULL at the end. */
static inline const struct pair *weave_peek(const struct weave *weave)
{
    return weave->heap_count ? &weave->sources[weave->heap[0]].head : NULL;
}

static inline struct source source_of(const struct run *run, uint32_t epoch)
{
    return (struct source){.run = run, .end = run_end(run), .epoch = epoch};
}

/* Where the source's rows end in one of its chunks. */
static inline uint32_t source_end_row(const struct source *source, uint32_t chunk)
{
    return chunk == source->end.chunk ? source->end.row : source->run->entries[chunk].rows;
}

static inline uint64_t source_rows(const struct source *source, struct place end)
{
    return run_rows_before(source->run, end) - run_rows_before(source->run, source->at);
}

#endif
