/* Every kind of read, over a snapshot whose contents are unknown. */
#ifndef KEEL_STRESS_FUZZ_QUERIES_H
#define KEEL_STRESS_FUZZ_QUERIES_H

#include <keel/keel.h>

/* Touches every byte that is lent, and adds the updates of one whole scan to `*scanned`. Goes on
 * after a read fails, and returns the first failure. */
keel_status query_every_way(uint64_t *scanned, keel_spine *spine, keel_snapshot *snapshot);

#endif
