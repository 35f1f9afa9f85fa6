#include "spine/stats.h"

#include "spine/failure.h"
#include "spine/merge/result.h"
#include "spine/state/reclaim.h"

keel_status keel_spine_walk(keel_spine *spine, keel_batch_fn *on_batch, keel_merger_fn *on_merger,
                            void *context)
{
    REQUIRE(spine);
    const struct version *version = state_enter(&spine->state);
    SEAM_PAUSE(PAUSE_WALK);
    for (size_t i = 0; version && on_batch && i < version->list->totals.batches; i++) {
        keel_batch_info info = batch_info(list_at(version->list, i));
        on_batch(context, &info);
    }
    for (size_t i = 0; version && on_merger && i < version->merger_count; i++) {
        keel_merger_info info = merger_info(version->mergers[i].merger);
        on_merger(context, &info);
    }
    state_leave(&spine->state);
    return version ? KEEL_OK : state_gone();
}

keel_status keel_spine_map_batches(keel_spine *spine, keel_batch_fn *on_batch, void *context)
{
    REQUIRE(on_batch);
    return keel_spine_walk(spine, on_batch, NULL, context);
}

keel_status keel_spine_map_mergers(keel_spine *spine, keel_merger_fn *on_merger, void *context)
{
    REQUIRE(on_merger);
    return keel_spine_walk(spine, NULL, on_merger, context);
}

keel_status keel_spine_map_holds(keel_spine *spine, keel_hold_fn *on_hold, void *context)
{
    REQUIRE(spine);
    REQUIRE(on_hold);
    const struct version *version = state_enter(&spine->state);
    for (size_t i = 0; version && i < version->holds->count; i++) {
        const struct claim *claim = &version->holds->claims[i];
        on_hold(context, &(keel_hold_info){sizeof(keel_hold_info), claim->hold->name,
                                           frontier_export(claim->logical),
                                           frontier_export(claim->physical)});
    }
    state_leave(&spine->state);
    return version ? KEEL_OK : state_gone();
}

static keel_status view_merger(keel_batch **view, keel_spine *spine, uint64_t id, bool whole)
{
    REQUIRE(view);
    REQUIRE(spine);
    struct merger *found = NULL;
    const struct version *version = state_enter(&spine->state);
    for (size_t i = 0; version && i < version->merger_count; i++) {
        struct merger *merger = version->mergers[i].merger;
        if (merger->id == id && block_try_retain(&merger->block))
            found = merger;
    }
    state_leave(&spine->state);
    if (!found)
        return FAIL(KEEL_E_NOT_FOUND, "spine \"%s\" is not running merger %llu",
                    keel_spine_name(spine), (unsigned long long)id);
    keel_status status = merger_view(view, found, whole);
    merger_release(found);
    return status;
}

keel_status keel_spine_view_merger(keel_batch **view, keel_spine *spine, uint64_t id)
{
    return view_merger(view, spine, id, false);
}

keel_status keel_spine_view_whole_merge(keel_batch **view, keel_spine *spine, uint64_t id)
{
    return view_merger(view, spine, id, true);
}

void usage_balance(keel_usage *usage)
{
    const keel_footprint parts[] = {usage->batches,   usage->mergers, usage->batchers,
                                    usage->workspace, usage->retired, usage->overhead,
                                    usage->cached};
    keel_footprint known = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        footprint_add(&known, parts[i]);
    usage->pinned = usage->total;
    footprint_subtract(&usage->pinned, known);
    usage->total = known;
    footprint_add(&usage->total, usage->pinned);
}

/* A merger keeps the set that it began with, which may have been replaced since. */
static keel_footprint tombstones_footprint(const struct version *version)
{
    const struct tombstones *sets[MAX_MERGERS + 1] = {version->list->tombstones};
    for (size_t i = 0; i < version->merger_count; i++)
        sets[i + 1] = version->mergers[i].merger->terms.tombstones;
    keel_footprint total = {0};
    for (size_t i = 0; i <= version->merger_count; i++) {
        size_t first = 0;
        while (sets[first] != sets[i])
            first++;
        if (sets[i] && first == i)
            footprint_add(&total, block_footprint(&sets[i]->block));
    }
    return total;
}

keel_usage spine_usage(keel_spine *spine)
{
    const struct account *account = &spine->account;
    keel_usage usage = {KEEL_USAGE_INIT, .overhead = block_footprint(&account->block)};
    const struct version *version = state_enter(&spine->state);
    if (version) {
        usage.batches = version->list->totals.memory;
        for (size_t i = 0; i < version->merger_count; i++)
            footprint_add(&usage.mergers, tally_read(&version->mergers[i].merger->memory));
        footprint_add(&usage.overhead, block_footprint(&version->block));
        footprint_add(&usage.overhead, version->list->totals.nodes);
        footprint_add(&usage.overhead, holds_footprint(version->holds));
        footprint_add(&usage.overhead, tombstones_footprint(version));
        footprint_add(&usage.overhead, block_footprint(&spine_merged(spine)->block));
        footprint_add(&usage.overhead, failure_footprint(spine));
    }
    state_leave(&spine->state);
    usage.batchers = meter_read(&account->in[BLOCK_BATCHER].now);
    usage.workspace = meter_read(&account->in[BLOCK_WORKSPACE].now);
    usage.retired = meter_read(&account->in[BLOCK_RETIRED].now);
    usage.total = meter_read(&account->live.now);
    footprint_add(&usage.total, usage.retired);
    usage_balance(&usage);
    return usage;
}

keel_status keel_spine_get_usage(keel_usage *usage, keel_spine *spine)
{
    REQUIRE(spine);
    keel_usage ours = spine_usage(spine);
    tally_raise(&spine->peaks.pinned, ours.pinned);
    tally_raise(&spine->peaks.overhead, ours.overhead);
    return struct_export(usage, &ours, sizeof ours, "keel_usage");
}

keel_status keel_spine_get_peaks(keel_usage *peaks, keel_spine *spine)
{
    REQUIRE(spine);
    struct account *account = &spine->account;
    account_raise_total(account);
    for (enum block_state state = 0; state < BLOCK_SETTLED; state++)
        account_raise_peak(account, state);
    keel_usage ours = {
        .total = tally_read(&account->live.peak),
        .batches = tally_read(&spine->state.peak_batches),
        .mergers = tally_read(&spine_merged(spine)->peak_memory),
        .batchers = tally_read(&account->in[BLOCK_BATCHER].peak),
        .workspace = tally_read(&account->in[BLOCK_WORKSPACE].peak),
        .pinned = tally_read(&spine->peaks.pinned),
        .retired = tally_read(&account->in[BLOCK_RETIRED].peak),
        .overhead = tally_read(&spine->peaks.overhead),
    };
    return struct_export(peaks, &ours, sizeof ours, "keel_usage");
}

static uint64_t rows_owed(const struct version *version)
{
    struct pick owed = version->owed;
    uint64_t rows = 0;
    uint32_t run = 0;
    for (size_t i = 0; owed.action == ACTION_MERGE && i < owed.inputs.count; i++) {
        const keel_batch *batch = list_at(version->list, owed.inputs.first + i);
        if (batch->stage)
            return batch->stage->rows_left;
        for (uint32_t p = 0; p < batch->part_count; p++)
            rows += run++ - owed.first_run < owed.run_count ? batch->parts[p].rows : 0;
    }
    return rows;
}

static void describe_version(keel_spine_stats *stats, const struct version *version)
{
    const struct list_totals *totals = &version->list->totals;
    stats->updates = totals->rows;
    stats->batches = totals->batches;
    stats->runs = totals->runs;
    stats->file_bytes = totals->file_bytes;
    stats->mergers = version->merger_count;
    stats->holds = version->holds->count;
    stats->backlog = version->backlog;
    for (size_t i = 0; i < version->merger_count; i++)
        stats->merge_debt += merger_rows_left(version->mergers[i].merger);
    stats->merge_debt += rows_owed(version);
    stats->raw_bytes = totals->raw_bytes;
    stats->dead_bytes = reclaim_dead_bytes(version);
}

keel_spine_stats spine_statistics(keel_spine *spine)
{
#define MERGED(name) .name = RELAXED_LOAD(&spine_merged(spine)->name)
    keel_spine_stats ours = {
        .inserted_batches = RELAXED_LOAD(&spine->inserted.batches),
        .inserted_updates = RELAXED_LOAD(&spine->inserted.updates),
        .inserted_bytes = RELAXED_LOAD(&spine->inserted.raw_bytes),
        MERGED(written_bytes),
        MERGED(dropped_updates),
        .version_retries = RELAXED_LOAD(&spine->state.version_retries),
        .reference_retries = RELAXED_LOAD(&spine->state.reference_retries),
        MERGED(merges),
        MERGED(merged_updates),
        MERGED(merge_nanoseconds),
        MERGED(chunks_moved),
        MERGED(checks_passed),
        MERGED(checks_skipped),
        MERGED(checks_failed),
        MERGED(diff_wraps),
        MERGED(outputs_retained),
        MERGED(outputs_spilled),
        MERGED(slices_helped),
        MERGED(slices_discarded),
    };
#undef MERGED
    ours.diff_wraps += RELAXED_LOAD(&spine->inserted.diff_wraps);
    const struct version *version = state_enter(&spine->state);
    if (version)
        describe_version(&ours, version);
    ours.error = failure_status(spine);
    state_leave(&spine->state);
    return ours;
}
