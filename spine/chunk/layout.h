/* Choosing the form of a column, and writing it. */
#ifndef KEEL_SPINE_CHUNK_LAYOUT_H
#define KEEL_SPINE_CHUNK_LAYOUT_H

#include "spine/chunk/column.h"
#include "spine/chunk/key_list.h"

struct layout {
    struct column column; /* But for its offsets. */
    size_t bytes;         /* In the image, beside the descriptor; a multiple of 8. */
    uint32_t count;
    const uint64_t *ints;
    const keel_datum *cells;
    struct layout *inner;   /* One for FORM_OFFSETS and FORM_GROUPED, two for FORM_CODED. */
    const uint32_t *starts; /* For FORM_GROUPED. */
};

/* Chooses the smallest form that the shape allows for `count` cells of a field, from row `first`.
 * The layout borrows from `rows` and `scratch`. */
keel_status layout_choose(struct layout *layout, const struct shape *shape, struct scratch *scratch,
                          const struct rows *rows, unsigned field, size_t first, uint32_t count);

/* Whether a chosen layout of keys would be much smaller if the `distinct` ones were stored once. */
bool layout_wants_groups(const struct layout *layout, uint32_t distinct);

/* Makes it so. */
keel_status layout_group(struct layout *layout, const struct shape *shape, struct scratch *scratch,
                         const struct key_list *distinct);

/* Integers stored as they are, unless constant. They may already lie where they will be written. */
static inline void layout_plain(struct layout *layout, const struct cells *cells, uint32_t count)
{
    layout->count = count;
    layout->ints = cells->ints;
    layout->bytes = cells->constant ? 0 : count * sizeof(uint64_t);
    layout->column = cells->constant
                         ? (struct column){.base = cells->value, .form = FORM_CONSTANT}
                         : (struct column){.form = FORM_NARROW, .width = sizeof(uint64_t)};
}

/* Writes the descriptor, and the cells at `*used` bytes into `image`, which it moves on. */
void layout_write(struct column *column, struct column *image, size_t *used,
                  const struct kernels *kernels, const struct layout *layout);

#endif
