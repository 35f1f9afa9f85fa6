/* A hash of all that a publication holds, by which to compare stores. */
#ifndef KEEL_STRESS_DIGEST_H
#define KEEL_STRESS_DIGEST_H

#include "stress/harness/suite.h"

/* Of the publication that `runtime` opened, and whose spines are not open. A spine with a host's
 * diffs counts only by its name and size. */
keel_status digest_of(uint64_t *digest, keel_runtime *runtime);

#endif
