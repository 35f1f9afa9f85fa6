/* Two interleaved runs whose rows are a full-width key and value, at one time with one diff, need
 * no window: such cells are stored as they are used. So they go from the inputs' chunks to the
 * output's in one pass. Hashed keys give this shape, and its merges are bound by memory. */
#ifndef KEEL_SPINE_MERGE_ZIP_H
#define KEEL_SPINE_MERGE_ZIP_H

#include "spine/batch/encoder.h"
#include "spine/merge/weave.h"

/* Makes the encoder's next chunk that way, if it can. Otherwise changes nothing. No source of the
 * weave is clipped. */
keel_status zip_chunk(bool *zipped, struct weave *weave, struct encoder *encoder);

#endif
