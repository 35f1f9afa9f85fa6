/* Reads the image of a batch, as a spine in another process would. */
#ifndef KEEL_STRESS_FUZZ_WIRE_H
#define KEEL_STRESS_FUZZ_WIRE_H

#include "stress/fuzz/reader.h"

bool wire_is_image(const void *bytes, size_t size);

/* Repairs the checksums first. An image may be refused. One that is taken must pass an audit, and
 * be read and merged with no failure; otherwise this aborts. */
struct reading wire_read(const void *bytes, size_t size);

#endif
