/* The ledger against an allocator that counts for itself. */
#include "alloc/rcu.h"
#include "spine/spine.h"
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

#include <stdio.h>

static keel_footprint sum_of_parts(keel_usage usage)
{
    const keel_footprint parts[] = {usage.batches, usage.mergers, usage.batchers, usage.workspace,
                                    usage.pinned,  usage.retired, usage.overhead, usage.cached};
    keel_footprint sum = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sum = footprint_plus(sum, parts[i]);
    return sum;
}

/* Once no header is retired, the thread that frees them is still, and every figure is exact. */
static keel_usage audit(struct fixture *f)
{
    assert_eventually(usage_of_runtime(f->runtime).retired.allocations == 0 &&
                      usage_of_runtime(f->runtime).total.allocations == counter_live().allocations);
    keel_usage runtime = usage_of_runtime(f->runtime);
    keel_usage spine = usage_of_spine(f->spine);
    struct walked walked = walk(f->spine);
    assert_same_footprint(runtime.total, counter_live());
    assert_same_footprint(runtime.total, sum_of_parts(runtime));
    assert_same_footprint(spine.total, sum_of_parts(spine));
    assert_same_footprint(spine.batches, walked.batch_memory);
    assert_same_footprint(spine.mergers, walked.merger_memory);
    assert_same_footprint(spine.batches, runtime.batches);
    assert_same_footprint(spine.mergers, runtime.mergers);
    assert_same_footprint(spine.pinned, runtime.pinned);
    assert_same_footprint(spine.cached, (keel_footprint){0});
    return spine;
}

static struct {
    uint64_t audits[PAUSE_POINTS];
    size_t most_workspace;
    size_t most_output;
} seen;

/* The merging thread audits itself: while it does, it is as still as a frozen one. */
static void audit_at_pause(void *context, enum pause_point point)
{
    if (point < PAUSE_MERGE_PLANNED || point > PAUSE_MERGE_ENDED)
        return;
    keel_usage usage = audit(context);
    if (usage.pinned.allocations > 0)
        fail_msg("%zu bytes are pinned at pause point %d", usage.pinned.size, point);
    seen.audits[point]++;
    if (usage.workspace.size > seen.most_workspace)
        seen.most_workspace = usage.workspace.size;
    if (usage.mergers.size > seen.most_output)
        seen.most_output = usage.mergers.size;
}

/* Three batches: keys that interleave, keys that meet, and a stretch that overlaps nothing. */
static void insert_mixed(struct fixture *f, enum diff_kind kind)
{
    struct rng rng = {kind};
    bool bytes = keel_spine_shape(f->spine)->key == KEEL_BYTES;
    for (unsigned i = 0; i < 900; i++) {
        unsigned number = i < 750 ? i % 300 * (1 + i / 300) : 5000 + i;
        char text[16];
        snprintf(text, sizeof text, "key %06u", number);
        _Alignas(int64_t) unsigned char diff[DIFF_RANDOM_BYTES];
        assert_ok(try_push_one(f, bytes ? keel_text(text) : keel_u64(number), keel_u64(number),
                               keel_bytes(diff, diff_random(diff, kind, &rng))));
        if (i % 300 == 299)
            insert_pushed(f);
    }
}

static void audit_a_merge(struct fixture *f, keel_spine_options options, enum diff_kind kind)
{
    memset(&seen, 0, sizeof seen);
    seam.chunk_rows = 16;
    seam.window_rows = 32;
    seam.slice_rows = 64;
    seam.pause = audit_at_pause;
    seam.context = f;
    options.struct_size = sizeof options;
    diff_set_shape(&options.shape, kind);
    fixture_open_spine(f, &options);
    insert_mixed(f, kind);
    compact(f);

    for (int point = PAUSE_MERGE_PLANNED; point <= PAUSE_MERGE_ENDED; point++)
        assert_at_least(seen.audits[point], 1);
    assert_at_least(seen.most_workspace, 1);
    assert_at_least(seen.most_output, 1);
    assert_at_least(spine_stats(f->spine).chunks_moved, 1);
    keel_usage usage = audit(f);
    assert_int_equal(usage.mergers.size + usage.workspace.size + usage.pinned.size, 0);

    keel_usage peaks = {KEEL_USAGE_INIT};
    assert_ok(keel_spine_get_peaks(&peaks, f->spine));
    assert_at_least(peaks.workspace.size, seen.most_workspace);
    assert_at_least(peaks.mergers.size, seen.most_output);
    assert_in_range(peaks.total.capacity, usage.total.capacity + 1, counter_peak());
}

static void the_parts_add_up_at_every_pause_of_a_merge(void **state)
{
    audit_a_merge(*state, (keel_spine_options){0}, DIFF_I64);
}

static void the_parts_add_up_with_bytes_and_host_diffs(void **state)
{
    audit_a_merge(*state, (keel_spine_options){.shape.key = KEEL_BYTES, .compact_encoding = true},
                  DIFF_APPEND);
}

static void the_parts_add_up_at_every_stage(void **state)
{
    struct fixture *f = *state;
    seam.stage_bytes = 2 * KIB;
    audit_a_merge(f, (keel_spine_options){.strong_check = true}, DIFF_I64);
    assert_at_least(spine_stats(f->spine).merges, 3);
}

static void each_holder_shows_in_its_own_part(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    keel_usage empty = audit(f);
    push(f, .count = 10000, .scattered = true);
    assert_at_least(audit(f).batchers.size, empty.batchers.size + 10000 * 16);

    keel_batch *batch = seal(f);
    assert_same_footprint(audit(f).pinned, describe(batch).memory);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_int_equal(audit(f).pinned.allocations, 0);

    insert(f, .first = 10000, .count = 10000, .scattered = true);
    keel_footprint inputs = audit(f).batches;
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    compact(f);
    assert_at_least(audit(f).pinned.size, inputs.size);
    keel_cursor_close(cursor);
    free_batcher(f);
    keel_usage usage = audit(f);
    assert_int_equal(usage.pinned.allocations + usage.batchers.allocations, 0);
}

static void count_batch(void *context, const keel_batch_info *batch)
{
    *(uint64_t *)context += batch->updates;
}

static keel_status walk_2000_updates(void *spine)
{
    uint64_t updates = 0;
    keel_status status = keel_spine_map_batches(spine, count_batch, &updates);
    return status == KEEL_OK && updates != 2000 ? KEEL_E_CHECK : status;
}

static void a_stalled_walk_holds_back_headers_and_no_rows(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 1000, .scattered = true, .diff = 1);
    insert(f, .count = 1000, .scattered = true, .diff = -1);
    free_batcher(f);
    gate_close(PAUSE_WALK, 0, 1);
    struct call *walker = call_start(walk_2000_updates, f->spine);
    assert_true(gate_await(PAUSE_WALK, 1));
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 0);
    assert_at_least(usage_of_spine(f->spine).retired.allocations, 1);
    assert_at_most(usage_of_spine(f->spine).total.size, 12 * KIB);
    assert_at_most(runtime_allowance(f->runtime).charge, KIB);
    gate_open(PAUSE_WALK);
    assert_int_equal(call_join(walker), KEEL_OK);
    assert_int_equal(audit(f).pinned.allocations, 0);
}

/* Moving a hold leaves the live bytes level, so only what is retired can raise a peak. */
static void peaks_count_retired_headers(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 2000);
    gate_close(PAUSE_WALK, 0, 1);
    struct call *walker = call_start(walk_2000_updates, f->spine);
    assert_true(gate_await(PAUSE_WALK, 1));
    for (uint64_t time = 0; time < 10000; time++)
        assert_ok(keel_hold_advance(f->hold, keel_at(time), keel_at(0)));
    keel_usage most = usage_of_spine(f->spine);
    assert_at_least(most.retired.size, MIB);
    gate_open(PAUSE_WALK);
    assert_int_equal(call_join(walker), KEEL_OK);
    audit(f);
    keel_usage peaks = {KEEL_USAGE_INIT};
    assert_ok(keel_spine_get_peaks(&peaks, f->spine));
    assert_at_least(peaks.retired.size, most.retired.size);
    assert_at_least(peaks.total.size, most.total.size);
    assert_at_least(runtime_stats(f->runtime).peak.size, most.total.size - 64 * KIB);
}

/* Repeats a call that ran out of memory. A failed merge must be retried first. */
#define assert_ok_at_last(call)                                                                    \
    while (ran_out(f, call)) {                                                                     \
    }

static bool ran_out(struct fixture *f, keel_status status)
{
    if (status == KEEL_OK)
        return false;
    assert_int_equal(status, KEEL_E_MEMORY);
    assert_int_not_equal(keel_error_message()[0], '\0');
    assert_at_least(counter_failures(), 1);
    counter_stop_failing();
    if (f->spine)
        assert_ok(keel_spine_retry(f->spine));
    return true;
}

static void live_a_short_life(struct fixture *f)
{
    uint64_t keys[40];
    keel_updates updates = {COUNT_OF(keys), .keys.u64 = keys, .vals.u64 = keys};
    assert_ok_at_last(keel_runtime_open(&f->runtime, NULL));
    assert_ok_at_last(keel_spine_open(&f->spine, f->runtime, NULL));
    assert_ok_at_last(keel_batcher_open(&f->batcher, f->spine));
    assert_ok_at_last(keel_hold_open(&f->hold, f->spine, "test"));
    for (uint64_t round = 0; round < 4; round++) {
        for (uint64_t i = 0; i < COUNT_OF(keys); i++)
            keys[i] = i * (round + 1);
        updates.time = keel_tick(round + round % 2);
        keel_batch *batch = NULL;
        assert_ok_at_last(keel_batcher_push(f->batcher, &updates));
        assert_ok_at_last(
            keel_batcher_seal(&batch, f->batcher, keel_at(round < 3 ? round + 1 : 9)));
        assert_ok_at_last(keel_spine_insert(f->spine, batch));
        assert_ok_at_last(keel_hold_advance(f->hold, keel_at(round), keel_at(round)));
    }
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    assert_ok_at_last(keel_snapshot_take(&snapshot, f->spine));
    assert_ok_at_last(keel_cursor_open(&cursor, snapshot, NULL));
    assert_ok_at_last(keel_cursor_seek_key(cursor, keel_u64(12)));
    assert_int_equal(keel_cursor_key(cursor).u64, 12);
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    assert_ok_at_last(keel_spine_finish(f->spine));
    assert_ok_at_last(keel_hold_advance(f->hold, keel_at(9), keel_closed()));
    assert_ok_at_last(keel_spine_compact(f->spine));
}

static void a_failed_allocation_changes_nothing(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 16;
    seam.slice_rows = 64;
    seam.stage_bytes = KIB;
    live_a_short_life(f);
    uint64_t requests = counter_requests();
    uint64_t hash = spine_hash(f->spine);
    for (uint64_t trial = 0; trial < 2 * requests; trial++) {
        free_spine(f);
        close_runtime(f);
        assert_int_equal(counter_live().allocations, 0);
        (trial % 2 ? counter_fail_from : counter_fail_once)(trial / 2);
        live_a_short_life(f);
        counter_stop_failing();
        assert_int_equal(spine_hash(f->spine), hash);
    }
    assert_at_least(counter_failures(), 2 * requests);
}

/* With nothing else retired, only its version keeps a header from being freed on the spot. */
static void the_first_change_after_a_lull_retires_what_a_walk_can_see(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 2000);
    assert_eventually(!rcu_pending(f->spine->account.arena));
    gate_close(PAUSE_WALK, 0, 1);
    struct call *walker = call_start(walk_2000_updates, f->spine);
    assert_true(gate_await(PAUSE_WALK, 1));
    assert_ok(keel_hold_advance(f->hold, keel_at(1), keel_at(0)));
    assert_int_equal(usage_of_spine(f->spine).retired.allocations,
                     2); /* A version and its holds. */
    gate_open(PAUSE_WALK);
    assert_int_equal(call_join(walker), KEEL_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_parts_add_up_at_every_pause_of_a_merge),
        FIXTURE_TEST(the_parts_add_up_with_bytes_and_host_diffs),
        FIXTURE_TEST(the_parts_add_up_at_every_stage),
        FIXTURE_TEST(each_holder_shows_in_its_own_part),
        FIXTURE_TEST(a_stalled_walk_holds_back_headers_and_no_rows),
        FIXTURE_TEST(peaks_count_retired_headers),
        FIXTURE_TEST(a_failed_allocation_changes_nothing),
        FIXTURE_TEST(the_first_change_after_a_lull_retires_what_a_walk_can_see),
    };
    return run_tests_named(tests);
}
