/* How much a spine is read for each row that is written to it.
 *
 * The figures are hints and order nothing, so they are loaded and stored with no atomic update: a
 * race loses a count. On one thread they follow from the calls alone, and so do the batches. */
#ifndef KEEL_SPINE_STATE_TRAFFIC_H
#define KEEL_SPINE_STATE_TRAFFIC_H

#include "alloc/util.h"

/* A read ratio is keys searched for each row inserted, in these parts of one. */
enum {
    READ_RATIO_ONE = 64,
    READ_RATIO_MAX = 4 * READ_RATIO_ONE, /* More would ask for more merging than inserts pay for. */
    TRAFFIC_SAMPLE = 16,
    TRAFFIC_MAX_READS = 1 << 22,
};

struct traffic {
    _Atomic uint32_t reads;
    _Atomic uint32_t writes;
    _Atomic uint16_t inserts; /* Since the other two were last halved. */
    _Atomic uint16_t read_ratio;
};

/* Counts `keys` searches, of which one had `hash`. Readers must not contend here: a few keys are
 * counted only now and then, and nothing is written once the count is full. */
static inline void traffic_note_reads(struct traffic *traffic, size_t keys, uint32_t hash)
{
    if (keys < TRAFFIC_SAMPLE && (hash >> 11) % TRAFFIC_SAMPLE >= keys)
        return;
    uint32_t reads = RELAXED_LOAD(&traffic->reads);
    if (reads < TRAFFIC_MAX_READS)
        RELAXED_STORE(&traffic->reads, reads + (uint32_t)max_size(keys, TRAFFIC_SAMPLE));
}

void traffic_note_insert(struct traffic *traffic, uint64_t rows);

/* Whether new runs are worth a hash table, which costs about half a pass to build. */
static inline bool read_ratio_is_probed(unsigned read_ratio)
{
    return read_ratio >= READ_RATIO_ONE / 4;
}

#endif
