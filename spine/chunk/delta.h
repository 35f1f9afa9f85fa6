/* Preparing an image for compression. Its keys, offsets and starts ascend, so no codec finds a
 * repeat in them. They become differences, and the bytes of those are sorted into planes: all the
 * lowest, then all the next. */
#ifndef KEEL_SPINE_CHUNK_DELTA_H
#define KEEL_SPINE_CHUNK_DELTA_H

#include "spine/chunk/column.h"

/* An image's ascending arrays, in the order in which Keel writes them. */
struct ascending_arrays {
    size_t count;
    struct ascending_array {
        uint32_t at;
        uint32_t cells;
        uint32_t width;
    } items[MAX_FIELDS + 1];
};

/* Takes any `size` bytes, before or after delta_encode(), and lists only arrays inside them. */
void delta_list(struct ascending_arrays *arrays, const struct shape *shape,
                const struct column *image, size_t size, uint32_t rows);

/* Each writes one array of `out`, from the same cells at `in`. */
void delta_encode(void *out, const void *in, struct ascending_array array);
void delta_decode(void *out, const void *in, struct ascending_array array);

#endif
