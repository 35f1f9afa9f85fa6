#include "spine/chunk/key_planes.h"

enum {
    MIN_KEYS = 16
};

/* On paths, identifiers, dates and numbered names, planes gain below this many changed bytes for
 * each key, and lose above it. */
#define MAX_CHANGES 3.5

static uint64_t key_start(const struct key_bytes *keys, uint32_t key)
{
    return keys->offsets ? column_simple_cell(keys->image, keys->offsets, key) : key * keys->stride;
}

static bool find_column(struct key_bytes *keys, size_t size)
{
    const struct column *image = keys->image;
    const struct column *column = image;
    if (column->form == FORM_GROUPED && image_holds(size, column->at, sizeof *column)) {
        keys->count = column->count;
        column = image_at(image, column->at);
    }
    if (column->form == FORM_STRIDED) {
        keys->stride = column->base;
        keys->at = column->at;
        return column->width == 1;
    }
    if (column->form != FORM_OFFSETS || !image_holds(size, column->at, sizeof *column))
        return false;
    const struct column *offsets = keys->offsets = image_at(image, column->at);
    keys->at = column->base;
    return offsets->form == FORM_NARROW && (offsets->width == 1 || offsets->width == 2) &&
           image_holds(size, offsets->at,
                       round_up(((size_t)keys->count + 1) * offsets->width, sizeof(uint64_t)));
}

bool key_bytes_find(struct key_bytes *keys, const struct column *image, size_t size, uint32_t rows)
{
    *keys = (struct key_bytes){image, .count = rows};
    if (size < sizeof *image || !find_column(keys, size) || keys->count < MIN_KEYS ||
        key_start(keys, 0) != 0)
        return false;
    uint32_t of_size[KEY_PLANES + 1] = {0};
    for (uint32_t key = 0; key < keys->count; key++) {
        uint64_t bytes = key_start(keys, key + 1) - key_start(keys, key);
        if (bytes > KEY_PLANES)
            return false;
        of_size[bytes]++;
    }
    for (uint32_t plane = 0, longer = keys->count; plane < KEY_PLANES; plane++) {
        longer -= of_size[plane];
        keys->plane_at[plane] = (uint32_t)keys->bytes;
        keys->bytes += longer;
    }
    return image_holds(size, keys->at, keys->bytes);
}

/* Returns false if it encodes, and has given up. */
SPECIALISED bool convert(uint8_t *restrict out, const struct key_bytes *keys, bool encodes)
{
    const uint8_t *in = image_at(keys->image, keys->at);
    uint32_t next[KEY_PLANES];
    memcpy(next, keys->plane_at, sizeof next);
    uint8_t last[KEY_PLANES] = {0};
    size_t changes = 0;
    size_t most = (size_t)(MAX_CHANGES * keys->count);
    for (uint32_t key = 0, at = 0; key < keys->count && changes <= most; key++) {
        size_t bytes = key_start(keys, key + 1) - at;
        for (size_t plane = 0; plane < bytes; plane++) {
            if (encodes) {
                uint8_t byte = in[at + plane];
                out[next[plane]++] = (uint8_t)(byte - last[plane]);
                changes += byte != last[plane];
                last[plane] = byte;
            } else {
                out[at + plane] = last[plane] = (uint8_t)(last[plane] + in[next[plane]++]);
            }
        }
        at += (uint32_t)bytes;
    }
    return changes <= most;
}

bool key_planes_encode(uint8_t *out, const struct key_bytes *keys)
{
    return convert(out, keys, true);
}

void key_planes_decode(uint8_t *out, const struct key_bytes *keys)
{
    (void)convert(out, keys, false);
}
