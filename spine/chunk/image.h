/* Planning and writing the image of one chunk, from sorted and consolidated rows. */
#ifndef KEEL_SPINE_CHUNK_IMAGE_H
#define KEEL_SPINE_CHUNK_IMAGE_H

#include "spine/chunk/chunk.h"
#include "spine/chunk/index.h"
#include "spine/chunk/layout.h"

/* What an index has beside its samples. A hash table takes over three times the bytes of a filter,
 * so it is for runs that are probed, or whose grouped keys have paid for it. */
enum indexing {
    INDEX_SAMPLED,
    INDEX_FILTERED, /* A filter, or a hash table where keys are grouped. */
    INDEX_HASHED,
};

struct image_plan {
    size_t first;
    uint32_t count;
    uint32_t key_repeats;
    struct index_plan index;
    size_t bytes;
    struct layout layouts[MAX_FIELDS];
};

/* Completes a plan whose `first` and `count` are set. It borrows from `rows` and `scratch`. */
keel_status image_plan(struct image_plan *plan, const struct rows *rows, enum indexing indexing,
                       struct scratch *scratch);

/* Plans all of `rows`, with integers stored as they are. */
keel_status image_plan_plain(struct image_plan *plan, const struct rows *rows,
                             enum indexing indexing, struct scratch *scratch);

/* Writes the image and the summary of a chunk that has room for them. `ahead` may be NULL. */
void image_write(struct chunk *chunk, const struct rows *rows, const struct image_plan *plan,
                 struct lookahead *ahead);

/* Its two halves. The summary has its `rows` and `image_bytes`, and the image has been written. */
void image_write_cells(struct column *image, const struct shape *shape,
                       const struct image_plan *plan, struct lookahead *ahead);
void image_summarise(struct chunk *chunk, const struct rows *rows, size_t first, bool keys_repeat);

static inline size_t index_cells_at(const struct shape *shape, const struct index_plan *index)
{
    return shape->fields * sizeof(struct column) + index_head_bytes(index->rows, index->keys.count);
}

#endif
