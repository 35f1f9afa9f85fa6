/* Preparing keys of bytes for compression. Sorted keys often differ from their neighbours in a few
 * places only, as numbered names and dates do, and a codec then spends a match on each. So every
 * byte becomes its difference from the last one at that place in a key, and the differences are
 * sorted into planes: all the first bytes, then all the second. Most planes are then zeros. */
#ifndef KEEL_SPINE_CHUNK_KEY_PLANES_H
#define KEEL_SPINE_CHUNK_KEY_PLANES_H

#include "spine/chunk/column.h"

enum {
    KEY_PLANES = 255 /* The longest key. */
};

/* Where the bytes of an image's stored keys lie. It borrows the image. */
struct key_bytes {
    const struct column *image;
    const struct column *offsets; /* NULL if each key has `stride` bytes. */
    size_t stride;
    uint32_t count;
    size_t at;
    size_t bytes;
    uint32_t plane_at[KEY_PLANES];
};

/* Takes any `size` bytes. Returns false unless they have keys that could go into planes. */
bool key_bytes_find(struct key_bytes *keys, const struct column *image, size_t size, uint32_t rows);

/* Each writes `keys->bytes` to `out`. key_planes_encode() gives up if the keys differ so much that
 * they would compress better as they are. */
bool key_planes_encode(uint8_t *out, const struct key_bytes *keys);
void key_planes_decode(uint8_t *out, const struct key_bytes *keys);

#endif
