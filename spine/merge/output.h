/* Where a merge's chunks end up: in memory under leases, or in a file.
 *
 * An output starts in memory unless its index alone could not fit. The first block that is refused
 * a lease, or would pass the ceiling, moves it to a file for good. The bytes are the same either
 * way, and nothing is encoded twice. */
#ifndef KEEL_SPINE_MERGE_OUTPUT_H
#define KEEL_SPINE_MERGE_OUTPUT_H

#include "spine/spine.h"

struct output {
    keel_spine *spine;
    uint64_t merger;
    bool starts_in_file;
    _Atomic size_t retained_bytes; /* Counted against the ceiling. */
    _Atomic(struct file *) file;   /* Made when it is first needed. */
};

/* One thread's attempt at a part of the output. */
struct placement {
    struct output *output;
    size_t retained_bytes;
    keel_footprint reused; /* Chunks that count under an input. */
};

/* Judges by the inputs' totals, and reads no rows. */
bool output_needs_file(const keel_spine *spine, const struct totals *inputs);

void output_init(struct output *output, keel_spine *spine, uint64_t merger, bool starts_in_file,
                 size_t retained_bytes);
void output_clear(struct output *output);

/* For an encoder, with a `struct placement`. If its chunks are then discarded, undo it. */
keel_status output_place(struct chunk **chunk, void *placement);
void output_undo(const struct placement *placement);

/* Leases the finished batch, or replaces it with one wholly in the file, which is yet to be sealed.
 */
keel_status output_place_batch(keel_batch **batch, struct output *output);

#endif
