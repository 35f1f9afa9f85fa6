/* Loading rows of a chunk into columns: decoded, selected by time, and advanced. A chunk's time
 * bounds usually settle all of that without a look at its times. */
#ifndef KEEL_SPINE_STREAM_DECODE_H
#define KEEL_SPINE_STREAM_DECODE_H

#include "spine/chunk/index.h"
#include "spine/stream/source.h"

/* Whether a field has one value throughout a chunk, once times are advanced to `floor`. */
bool decode_constant(uint64_t *value, const struct shape *shape, const keel_time *floor,
                     const struct column *image, const struct chunk_summary *summary,
                     unsigned field);

/* Appends the selected rows of `range` in one chunk of `source`, for which `out` has room. */
keel_status decode_rows(struct rows *out, struct loans *loans, const struct selection *selection,
                        const struct source *source, uint32_t chunk, struct row_range range);

#endif
