/* Whether bytes from a file can be read as an image: no offset in them leads outside, and each cell
 * has the size that the shape gives it. That the rows are in order is not checked. */
#ifndef KEEL_SPINE_CHUNK_IMAGE_VALID_H
#define KEEL_SPINE_CHUNK_IMAGE_VALID_H

#include "spine/chunk/column.h"

bool image_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows);

/* The same for one leaf of a paged image. */
bool leaf_valid(const struct shape *shape, const struct column *leaf, size_t size, uint32_t rows);

/* And for the paged_root_bytes() of such an image, or a copy of them. It reads no leaf. */
bool paged_root_valid(const struct shape *shape, const struct column *root, size_t image_bytes,
                      uint32_t rows);

#endif
