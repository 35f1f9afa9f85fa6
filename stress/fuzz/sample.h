/* Sound files of many shapes, made by the library's own batcher and footer writer. */
#ifndef KEEL_STRESS_FUZZ_SAMPLE_H
#define KEEL_STRESS_FUZZ_SAMPLE_H

#include "stress/fuzz/reader.h"
#include "tests/support/wire.h"

enum {
    SAMPLE_BATCHES = 2,
    SAMPLE_CHUNKS = 32, /* At most, in a batch. */
    SAMPLE_BYTES = 32 * 1024,
    SAMPLE_COUNT = 48
};

struct sample {
    struct wire_image *sends; /* If set, it gets the image of the first batch. */
    size_t size;
    _Alignas(uint64_t) char bytes[SAMPLE_BYTES];
};

/* The same `number` always gives the same file. */
keel_status sample_make(struct sample *sample, unsigned number);

#endif
