/* A growing list of references to chunks. */
#ifndef KEEL_SPINE_CHUNK_CHUNK_LIST_H
#define KEEL_SPINE_CHUNK_CHUNK_LIST_H

#include "spine/chunk/chunk.h"

/* The chunks of a run being formed. Start with just `scratch`, which also says who pays for the
 * run.
 */
struct chunks {
    struct scratch *scratch;
    struct chunk **items;
    size_t count;
    size_t capacity;
    bool probed; /* They are a whole run, which will be searched often. */
};

/* Takes over the reference, even if it fails. */
keel_status chunks_push(struct chunks *chunks, struct chunk *chunk);

#endif
