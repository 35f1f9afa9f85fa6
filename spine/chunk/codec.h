/* Compressing one image, with LZ4 or Zstandard. A codec is one of KEEL_COMPRESSION_*. */
#ifndef KEEL_SPINE_CHUNK_CODEC_H
#define KEEL_SPINE_CHUNK_CODEC_H

#include "alloc/scratch.h"

#include <keel/data.h>

enum {
    /* Only a single row makes a larger image, and that is stored as it is. So no file can make a
     * reader allocate more than this for a chunk. */
    MAX_COMPRESSED_IMAGE_BYTES = 16 * 1024 * 1024
};

/* Sets `*out` to bytes from `scratch`, with zeros after them to a multiple of 8. Leaves its `data`
 * NULL if too little would be saved. */
keel_status codec_compress(keel_datum *out, unsigned codec, keel_datum image,
                           struct scratch *scratch);

/* Sets `*whole` if `in` holds exactly `size` bytes. Any input is safe. */
keel_status codec_decompress(bool *whole, void *out, size_t size, unsigned codec, keel_datum in,
                             struct payer payer);

#endif
