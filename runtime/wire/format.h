/* The layout of a batch on the wire, which docs/wire-format.md describes:
 *
 *     magic, version, a frame for the shape and description, frames of rows, an empty frame
 *
 * A frame is its size, its contents, and a checksum that depends on all before it. Nothing derived
 * from the rows is sent, so nothing that is sent has to be believed. */
#ifndef KEEL_RUNTIME_WIRE_FORMAT_H
#define KEEL_RUNTIME_WIRE_FORMAT_H

#include "runtime/store/files/words.h"

#include <xxhash.h>

#define WIRE_MAGIC "KEELWIRE"

enum {
    WIRE_VERSION = 1,
    WIRE_FRAME_ROWS = 8192, /* At most. */
};

/* `frame` begins with its size. `before` is the last frame's checksum, or the version. */
static inline uint64_t wire_checksum(const void *frame, size_t size, uint64_t before)
{
    return XXH3_64bits_withSeed(frame, WORD_BYTES + size, before);
}

#endif
