/* Reading ahead of a scan over runs in files. The reach doubles with the distance that a source has
 * come since its last seek, so a short scan reads little that it does not use. Once a scan has
 * brought in a good deal, it only borrows the rest (paging.h). */
#ifndef KEEL_SPINE_READ_READ_AHEAD_H
#define KEEL_SPINE_READ_READ_AHEAD_H

#include "spine/stream/source.h"

/* Chunks of one source. */
struct chunks_ahead {
    const struct run *run;
    uint32_t start;  /* Where it last sought. */
    uint32_t behind; /* The first chunk that has not been given back. */
    uint32_t ahead;  /* And that has not been asked for. */
};

struct read_ahead {
    uint64_t kept_bytes;
    struct chunks_ahead sources[];
};

/* NULL with a message if memory is short. */
struct read_ahead *read_ahead_new(struct scratch *scratch, size_t sources);

/* Before each window, of about `rows`. */
void read_ahead_step(struct read_ahead *ahead, const struct source *sources, size_t count,
                     size_t rows);

/* The same for a scan backwards, whose next windows lie before each source's `at`. */
void read_ahead_back(const struct source *sources, size_t count, size_t rows);

#endif
