/* A run: one sorted sequence of chunks, and the directory that leads a search to one of them. */
#ifndef KEEL_SPINE_BATCH_RUN_H
#define KEEL_SPINE_BATCH_RUN_H

#include "spine/batch/chunk.h"

/* What some chunks add up to. */
struct totals {
    uint64_t rows;
    uint64_t repeats;
    uint64_t retractions;
    uint64_t file_bytes;
    keel_footprint memory;
};

struct run_entry {
    struct chunk *chunk;
    uint64_t rows_before;
    /* The chunk's filter, where it has one in memory, so that a miss touches nothing else. */
    const uint32_t *filter;
    uint32_t filter_words;
    uint32_t rows;
};

struct run {
    struct block block;
    uint32_t count; /* At least one. */
    uint32_t skip;  /* Leading bytes that all fences share. */
    struct totals totals;
    uint64_t *heads; /* Of each chunk's fence, after `skip`. */
    struct run_entry entries[];
};

/* A row of a run. Past the last row of a chunk is always row 0 of the next. */
struct place {
    uint32_t chunk;
    uint32_t row;
};

/* Takes over the references in `chunks`, unless it returns NULL with a message. */
struct run *run_new(struct payer payer, const struct shape *shape, struct chunk *const *chunks,
                    size_t count);
void run_release(struct run *run);

/* Moves a run and its chunks to BLOCK_SETTLED. */
void run_settle(struct run *run);

void totals_add(struct totals *total, const struct totals *part);

/* The chunks of a run being formed. Start with just `pile`, which also says who pays for the run.
 */
struct chunks {
    struct pile *pile;
    struct chunk **items;
    size_t count;
    size_t capacity;
};

/* Takes over the reference, even if it fails. */
keel_status chunks_push(struct chunks *chunks, struct chunk *chunk);

/* Adds new references to the chunks of `run`, which may be NULL, from `first` on. */
keel_status chunks_share(struct chunks *chunks, const struct run *run, uint32_t first);

/* Empties the list: into a run if `status` is KEEL_OK and there are any chunks, else away. */
keel_status chunks_finish(struct run **run, struct chunks *chunks, const struct shape *shape,
                          keel_status status);

static inline struct run *run_retain(struct run *run)
{
    block_retain(&run->block);
    return run;
}

static inline struct place run_end(const struct run *run)
{
    return (struct place){run->count, 0};
}

static inline bool place_before(struct place a, struct place b)
{
    return a.chunk != b.chunk ? a.chunk < b.chunk : a.row < b.row;
}

/* `row` may be one past the chunk's last. */
static inline struct place run_place(const struct run *run, uint32_t chunk, uint32_t row)
{
    return row < run->entries[chunk].rows ? (struct place){chunk, row}
                                          : (struct place){chunk + 1, 0};
}

static inline uint64_t run_rows_before(const struct run *run, struct place place)
{
    return place.chunk < run->count ? run->entries[place.chunk].rows_before + place.row
                                    : run->totals.rows;
}

#endif
