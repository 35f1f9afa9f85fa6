/* Encoding a batch file's footer. */
#ifndef KEEL_RUNTIME_STORE_FILES_FOOTER_WRITE_H
#define KEEL_RUNTIME_STORE_FILES_FOOTER_WRITE_H

#include "runtime/store/files/format.h"
#include "spine/batch/batch.h"

/* Where a batch's chunks lie, in the order of its runs. */
struct chunk_places {
    struct extent *extents;
    uint64_t *links; /* For each chunk, 0 for the footer's file, or 1 + a place in `files`. */
    uint64_t *files; /* The identities of the other files. With none, neither of these is read. */
    size_t file_count;
};

/* Encodes the sections of `batch`, and returns their size. With `out` NULL it only measures. */
size_t footer_encode(char *out, const keel_batch *batch, const struct chunk_places *places);

#endif
