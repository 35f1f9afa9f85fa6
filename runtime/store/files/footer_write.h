/* Encoding a batch file's footer. */
#ifndef KEEL_RUNTIME_STORE_FILES_FOOTER_WRITE_H
#define KEEL_RUNTIME_STORE_FILES_FOOTER_WRITE_H

#include "runtime/store/files/format.h"
#include "spine/batch/batch.h"

/* Encodes the sections of `batch`, whose chunks lie at `extents`, and returns their size. With
 * `out` NULL it only measures. */
size_t footer_encode(char *out, const keel_batch *batch, const struct extent *extents);

#endif
