#include "wire.h"

#include "heap.h"

#include "runtime/wire/format.h"

bool wire_append(void *context, keel_datum bytes)
{
    struct wire_image *image = context;
    image->bytes = heap_grow(image->bytes, &image->capacity, image->size + bytes.size, 1);
    memcpy(image->bytes + image->size, bytes.data, bytes.size);
    image->size += bytes.size;
    return true;
}

void wire_repair(void *bytes, size_t size)
{
    uint64_t *words = bytes;
    size_t count = size / WORD_BYTES;
    uint64_t checksum = WIRE_VERSION;
    for (size_t at = 2; at + 2 <= count && words[at] / WORD_BYTES <= count - at - 2;) {
        checksum = wire_checksum(&words[at], words[at], checksum);
        at += words[at] / WORD_BYTES + 2;
        words[at - 1] = checksum;
    }
}
