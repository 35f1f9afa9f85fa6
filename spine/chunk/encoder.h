/* Cuts a stream of sorted, consolidated rows into chunks. It does not know where they end up. */
#ifndef KEEL_SPINE_CHUNK_ENCODER_H
#define KEEL_SPINE_CHUNK_ENCODER_H

#include "spine/chunk/chunk_list.h"
#include "spine/chunk/image.h"

/* A run of fewer rows stays in cache, and is soon merged again, so its chunks get no filters. */
enum {
    FILTER_MIN_RUN_ROWS = 4096
};

struct encoder {
    struct rows rows; /* The caller appends here. */
    struct chunks chunks;
    enum indexing indexing;
    bool overshot;      /* `chunk_rows` was too many for this chunk, and may not grow again. */
    size_t chunk_rows;  /* The best guess at how many fill a chunk. */
    uint32_t leaf_rows; /* The same for a leaf, if images are paged; or else 0. */
    /* Optional: sees each finished chunk, and may put an equal one in its place. The reference at
     * `*chunk` stays the encoder's, also after a failure. */
    keel_status (*place)(struct chunk **chunk, void *context);
    void *context;
};

/* `run_rows` bounds the rows of the whole run, and `probed` says that it will be searched often.
 * Chunks are charged as `scratch` is. End with chunks_finish() on `chunks`. */
void encoder_init(struct encoder *encoder, const struct shape *shape, struct scratch *scratch,
                  uint64_t run_rows, bool probed);

/* For chunks that will go to a file. There they get key indexes, and so need no filter of their
 * own. Unless they will be compressed, they are paged. */
void encoder_aim_at_file(struct encoder *encoder);

/* Makes chunks while the rows fill them, or of all the rows if `flush`. */
keel_status encoder_drain(struct encoder *encoder, bool flush);

/* Lets the caller write the next chunk in place, while no rows wait and none is paged. `rows` has
 * integer fields, all constant but the key and perhaps the value. encoder_lend() gives it a count,
 * and cells inside a new chunk, or returns NULL with a message. Fill those with distinct keys and
 * pass both to encoder_accept(), or release the chunk. */
struct chunk *encoder_lend(struct rows *rows, struct encoder *encoder);
keel_status encoder_accept(struct encoder *encoder, struct chunk *chunk, const struct rows *rows,
                           struct lookahead *ahead);

/* Adds a finished chunk after the rows so far, with a new reference. */
keel_status encoder_reuse(struct encoder *encoder, struct chunk *chunk);

#endif
