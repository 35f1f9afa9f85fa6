/* Taking snapshots. list.c counts their references. */
#include "alloc/probe.h"
#include "alloc/seam.h"
#include "spine/version.h"

/* Sets `*list` to a new reference to the current list, unless that is `known`. */
static keel_status take(keel_snapshot **list, keel_spine *spine, const keel_snapshot *known)
{
    for (;;) {
        const struct version *version = version_enter(spine);
        keel_snapshot *current = version ? version->list : NULL;
        SEAM_PAUSE(PAUSE_SNAPSHOT_LOADED);
        bool taken = current && (current == known || block_try_retain(&current->block));
        version_leave(spine);
        if (!current)
            return version_gone();
        if (taken) {
            *list = current;
            return KEEL_OK;
        }
        RELAXED_ADD(&spine->counters.reference_retries, 1);
        PROBE(reference_retry, spine->name, 0, 0);
    }
}

keel_status keel_snapshot_take(keel_snapshot **snapshot, keel_spine *spine)
{
    REQUIRE(snapshot);
    REQUIRE(spine);
    return take(snapshot, spine, NULL);
}

keel_status keel_snapshot_refresh(keel_snapshot **snapshot)
{
    REQUIRE(snapshot);
    REQUIRE(*snapshot);
    keel_snapshot *old = *snapshot;
    TRY(take(snapshot, spine_of(&old->block), old));
    if (*snapshot != old)
        keel_snapshot_release(old);
    return KEEL_OK;
}

keel_description keel_snapshot_description(const keel_snapshot *snapshot)
{
    if (!snapshot)
        return (keel_description){0};
    const keel_batch *most = snapshot->most_compacted;
    return description_export(&(struct description){
        frontier_start, list_upper(snapshot), most ? most->description.since : frontier_start});
}

size_t keel_snapshot_batch_count(const keel_snapshot *snapshot)
{
    return snapshot ? snapshot->totals.batches : 0;
}

keel_batch *keel_snapshot_batch(const keel_snapshot *snapshot, size_t index)
{
    return index < keel_snapshot_batch_count(snapshot) ? list_at(snapshot, index) : NULL;
}
