/* Forgetting by key, with the sweep left to later work, as when the workers are behind.
 *
 * With no workers the public calls sweep at once, and nothing would ever be read, merged or
 * published beside a dropped range. */
#ifndef KEEL_TESTS_UNSWEPT_H
#define KEEL_TESTS_UNSWEPT_H

#include <keel/forget.h>

enum {
    UNSWEPT_MAX_RANGES = 64
};

keel_status unswept_raise_key_bound(keel_spine *spine, keel_datum key);

/* Gets KEEL_E_WOULD_BLOCK where keel_spine_drop_range() would first help. */
keel_status unswept_drop_range(keel_spine *spine, const keel_datum *from, const keel_datum *before);

/* How many dropped ranges were waiting for a sweep when the snapshot was taken. */
size_t unswept_ranges(const keel_snapshot *snapshot);

#endif
