/* A run's rows in order of time, so that a batcher can take those that are due and leave the rest.
 *
 * The order is that of one coordinate. A frontier need not pass rows in that order, so the index
 * gives *candidates*: the rows before the first that is certainly beyond it. */
#ifndef KEEL_SPINE_BATCH_TIME_INDEX_H
#define KEEL_SPINE_BATCH_TIME_INDEX_H

#include "spine/batch/run.h"
#include "spine/data/frontier.h"

struct time_index {
    struct block block;
    unsigned coordinate;
    keel_time least; /* Of each coordinate, in the whole run. */
    struct position rows[];
};

/* Rows of one time keep their order. It opens every chunk of the run, none of which is compressed.
 */
keel_status time_index_new(struct time_index **out, struct payer payer, const struct shape *shape,
                           const struct run *run, struct frontier upper);

void time_index_release(struct time_index *index);

/* Rows whose coordinate is at least this are beyond `upper`. False if there is no such time. */
bool time_index_limit(uint64_t *limit, const struct time_index *index, struct frontier upper);

/* For a run that has an index. */
static inline const struct column *run_image(const struct run *run, uint32_t chunk)
{
    return chunk_peek(run->entries[chunk].chunk);
}

static inline keel_time time_index_time(const struct time_index *index, const struct shape *shape,
                                        const struct run *run, uint64_t rank)
{
    return image_time(shape, run_image(run, index->rows[rank].chunk), index->rows[rank].row);
}

#endif
