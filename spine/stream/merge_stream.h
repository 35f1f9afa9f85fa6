/* A merge stream reads ranges of any number of runs as one consolidated stream, a window at a time.
 *
 * Merges, the batcher, cursors and lookups all use it. A window is every row up to some pair, so a
 * pair's history is never cut. It is decoded into columns that stay in cache, advanced, sorted and
 * consolidated there. */
#ifndef KEEL_SPINE_STREAM_MERGE_STREAM_H
#define KEEL_SPINE_STREAM_MERGE_STREAM_H

#include "alloc/seam.h"
#include "spine/batch/seek.h"
#include "spine/stream/consolidate.h"
#include "spine/stream/source.h"

#define WINDOW_ROWS ((size_t)SEAM_LIMIT(window_rows, 4096))

struct merge_stream {
    const struct shape *shape;
    const struct selection *selection;
    struct loans *loans;
    struct source *sources;
    size_t source_count;
    /* The sources with rows left, by `head`; after them, those in this window, and their bounds. */
    uint32_t *heap;
    size_t heap_count;
    size_t capacity;
    uint64_t rows_left;
    bool reuse;         /* The caller tries merge_stream_reuse() before each window. */
    bool pages;         /* The output is paged, so a chunk in memory is not reused. */
    bool drops_markers; /* So a chunk with delete markers may need to be rewritten. */
    bool reused_last;
    bool interleaved; /* No one source made up nearly all of the last window. */
    struct lookahead ahead;
    struct rows window;
    struct consolidator consolidator;
};

/* Prepares for up to `capacity` sources. End with merge_stream_clear(), and then clear `scratch`.
 */
keel_status merge_stream_init(struct merge_stream *stream, const struct shape *shape,
                              struct scratch *scratch, struct loans *loans,
                              const struct selection *selection, size_t capacity);

/* Frees the diffs composed so far; rows that refer to them must be gone. */
void merge_stream_clear(struct merge_stream *stream);

/* Starts, or starts again, from each source's `at`. */
keel_status merge_stream_start(struct merge_stream *stream, struct source *sources, size_t count);

/* Appends to `out` what remains of the next `rows` input rows or so, which may be nothing. After a
 * failure the merge stream must be started again. */
keel_status merge_stream_next(struct merge_stream *stream, struct rows *out, size_t rows);

/* If the next rows are a whole chunk that a merge need not rewrite, skips it and lends it. */
keel_status merge_stream_reuse(struct chunk **chunk, struct merge_stream *stream);

/* After the caller has itself moved the sources on, by `rows` in all. */
keel_status merge_stream_moved(struct merge_stream *stream, size_t rows);

/* Adds to `ahead` a source's share of the next `rows`, as far as that is mapped and not yet added.
 */
void merge_stream_look_ahead(struct merge_stream *stream, struct source *source, size_t rows);

/* Marks the loans that the stream needs to go on. */
void merge_stream_mark_loans(const struct merge_stream *stream);

/* The least pair not yet read, or NULL at the end. */
static inline const struct pair *merge_stream_peek(const struct merge_stream *stream)
{
    return stream->heap_count ? &stream->sources[stream->heap[0]].head : NULL;
}

#endif
