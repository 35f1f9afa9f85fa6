#include "unswept.h"

#include "spine/sweep.h"

static_assert((int)UNSWEPT_MAX_RANGES == (int)MAX_DROPPED_RANGES, "the tests aim at this limit");

keel_status unswept_raise_key_bound(keel_spine *spine, keel_datum key)
{
    return spine_raise_key_bound(spine, key);
}

keel_status unswept_drop_range(keel_spine *spine, const keel_datum *from, const keel_datum *before)
{
    return spine_drop_range(spine, from, before, NULL);
}

size_t unswept_ranges(const keel_snapshot *snapshot)
{
    return tombstones_dropped_ranges(snapshot->tombstones);
}
