/* A batch as bytes, for another process. docs/wire-format.md describes them. Every later release
 * reads them. They hold the rows in order, so the receiver checks and does not sort. */
#ifndef KEEL_WIRE_H
#define KEEL_WIRE_H

#include <keel/read.h>

KEEL_BEGIN_DECLS

/* Gets the next bytes of an image, borrowed for the call. False ends the encoding with KEEL_E_IO.
 * It may call Keel, but not to close the runtime. */
typedef bool keel_write_fn(void *context, keel_datum bytes);

/* Writes the image of a batch's updates, consolidated as a cursor gives them, a few thousand at a
 * time. It has the keys from `from` and before `before`; NULL leaves that end open. A snapshot
 * becomes one batch from time zero to its upper frontier. Any thread; lock-free. */
KEEL_API keel_status keel_batch_encode(keel_batch *batch, const keel_datum *from,
                                       const keel_datum *before, keel_write_fn *write,
                                       void *context);
KEEL_API keel_status keel_snapshot_encode(keel_snapshot *snapshot, const keel_datum *from,
                                          const keel_datum *before, keel_write_fn *write,
                                          void *context);

/* Makes a batch for `spine` from a whole image, which it copies, and which need not be aligned or
 * trusted. Damaged bytes get KEEL_E_CORRUPT, and another shape KEEL_E_ARGUMENT. An image that is
 * compacted past the spine's logical frontier gets KEEL_E_COMPACTED, so move the holds first. One
 * that is not compacted can be a part in keel_batch_combine(). Any thread; lock-free. */
KEEL_API keel_status keel_batch_decode(keel_batch **batch, keel_spine *spine, keel_datum image);

KEEL_END_DECLS
#endif
