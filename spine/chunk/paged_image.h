/* Planning and writing a paged image (leaf_directory.h), from sorted and consolidated rows. */
#ifndef KEEL_SPINE_CHUNK_PAGED_IMAGE_H
#define KEEL_SPINE_CHUNK_PAGED_IMAGE_H

#include "spine/chunk/image.h"

struct paged_plan {
    size_t first;
    uint32_t count;
    size_t bytes;
    bool is_full; /* Further rows would have to go in another chunk. */
    uint32_t leaf_count;
    uint16_t offsets[MAX_LEAVES];
    struct image_plan *leaves;
};

/* Plans a chunk of the rows from `first`, which has no leaves if the first row is too large.
 * `*leaf_rows` is a guess at how many fill a leaf, which it improves. The plan borrows from `rows`
 * and `scratch`. */
keel_status paged_plan(struct paged_plan *plan, const struct rows *rows, size_t first,
                       uint32_t *leaf_rows, struct scratch *scratch);

/* Writes the image and the summary of a chunk that has room for them. */
void paged_write(struct chunk *chunk, const struct rows *rows, const struct paged_plan *plan);

#endif
