/* The sorted runs that wait in a batcher, in push order, which is how order-sensitive diffs at one
 * time compose.
 *
 * A seal that takes only some of a run's rows leaves the run as it is, and finds them by an index
 * of its times. They then lie before the batcher's lower frontier, which is what marks them as
 * gone. The run is written again once half of it is. So a seal costs time for the rows that it
 * takes, and hardly any for those that wait on.
 *
 * With a store, the runs in memory are merged into one in files when batchers have too many.
 * Whatever is merged with such a run goes to files too, so a bulk load is an external sort.
 *
 * Every step builds its result beside the old state and then replaces it, so a failure loses
 * nothing. */
#ifndef KEEL_SPINE_WAITING_H
#define KEEL_SPINE_WAITING_H

#include "spine/batch/time_index.h"
#include "spine/data/rows.h"
#include "spine/merge/placement.h"

enum {
    MAX_WAITING_RUNS = 64
};

struct waiting_run {
    struct run *run;
    struct time_index *index; /* Made by the first seal that leaves rows of several times. */
    uint64_t gone;            /* Rows that seals have taken. */
    uint64_t passed;          /* The index begins with this many of those. */
    keel_time least;          /* Of each coordinate, no later than any row that is left. */
    keel_time greatest;
};

struct waiting {
    struct block block;
    struct sink *sink;    /* NULL without a store, or once that is found closed. */
    size_t counted_bytes; /* With the sink, as in memory. */
    size_t count;
    struct waiting_run runs[MAX_WAITING_RUNS];
};

/* What the calls below need of the batcher. */
struct run_maker {
    const struct shape *shape;
    struct payer payer;
    struct frontier lower;
    struct sink *sink; /* NULL if no file may be made. */
    bool probed;
    _Atomic uint64_t *wraps;
};

/* Sorts and consolidates rows. `*run` is NULL if none is left. */
keel_status run_of_rows(struct run **run, const struct run_maker *maker, const struct rows *rows);

/* Adds the rows as the newest run. */
keel_status waiting_add(struct waiting *waiting, const struct run_maker *maker,
                        const struct rows *rows);

/* Moves the runs that are in memory to files, if that is due. The contents stay the same. */
keel_status waiting_spill(struct waiting *waiting, const struct run_maker *maker);

/* Each returns NULL with a message if memory is short. A copy has its own references. */
struct waiting *waiting_new(struct payer payer, struct sink *sink);
struct waiting *waiting_copy(const struct waiting *waiting);

/* These take NULL. */
void waiting_free(struct waiting *waiting);
uint64_t waiting_rows(const struct waiting *waiting);

/* What a seal does to one run. */
struct run_change {
    size_t position;
    struct waiting_run after; /* Its `run` is NULL if no row is left, or else may be a new one. */
};

struct split {
    size_t count;
    struct run_change changes[MAX_WAITING_RUNS];
};

/* Makes a run of the rows that are not beyond `upper`, or NULL, and leaves the contents as they
 * are. Whether or not it fails, end with one of the two below. */
keel_status waiting_split(struct run **ready, struct split *split, struct waiting *waiting,
                          const struct run_maker *maker, struct frontier upper);
void waiting_commit(struct waiting *waiting, const struct split *split);
void waiting_abandon(struct waiting *waiting, const struct split *split);

#endif
