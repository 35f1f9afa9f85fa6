/* The decoded images that one reader is using.
 *
 * An image that is not compressed lasts as long as its chunk. A decoded one lasts only while it is
 * on loan, so whoever opens chunks has a set of loans, which is all zero at first. A short job
 * clears it at the end. A long one marks what it still needs, from time to time, and sweeps away
 * the rest. Without compression the set stays empty. */
#ifndef KEEL_SPINE_CHUNK_LOANS_H
#define KEEL_SPINE_CHUNK_LOANS_H

#include "spine/chunk/chunk_cache.h"

#include <keel/data.h>

struct chunk;

struct loan {
    const struct chunk *chunk; /* Only compared. It must outlive the loan. */
    struct decoded *decoded;
    bool marked;
};

struct loan_list {
    struct block block;
    size_t count;
    size_t capacity;
    size_t bytes;
    struct loan items[];
};

struct loans {
    struct loan_list *list;
    bool grown;   /* Since the last sweep that spared none. */
    bool is_pass; /* Each chunk is read once, so its image should not displace any in the cache. */
};

/* Declares a set that is cleared at the end of its scope. */
#define SCOPED_LOANS(name) __attribute__((cleanup(loans_clear))) struct loans name = {0}

/* The image of a chunk, or NULL if it is not on loan. */
const void *loans_find(const struct loans *loans, const struct chunk *chunk);

/* Takes over the reference to `decoded`, also if it fails. */
keel_status loans_add(struct loans *loans, const struct chunk *chunk, struct decoded *decoded);

/* These mark the image of a chunk, and those that some cells of bytes lie in, if on loan. */
void loans_mark_chunk(struct loans *loans, const struct chunk *chunk);
void loans_mark_cells(struct loans *loans, const keel_datum *cells, size_t count);

/* Ends the loans that are not marked, apart from the oldest `spared`, and clears the marks. */
void loans_sweep(struct loans *loans, size_t spared);

static inline size_t loans_count(const struct loans *loans)
{
    return loans->list ? loans->list->count : 0;
}

static inline size_t loans_bytes(const struct loans *loans)
{
    return loans->list ? loans->list->bytes : 0;
}

void loans_free(struct loans *loans);

static inline void loans_clear(struct loans *loans)
{
    if (loans->list)
        loans_free(loans);
}

#endif
