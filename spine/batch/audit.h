/* Reading an image back, to learn what its bytes really say. */
#ifndef KEEL_SPINE_BATCH_AUDIT_H
#define KEEL_SPINE_BATCH_AUDIT_H

#include "spine/batch/batch.h"

/* The sum of an image's diffs, weighed if the shape asks for the strong check. */
struct sum image_sum(const struct shape *shape, const struct column *image, uint32_t rows);

/* Checks that the rows of `run` from chunk `first` on are in strict order, at times that
 * `description` allows. Fails with KEEL_E_CHECK. */
keel_status run_audit(const struct shape *shape, const struct run *run, uint32_t first,
                      const struct description *description);

#endif
