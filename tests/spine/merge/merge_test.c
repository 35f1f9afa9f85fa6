/* Slices, fuel, helping, views, stages, and what compaction may change. */
#include "tests/support/antichain.h"
#include "tests/support/fixture/fixture.h"
#include "tests/support/planted.h"

enum {
    SLICE_ROWS = 8192,
    CHUNK_ROWS = 512,
    /* A slice ends at the end of a chunk, and may take part of one from each input. */
    LARGEST_SLICE = SLICE_ROWS + DUE_BATCHES * CHUNK_ROWS,
};

static void shrink(void)
{
    seam.chunk_rows = 32;
    seam.window_rows = 64;
    seam.slice_rows = 256;
}

/* Merges all there is, a little fuel at a time, and returns the most that one call spent. */
static uint64_t largest_step(struct fixture *f, uint64_t fuel, uint64_t input_updates)
{
    allow_merging(f);
    uint64_t largest = 0;
    uint64_t total = 0;
    for (keel_work done = {.more = true}; done.more;) {
        uint64_t before = spine_stats(f->spine).merged_updates;
        done = work(f->spine, fuel);
        assert_at_most(spine_stats(f->spine).merged_updates - before, done.spent);
        largest = done.spent > largest ? done.spent : largest;
        total += done.spent;
    }
    assert_at_least(total, input_updates);
    assert_int_equal(spine_stats(f->spine).batches, 1);
    return largest;
}

static void hot_key(void **state)
{
    struct fixture *f = *state;
    uint64_t values = SCALED(1000000);
    seam.slice_rows = SLICE_ROWS;
    seam.chunk_rows = CHUNK_ROWS;
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        insert(f, .first = i, .count = values / DUE_BATCHES, .step = DUE_BATCHES, .one_key = true);
    assert_at_most(largest_step(f, 100, values), 100 + LARGEST_SLICE);
    assert_contents(f);
}

static void with_no_workers_a_wide_slice_has_65536_updates(void **state)
{
    struct fixture *f = *state;
    uint64_t rows = 40000;
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        insert(f, .first = i, .count = rows, .step = DUE_BATCHES, .one_key = true);
    assert_in_range(largest_step(f, 1, DUE_BATCHES * rows), 65536, 65536 + 16384);
    assert_contents(f);
}

static void all_cancel(void **state)
{
    struct fixture *f = *state;
    uint64_t rows = SCALED(1000000);
    seam.slice_rows = SLICE_ROWS;
    seam.chunk_rows = CHUNK_ROWS;
    open_spine(f, .name = "s");
    insert(f, .count = rows, .scattered = true, .diff = 1);
    insert(f, .count = rows, .scattered = true, .diff = -1);
    assert_at_most(largest_step(f, 100, 2 * rows), 100 + LARGEST_SLICE);
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.updates, 0);
    assert_at_least(stats.checks_passed, 1);
    assert_int_equal(stats.checks_passed, stats.merges);
    keel_sum sum = walk(f->spine).first_batch.sum;
    assert_true(sum.known);
    assert_int_equal(sum.size, 0);
}

static void no_fuel_buys_no_work(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_due(f, 200);
    assert_false(work(f->spine, KEEL_FOREVER).more);
    allow_merging(f);
    keel_work done = work(f->spine, 0);
    assert_int_equal(done.spent, 0);
    assert_true(done.more);
    assert_int_equal(spine_stats(f->spine).merged_updates, 0);
}

static void a_merger_shows_its_progress_and_its_rows(void **state)
{
    struct fixture *f = *state;
    shrink();
    open_spine(f, .name = "s");
    insert_due(f, 4000);
    allow_merging(f);
    struct walked before = walk(f->spine);
    keel_merger_info last = {0};
    keel_batch *view = NULL;
    uint64_t view_hash = 0;
    while (work(f->spine, 1).more && walk(f->spine).mergers > 0) {
        struct walked now = walk(f->spine);
        keel_merger_info merger = now.first_merger;
        assert_int_equal(now.batches, DUE_BATCHES);
        assert_same_footprint(now.batch_memory, before.batch_memory);
        assert_int_equal(merger.first_input, before.first_batch.id);
        assert_int_equal(merger.inputs, DUE_BATCHES);
        assert_int_equal(merger.input_updates, 4000);
        assert_int_equal(merger.output_updates, merger.merged_updates);
        assert_int_equal(spine_stats(f->spine).merge_debt, 4000 - merger.merged_updates);
        assert_at_least(merger.memory.size,
                        last.memory.size + (merger.slices_done > last.slices_done));
        /* Nothing is reserved for output that is yet to come. */
        assert_at_most(merger.memory.size, 4 * KIB + 32 * merger.output_updates);
        last = merger;

        /* An earlier view does not grow. */
        assert_true(!view || batch_hash(view) == view_hash);
        keel_batch_release(view);
        assert_ok(keel_spine_view_merger(&view, f->spine, merger.id));
        assert_int_equal(describe(view).updates, merger.output_updates);
        view_hash = batch_hash(view);
    }
    assert_at_least(last.slices_done, 10);
    keel_batch *late = NULL;
    assert_refused(KEEL_E_NOT_FOUND, keel_spine_view_merger(&late, f->spine, last.id));
    assert_int_equal(batch_hash(view), view_hash);
    keel_batch_release(view);
    assert_contents(f);
}

static void a_whole_merge_has_its_earlier_stages(void **state)
{
    struct fixture *f = *state;
    shrink();
    seam.stage_bytes = 8 * KIB;
    open_spine(f, .name = "s");
    insert_due(f, 4000);
    allow_merging(f);
    keel_merger_info last = {0};
    while (work(f->spine, 1).more) {
        if (walk(f->spine).mergers == 0)
            continue;
        last = walk(f->spine).first_merger;
        keel_batch *view = NULL;
        assert_ok(keel_spine_view_whole_merge(&view, f->spine, last.id));
        assert_int_equal(describe(view).updates, last.merged_updates);
        assert_int_equal(last.whole_output_updates, last.merged_updates);
        assert_int_equal(last.workspace.capacity, 0);
        /* They have the same chunks, under different headers. */
        assert_in_range(last.whole_memory.size, describe(view).memory.size * 3 / 4,
                        describe(view).memory.size + 4 * KIB);
        keel_batch_release(view);
    }
    assert_at_least(last.whole_output_updates, last.output_updates + 2000);
    assert_contents(f);
}

static void chunks_that_overlap_nothing_move_by_reference(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .first = 0, .count = 150000);
    insert(f, .first = 150000, .count = 150000);
    size_t before = counter_live().capacity;
    counter_reset_peak();
    compact(f);
    assert_at_least(spine_stats(f->spine).chunks_moved, 8);
    assert_at_most(counter_peak(), before + walk(f->spine).batch_memory.capacity / 2);
    assert_contents(f);
}

/* Freezes a compaction at `point`, and finishes it from here. */
static keel_spine_stats finish_for_a_frozen_thread(struct fixture *f, enum pause_point point)
{
    open_spine(f, .strong_check = true);
    insert_interleaved(f, 3, 1000);
    allow_merging(f);
    gate_close(point, 0, 1);
    struct call *frozen = call_start(call_compact, f->spine);
    assert_true(gate_await(point, 1));

    assert_ok(keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).batches, 1);
    assert_contents(f);
    uint64_t winner = walk(f->spine).first_batch.id;
    gate_open(point);
    assert_int_equal(call_join(frozen), KEEL_OK);

    assert_int_equal(walk(f->spine).first_batch.id, winner);
    assert_contents(f);
    keel_usage usage = usage_of_spine(f->spine);
    assert_int_equal(usage.workspace.size + usage.mergers.size, 0);
    assert_int_equal(spine_stats(f->spine).merges, 1);
    return spine_stats(f->spine);
}

static void a_stalled_slice_is_redone_and_the_loser_discards(void **state)
{
    shrink();
    const enum pause_point points[] = {PAUSE_SLICE_CLAIMED, PAUSE_SLICE_CHUNK, PAUSE_SLICE_BUILT};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        keel_spine_stats stats = finish_for_a_frozen_thread(*state, points[i]);
        assert_int_equal(stats.slices_helped, 1);
        assert_int_equal(stats.merged_updates, 3000);
        if (points[i] == PAUSE_SLICE_BUILT)
            assert_int_equal(stats.slices_discarded, 1);
    }
}

static void a_stalled_swap_is_redone(void **state)
{
    shrink();
    assert_int_equal(finish_for_a_frozen_thread(*state, PAUSE_MERGE_CHECKED).slices_helped, 1);
}

static void a_stall_anywhere_else_holds_no_merge_up(void **state)
{
    shrink();
    const enum pause_point points[] = {
        PAUSE_MERGE_PLANNED,   PAUSE_SLICE_FILLED, PAUSE_MERGE_ENDED,  PAUSE_VERSION_LOADED,
        PAUSE_VERSION_SWAPPED, PAUSE_RETIRE,       PAUSE_LEASE_RETURN,
    };
    for (size_t i = 0; i < COUNT_OF(points); i++)
        assert_int_equal(finish_for_a_frozen_thread(*state, points[i]).checks_failed, 0);
}

static void many_workers_advance_one_merge(void **state)
{
    struct fixture *f = *state;
    shrink();
    open_runtime(f, .workers = 3);
    open_spine(f, .name = "s");
    insert_due(f, 10000);
    gate_close(PAUSE_SLICE_BUILT, 0, 3);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_BUILT, 3));
    assert_int_equal(walk(f->spine).mergers, 1);
    assert_int_equal(spine_stats(f->spine).slices_helped, 0);
    gate_open(PAUSE_SLICE_BUILT);
    assert_eventually(spine_stats(f->spine).batches == 1);
    assert_contents(f);
}

static void every_stage_is_checked_and_reads_right(void **state)
{
    struct fixture *f = *state;
    shrink();
    seam.stage_bytes = 8 * KIB;
    open_spine(f, .strong_check = true);
    insert(f, .count = 4000, .scattered = true);
    insert(f, .first = 3000, .count = 4000, .scattered = true, .diff = -1);
    allow_merging(f);
    keel_snapshot *stages[256];
    size_t count = 0;
    for (bool more = true; more && count < COUNT_OF(stages);) {
        more = work(f->spine, 1).more;
        assert_contents(f);
        if (spine_stats(f->spine).merges > count)
            stages[count++] = take_snapshot(f->spine);
    }
    assert_in_range(count, 5, COUNT_OF(stages) - 1);
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.checks_passed, count);
    assert_int_equal(stats.updates, 6000);
    assert_int_equal(stats.runs, 1);
    assert_int_equal(stats.merged_updates, 8000);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(contents_hash(stages[i]), f->hash);
        keel_snapshot_release(stages[i]);
    }
}

static void a_bad_stage_is_refused_and_the_earlier_ones_stand(void **state)
{
    struct fixture *f = *state;
    shrink();
    seam.stage_bytes = 8 * KIB;
    open_spine(f, .name = "s");
    insert_due(f, 8000);
    allow_merging(f);
    while (spine_stats(f->spine).merges < 2)
        assert_true(work(f->spine, 1).more);
    plant_bug(MUTANT_DROP_UPDATE);
    assert_refused(KEEL_E_CHECK, keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).merges, 2);
    assert_contents(f);

    seam.mutant = MUTANT_NONE;
    assert_ok(keel_spine_retry(f->spine));
    compact(f);
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_contents(f);
}

static void compacting_10m_updates_peaks_under_1_2_times(void **state)
{
    struct fixture *f = *state;
    /* A smaller merge gets smaller units of work, so that their fixed cost weighs the same. */
    uint64_t rows = SANITIZED ? 10000 : 100000;
    if (SANITIZED) {
        seam.slice_rows = SLICE_ROWS / 2;
        seam.chunk_rows = 256;
        seam.window_rows = 1024;
        seam.stage_bytes = 256 * KIB;
    }
    counter_remove();
    /* One thread: another, descheduled with a stage's inputs in hand, pins them as a snapshot does.
     */
    open_runtime(f, .workers = 0);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 100; i++) {
        insert(f, .first = i * rows, .count = rows, .scattered = true);
        if (i == 49)
            compact(f);
    }
    free_batcher(f);
    size_t before = usage_of_spine(f->spine).batches.capacity;
    compact(f);
    size_t after = usage_of_spine(f->spine).batches.capacity;
    assert_int_equal(spine_stats(f->spine).runs, 1);

    keel_usage peaks = {KEEL_USAGE_INIT};
    assert_ok(keel_spine_get_peaks(&peaks, f->spine));
    size_t larger = before > after ? before : after;
    print_message("peak: %.3f times the data\n", (double)peaks.total.capacity / (double)larger);
    assert_in_range(peaks.total.capacity, larger, larger * 6 / 5);
    assert_in_range(runtime_stats(f->runtime).peak.capacity, larger, larger * 6 / 5);
    assert_contents(f);
}

enum {
    GRID = 4,
    HISTORY = 12,
};

static keel_time grid_time(uint64_t number, unsigned dims)
{
    keel_time time = {{0}};
    for (unsigned dim = 0; dim < dims; dim++, number /= GRID)
        time.at[dim] = number % GRID;
    return time;
}

/* Gives one pair a random history and compacts it. Each diff is a bit of its own, so that a sum
 * says exactly which updates it took in. */
static void compact_history(struct fixture *f, const keel_time *times,
                            const struct antichain *since)
{
    for (int i = 0; i < HISTORY; i++) {
        keel_updates update = {1, .keys.u64 = &(uint64_t){1}, .time = times[i]};
        update.diffs.i64 = &(int64_t){(int64_t)1 << i};
        assert_ok(keel_batcher_push(f->batcher, &update));
    }
    while (f->now < GRID)
        insert_pushed(f);
    assert_ok(keel_hold_advance(f->hold, antichain_lend(since), keel_at(GRID)));
    assert_ok(keel_spine_compact(f->spine));
}

static void compaction_keeps_every_answer_beyond_since(void **state)
{
    struct fixture *f = *state;
    struct rng rng = {1};
    uint64_t reordered = 0;
    for (unsigned trial = 0; trial < SCALED(3000); trial++) {
        unsigned dims = 2 + trial % 3;
        keel_time times[HISTORY];
        for (int i = 0; i < HISTORY; i++)
            times[i] = grid_time(rng_next(&rng), dims);
        struct antichain since = {0};
        for (unsigned i = 0; i <= trial % 4; i++)
            antichain_add(&since, grid_time(rng_next(&rng), dims));
        reordered +=
            time_compare(times[0], times[1]) *
                time_compare(time_advance(times[0], &since), time_advance(times[1], &since)) <
            0;
        open_spine(f, .shape = {.val = KEEL_NONE, .time_dims = dims}, .strong_check = true);
        compact_history(f, times, &since);

        keel_cursor *cursor = open_cursor(f->spine, NULL);
        for (uint64_t number = 0; number < (uint64_t)1 << (2 * dims); number++) {
            keel_time time = grid_time(number, dims);
            int64_t wanted = 0;
            for (int i = 0; i < HISTORY; i++)
                wanted |= (int64_t)time_le(times[i], time) << i;
            int64_t count = 0;
            bool beyond = antichain_beyond(&since, time);
            assert_int_equal(keel_cursor_count(&count, cursor, time),
                             beyond ? KEEL_OK : KEEL_E_COMPACTED);
            assert_true(!beyond || count == wanted);
        }
        keel_cursor_close(cursor);
    }
    assert_at_least(reordered, SCALED(100));
}

/* Batches of unlike sizes, whose keys have many values, some of them in several batches. */
static void repeated_keys_merge_by_value_and_compose(void **state)
{
    struct fixture *f = *state;
    const int64_t diffs[] = {1, INT64_MIN}; /* Two of the second cancel. */
    for (size_t d = 0; d < COUNT_OF(diffs); d++) {
        open_spine(f, .strong_check = true);
        for (uint64_t rows = 20000; rows > 0; rows /= 3) {
            for (uint64_t i = 0; i < rows; i++) {
                uint64_t number = i * (20000 / rows) + (rows % 2 ? 0 : f->now << 32);
                push_columns(f, &(uint64_t){rng_mix(number % 999)}, &(uint64_t){rng_mix(number)},
                             &diffs[d], 1);
            }
            insert_pushed(f);
        }
        uint64_t inserted = spine_stats(f->spine).updates;
        compact(f);
        assert_in_range(spine_stats(f->spine).updates, 20000, inserted - 1);
        assert_contents(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(hot_key),
        FIXTURE_TEST(with_no_workers_a_wide_slice_has_65536_updates),
        FIXTURE_TEST(all_cancel),
        FIXTURE_TEST(no_fuel_buys_no_work),
        FIXTURE_TEST(a_merger_shows_its_progress_and_its_rows),
        FIXTURE_TEST(a_whole_merge_has_its_earlier_stages),
        FIXTURE_TEST(chunks_that_overlap_nothing_move_by_reference),
        FIXTURE_TEST(a_stalled_slice_is_redone_and_the_loser_discards),
        FIXTURE_TEST(a_stalled_swap_is_redone),
        FIXTURE_TEST(a_stall_anywhere_else_holds_no_merge_up),
        FIXTURE_TEST(many_workers_advance_one_merge),
        FIXTURE_TEST(every_stage_is_checked_and_reads_right),
        FIXTURE_TEST(a_bad_stage_is_refused_and_the_earlier_ones_stand),
        FIXTURE_TEST(compacting_10m_updates_peaks_under_1_2_times),
        FIXTURE_TEST(compaction_keeps_every_answer_beyond_since),
        FIXTURE_TEST(repeated_keys_merge_by_value_and_compose),
    };
    return run_tests_named(tests);
}
