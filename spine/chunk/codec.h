/* Compressing one image, with LZ4 or Zstandard. A codec is one of KEEL_COMPRESSION_*. */
#ifndef KEEL_SPINE_CHUNK_CODEC_H
#define KEEL_SPINE_CHUNK_CODEC_H

#include "alloc/scratch.h"
#include "spine/chunk/file.h"
#include "spine/data/shape.h"

enum {
    /* Only a single row makes a larger image, and that is stored as it is. So no file can make a
     * reader allocate more than this for a chunk. */
    MAX_COMPRESSED_IMAGE_BYTES = 16 * 1024 * 1024
};

/* Replaces an image that is stored as it is with bytes from `scratch`, compressed as `shape` says,
 * unless too little would be saved. */
keel_status codec_compress(struct stored_image *image, const struct shape *shape, uint32_t rows,
                           struct scratch *scratch);

/* Sets `*whole` if `in` holds exactly the bytes that `out` has room for. Any input is safe. */
keel_status codec_decompress(bool *whole, struct decoded *out, const struct shape *shape,
                             uint32_t rows, struct stored_image in);

#endif
