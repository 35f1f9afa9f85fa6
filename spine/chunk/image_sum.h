/* Reading an image back, to learn what its diffs really add up to. */
#ifndef KEEL_SPINE_CHUNK_IMAGE_SUM_H
#define KEEL_SPINE_CHUNK_IMAGE_SUM_H

#include "spine/chunk/column.h"
#include "spine/data/diff.h"

/* The sum of an image's diffs, weighed if the shape asks for the strong check. */
struct sum image_sum(const struct shape *shape, const struct column *image, struct row_range rows);

#endif
