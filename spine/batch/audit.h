/* Reading a run back, to check its rows against its batch's description. */
#ifndef KEEL_SPINE_BATCH_AUDIT_H
#define KEEL_SPINE_BATCH_AUDIT_H

#include "spine/batch/batch.h"

/* Checks that the rows of `run` in the chunks [first, end) are in order, at times that
 * `description` allows. Fails with KEEL_E_CHECK. */
keel_status run_audit(const struct shape *shape, const struct run *run, uint32_t first,
                      uint32_t end, const struct description *description);

#endif
