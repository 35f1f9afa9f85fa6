/* A reader's window of consolidated rows, and its loan to the host as columns. */
#ifndef KEEL_SPINE_READ_WINDOW_H
#define KEEL_SPINE_READ_WINDOW_H

#include "spine/read/query.h"
#include "spine/read/read_ahead.h"
#include "spine/state/traffic.h"
#include "spine/stream/merge_stream.h"

struct window {
    struct merge_stream stream;
    struct rows rows;
    keel_updates lent; /* All the rows, once `count` is set. */
    uint64_t *spare;
    size_t spare_rows;
    struct position *places;  /* Three for each source, once it has been filled backwards. */
    struct traffic *traffic;  /* If set, it is told of long stretches with no rows. */
    struct read_ahead *ahead; /* Set it if some sources may be in files. */
};

/* End with merge_stream_clear(). */
keel_status window_init(struct window *window, const struct shape *shape, struct scratch *scratch,
                        struct loans *loans, const struct selection *selection, size_t sources);

/* Replaces the rows with the next that there are, or with none at the end or on failure. Reads
 * about `*size` input rows at a time, and raises that for the next time. */
keel_status window_fill(struct window *window, size_t *size);

/* The same for the last rows before each source's `at`, where the stream is left. */
keel_status window_fill_back(struct window *window, const struct reading *reading, size_t *size);

/* Ends the loans that are not marked, and that neither the rows nor the stream need. */
void window_sweep_loans(const struct window *window);

/* Makes `lent` show the rows. */
keel_status window_lend(struct window *window);

#endif
