/* Choosing the form of a column, and writing it. */
#ifndef KEEL_SPINE_CHUNK_LAYOUT_H
#define KEEL_SPINE_CHUNK_LAYOUT_H

#include "spine/chunk/column.h"
#include "spine/data/rows.h"

struct layout {
    struct column column; /* But for its offsets. */
    size_t bytes;         /* In the image, beside the descriptor; a multiple of 8. */
    uint32_t count;
    const uint64_t *ints;
    const keel_datum *cells;
    struct layout *inner; /* One for FORM_OFFSETS, two for FORM_CODED. */
};

/* Chooses the smallest form that the shape allows for `count` cells of a field, from row `first`.
 * The layout borrows from `rows` and `scratch`. */
keel_status layout_choose(struct layout *layout, const struct shape *shape, struct scratch *scratch,
                          const struct rows *rows, unsigned field, size_t first, uint32_t count);

/* Integers stored as they are, unless constant. They may already lie where they will be written. */
struct layout layout_plain(const struct cells *cells, uint32_t count);

/* Writes the descriptor, and the cells at `*used` bytes into `image`, which it moves on. */
void layout_write(struct column *column, struct column *image, size_t *used,
                  const struct kernels *kernels, const struct layout *layout);

#endif
