/* Images of batches, in memory. */
#ifndef KEEL_TESTS_SUPPORT_WIRE_H
#define KEEL_TESTS_SUPPORT_WIRE_H

#include <keel/wire.h>

/* All zero is empty. The owner frees `bytes`. */
struct wire_image {
    unsigned char *bytes;
    size_t size;
    size_t capacity;
};

/* Its context is a `struct wire_image`. */
keel_write_fn wire_append;

/* Gives each whole frame the checksum of its contents, as a sender with a bug would. */
void wire_repair(void *bytes, size_t size);

#endif
