/* How much a spine is read for each row that is written to it, and where reads meet dead rows.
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
    _Atomic uint32_t rereads; /* Hits in files, beyond each key's first. */
    _Atomic uint32_t writes;
    _Atomic uint16_t inserts; /* Since the other three were last halved. */
    _Atomic uint16_t read_ratio;
    _Atomic uint16_t reread_ratio;
    _Atomic uint32_t crossed_rows; /* Dead ones, since a merge was last made for them. */
    _Atomic uint64_t longest_at;   /* The longest such stretch; see `struct stretch`. */
    _Atomic uint32_t longest_rows;
};

/* Rows of one run among which a cursor found nothing. A reader cannot lend the run, so this names
 * it by its size. If that is mistaken, a merge is made in the wrong place, and is still paid for.
 */
struct stretch {
    uint32_t run_tag;
    uint32_t rows; /* 0 for none. */
    uint64_t first_row;
};

static inline uint32_t stretch_tag(uint64_t run_rows)
{
    return run_rows & 0xffffff;
}

void traffic_note_crossing(struct traffic *traffic, uint64_t rows, struct stretch stretch);
struct stretch traffic_longest_crossing(const struct traffic *traffic);
void traffic_forget_crossings(struct traffic *traffic);

/* Counts `keys` searches, of which one had `hash`, and their `rereads`. Readers must not contend
 * here: a few keys are counted only now and then, and nothing is written once the count is full. */
static inline void traffic_note_reads(struct traffic *traffic, size_t keys, size_t rereads,
                                      uint32_t hash)
{
    if (keys < TRAFFIC_SAMPLE && (hash >> 11) % TRAFFIC_SAMPLE >= keys)
        return;
    uint32_t reads = RELAXED_LOAD(&traffic->reads);
    if (reads >= TRAFFIC_MAX_READS)
        return;
    size_t counted = max_size(keys, TRAFFIC_SAMPLE);
    RELAXED_STORE(&traffic->reads, reads + (uint32_t)counted);
    if (rereads != 0)
        RELAXED_STORE(&traffic->rereads,
                      RELAXED_LOAD(&traffic->rereads) +
                          (uint32_t)(min_size(rereads, 8 * keys) * counted / keys));
}

void traffic_note_insert(struct traffic *traffic, uint64_t rows);

/* Whether new runs are worth a hash table, which costs about half a pass to build. */
static inline bool read_ratio_is_probed(unsigned read_ratio)
{
    return read_ratio >= READ_RATIO_ONE / 4;
}

#endif
