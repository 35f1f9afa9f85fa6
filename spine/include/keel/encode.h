/* Encodings under which keys and values sort as the host's own values do.
 *
 * Every call here may be made from any thread, and is wait-free. */
#ifndef KEEL_ENCODE_H
#define KEEL_ENCODE_H

#include <keel/data.h>

KEEL_BEGIN_DECLS

/* One number as a KEEL_U64. Doubles that compare equal encode alike, so -0.0 comes back as 0.0.
 * All NaNs encode as one, which sorts after infinity. A float converts to a double exactly. */
KEEL_API uint64_t keel_encode_i64(int64_t value);
KEEL_API uint64_t keel_encode_f64(double value);
KEEL_API int64_t keel_decode_i64(uint64_t code);
KEEL_API double keel_decode_f64(uint64_t code);

KEEL_END_DECLS
#endif
