/* Two interleaved runs whose rows are a full-width key and value, at one time with one diff, need
 * no window: such cells are stored as they are used. So they go from the inputs' chunks to the
 * output's in one pass. Hashed keys give this shape, and its merges are bound by memory. */
#ifndef KEEL_SPINE_STREAM_MERGE_TWO_WAY_H
#define KEEL_SPINE_STREAM_MERGE_TWO_WAY_H

#include "spine/chunk/encoder.h"
#include "spine/stream/merge_stream.h"

/* Makes the encoder's next chunk that way, if it can. Otherwise changes nothing. No source of the
 * stream is clipped. */
keel_status merge_two_way(bool *merged, struct merge_stream *stream, struct encoder *encoder);

#endif
