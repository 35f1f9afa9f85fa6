/* Where reads begin: taking and describing snapshots, and opening joins. spine/state/list.c counts
 * their references. */
#include "spine/read/join.h"
#include "spine/spine.h"

keel_status keel_snapshot_take(keel_snapshot **snapshot, keel_spine *spine)
{
    REQUIRE(snapshot);
    REQUIRE(spine);
    return state_take_list(snapshot, &spine->state, NULL);
}

keel_status keel_snapshot_refresh(keel_snapshot **snapshot)
{
    REQUIRE(snapshot);
    REQUIRE(*snapshot);
    keel_snapshot *old = *snapshot;
    TRY(state_take_list(snapshot, &snapshot_spine(old)->state, old));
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

keel_status keel_join_open(keel_join **join, keel_spine *spine)
{
    REQUIRE(join);
    REQUIRE(spine);
    return join_new(join, &spine->account, &spine->shape);
}
