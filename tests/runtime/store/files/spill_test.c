/* Which outputs stay in memory, and what it costs when they do not. */
#include "spine/spine.h"
#include "tests/runtime/store/support/scratch.h"

#include <stdio.h>

#define ALL_IN_MEMORY                                                                              \
    .allowance = KEEL_BYTE_LIMIT(1024 * MIB), .output_ceiling = KEEL_BYTE_LIMIT(1024 * MIB)

static void merge_scattered(struct fixture *f, uint64_t batches, uint64_t rows)
{
    for (uint64_t i = 0; i < batches; i++)
        insert(f, .first = f->now * rows, .count = rows, .scattered = true);
    compact(f);
    assert_contents(f);
}

static void defaults_keep_small_outputs_and_spill_large(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    assert_int_equal(runtime_allowance(f->runtime).limit, 8 * MIB);
    open_spine(f, .name = "s");
    merge_scattered(f, 2, 2500);
    assert_int_equal(spine_stats(f->spine).file_bytes, 0);
    assert_in_range(walk(f->spine).batch_memory.capacity, 64 * KIB, 128 * KIB);
    merge_scattered(f, 2, 2500);
    assert_at_least(spine_stats(f->spine).file_bytes, 128 * KIB);
    assert_at_most(runtime_allowance(f->runtime).charge, 8 * KIB);
    assert_at_least(runtime_stats(f->runtime).outputs_retained, 1);
    assert_at_least(runtime_stats(f->runtime).outputs_spilled, 1);
}

/* The inserts after which the first merge begins. */
static uint64_t inserts_before_a_flush(struct fixture *f, uint64_t rows)
{
    open_spine(f, .name = "s");
    while (spine_stats(f->spine).merges == 0) {
        insert(f, .first = f->now * rows, .count = rows, .scattered = true);
        allow_merging(f);
        assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    }
    assert_at_most(spine_stats(f->spine).runs, 2);
    assert_at_least(spine_stats(f->spine).file_bytes, 1);
    assert_contents(f);
    return f->now;
}

static void a_flush_waits_for_half_the_backlog_or_the_allowance(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    assert_int_equal(inserts_before_a_flush(f, 2000), 32);
    open_store(f, .allowance = KEEL_BYTE_LIMIT(MIB));
    assert_in_range(inserts_before_a_flush(f, 2000), 12, 18);
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(64 * KIB));
    assert_int_equal(inserts_before_a_flush(f, 2000), DUE_BATCHES);
}

static void merge_what_is_owed(struct fixture *f)
{
    allow_merging(f);
    assert_ok(keel_spine_work(&(keel_work){0}, f->spine, UINT64_MAX, KEEL_WORK_OWED));
}

/* Each round of eight inserts becomes one run in a file. */
static void flush_rounds(struct fixture *f, uint64_t rounds)
{
    for (uint64_t i = 0; i < rounds * DUE_BATCHES; i++) {
        insert(f, .first = f->now * 1500, .count = 1500, .scattered = true);
        merge_what_is_owed(f);
    }
}

#define FLUSH_AT_ONCE .output_ceiling = KEEL_BYTE_LIMIT(64 * KIB)

static void a_tier_of_flushed_runs_waits_for_sixteen(void **state)
{
    struct fixture *f = *state;
    open_store(f, FLUSH_AT_ONCE);
    open_spine(f, .name = "s");
    flush_rounds(f, 15);
    assert_int_equal(spine_stats(f->spine).runs, 15);
    flush_rounds(f, 1);
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_int_equal(spine_stats(f->spine).merged_updates, 2 * spine_stats(f->spine).updates);
    assert_contents(f);
}

static void ignore_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)context, (void)index, (void)updates;
}

/* The updates outside the oldest batch, after rounds that look up keys that all runs have, or none.
 */
static uint64_t unmerged_after_reading(struct fixture *f, bool present)
{
    uint64_t keys[1500];
    open_store(f, FLUSH_AT_ONCE);
    open_spine(f, .name = "s");
    for (uint64_t round = 0; round < 20 * DUE_BATCHES + 12; round++) {
        uint64_t vals[COUNT_OF(keys)];
        int64_t diffs[COUNT_OF(keys)];
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            keys[i] = 2 * rng_mix(round % DUE_BATCHES * COUNT_OF(keys) + i);
            vals[i] = rng_mix(keys[i] + round);
            diffs[i] = 1;
        }
        push_columns(f, keys, vals, diffs, COUNT_OF(keys));
        insert_pushed(f);
        merge_what_is_owed(f);
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            keys[i] += !present;
        keel_snapshot *snapshot = take_snapshot(f->spine);
        if (round >= 20 * DUE_BATCHES)
            assert_ok(keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, COUNT_OF(keys),
                                           NULL, ignore_updates, NULL));
        keel_snapshot_release(snapshot);
    }
    assert_contents(f);
    return spine_stats(f->spine).updates - walk(f->spine).first_batch.updates;
}

static void files_are_merged_sooner_where_keys_are_found_in_several(void **state)
{
    assert_at_most(unmerged_after_reading(*state, true), 12 * 1500);
    assert_at_least(unmerged_after_reading(*state, false), 4 * DUE_BATCHES * 1500);
}

static void a_spine_at_rest_puts_off_no_flush(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert_due(f, 40000);
    allow_merging(f);
    assert_ok(keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).runs, DUE_BATCHES);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_contents(f);
}

static void short_lived_results_cost_no_io(void **state)
{
    struct fixture *f = *state;
    io_seam.reserved_files = 1;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    tap_reset();
    for (uint64_t round = 0; round < 300; round++)
        merge_scattered(f, 1, 10);
    assert_at_least(spine_stats(f->spine).outputs_retained, 299);
    assert_int_equal(tap_calls(EVERY_OP), 0);
    keel_receipt receipt = {KEEL_RECEIPT_INIT};
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_ok(
        keel_runtime_write_batch(NULL, &receipt, f->runtime, keel_snapshot_batch(snapshot, 0)));
    keel_snapshot_release(snapshot);
    assert_int_equal(receipt.file, 1);
}

static void a_spill_needs_no_barrier_and_no_catalog(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    tap_reset();
    merge_scattered(f, 8, 10000);
    assert_at_least(tap_batch_bytes(), 80000 * 12);
    assert_int_equal(tap_calls(BARRIERS), 0);
    assert_int_equal(tap_catalog_calls(EVERY_OP), 0);
}

static void a_file_is_reserved_before_it_is_created(void **state)
{
    struct fixture *f = *state;
    io_seam.reserved_files = 2;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0));
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    tap_reset();
    for (int i = 0; i < 5; i++)
        merge_scattered(f, 1, 10);
    assert_string_equal(tap_log(), "CWCWwsCWCWwsCW");
}

static void either_limit_at_zero_sends_every_output_to_a_file(void **state)
{
    struct fixture *f = *state;
    const keel_byte_limit zero = KEEL_BYTE_LIMIT(0);
    const keel_byte_limit unset = {0};
    for (int ceiling = 0; ceiling < 2; ceiling++) {
        open_store(f, .allowance = ceiling ? unset : zero,
                   .output_ceiling = ceiling ? zero : unset);
        open_spine(f, .name = "s");
        merge_scattered(f, 2, 1);
        keel_spine_stats stats = spine_stats(f->spine);
        assert_int_equal(stats.outputs_retained, 0);
        assert_at_least(stats.outputs_spilled, 1);
        assert_at_least(stats.file_bytes, 1);
        assert_eventually(count_files(".tmp") == 1);
    }
}

static void a_retained_output_is_charged_all_its_capacity(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    merge_scattered(f, 4, 1000);
    assert_int_equal(spine_stats(f->spine).file_bytes, 0);
    assert_int_equal(runtime_allowance(f->runtime).charge, walk(f->spine).batch_memory.capacity);
}

static void large_inputs_that_cancel_stay_in_memory(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 20000, .scattered = true);
    insert(f, .count = 19900, .scattered = true, .diff = -1);
    tap_reset();
    compact(f);
    assert_contents(f);
    assert_int_equal(spine_stats(f->spine).updates, 100);
    assert_int_equal(tap_calls(EVERY_OP), 0);
}

static void a_merge_whose_index_cannot_fit_begins_in_a_file(void **state)
{
    struct fixture *f = *state;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(32 * KIB));
    open_spine(f, .name = "s");
    insert(f, .count = 20000, .scattered = true);
    insert(f, .count = 19900, .scattered = true, .diff = -1);
    compact(f);
    assert_contents(f);
    assert_in_range(spine_stats(f->spine).file_bytes, 1, 4 * KIB);
}

static const struct chunk *first_chunk(const keel_snapshot *snapshot, size_t batch)
{
    return keel_snapshot_batch(snapshot, batch)->parts[0].run->entries[0].chunk;
}

static void large_runs_are_paged_and_minor_ones_have_finer_filters(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 50000, .scattered = true);
    insert(f, .first = 50000, .count = 50000, .scattered = true);
    compact(f);
    insert(f, .first = 100000, .count = 5000, .scattered = true);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_non_null(chunk_root(first_chunk(snapshot, 0)));
    assert_null(chunk_root(first_chunk(snapshot, 1)));
    assert_int_equal(chunk_extent(first_chunk(snapshot, 0)).offset % (4 * KIB), 0);
    assert_int_equal(chunk_key_index(first_chunk(snapshot, 0))->filter.bits, 11);
    assert_int_equal(chunk_key_index(first_chunk(snapshot, 1))->filter.bits, 14);
    keel_snapshot_release(snapshot);
}

static void what_the_allowance_leaves_out_is_bounded(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    merge_scattered(f, 16, SCALED(100000));
    keel_usage peaks = {KEEL_USAGE_INIT};
    assert_ok(keel_spine_get_peaks(&peaks, f->spine));
    assert_at_most(peaks.workspace.capacity, 2 * MIB);
    /* Summaries, and key indexes. */
    assert_at_most(walk(f->spine).batch_memory.size,
                   spine_stats(f->spine).file_bytes / 50 + spine_stats(f->spine).updates * 27 / 16);
    insert_interleaved(f, 11, 10000);
    size_t before = counter_live().capacity;
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    for (keel_updates updates = {.count = 1}; updates.count > 0;)
        assert_ok(keel_cursor_read(&updates, cursor));
    assert_at_most(counter_live().capacity, before + 2 * MIB);
    keel_cursor_close(cursor);
}

static bool concatenate(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    ++*(uint64_t *)context;
    char *room = keel_diff_reserve(out, 8 * (older.size + newer.size));
    for (size_t i = 0; room && i < 8 * (older.size + newer.size); i++)
        room[i] = ((const char *)(i < 8 * older.size ? older : newer).data)[i % 8];
    return room != NULL;
}

static bool is_empty(void *context, keel_datum diff)
{
    (void)context;
    return diff.size == 0;
}

struct outcome {
    uint64_t compositions;
    keel_spine_stats stats;
    keel_snapshot *snapshot;
};

/* Merges two small batches into one that composition makes four times their size. */
static void merge_growing_diffs(struct outcome *outcome, struct fixture *f)
{
    keel_diff_type type = {KEEL_DIFF_TYPE_DEFAULTS, .name = "growing", .compose = concatenate,
                           .is_zero = is_empty, .context = &outcome->compositions};
    open_spine(f, .name = "s", .shape = {.diff = &type});
    for (int round = 0; round < 2; round++) {
        for (uint64_t key = 0; key < 3000; key++)
            assert_ok(try_push_one(f, keel_u64(key), keel_u64(0), keel_bytes(&key, sizeof key)));
        insert_pushed(f);
    }
    assert_int_equal(outcome->compositions, 0);
    compact(f);
    outcome->stats = spine_stats(f->spine);
    outcome->snapshot = take_snapshot(f->spine);
}

static void assert_same_images(keel_snapshot *left, keel_snapshot *right)
{
    const keel_batch *batch = keel_snapshot_batch(left, 0);
    const struct shape *shape = batch->shape;
    const struct run *runs[2] = {batch->parts[0].run, keel_snapshot_batch(right, 0)->parts[0].run};
    assert_at_least(runs[0]->count, 4);
    assert_int_equal(runs[0]->count, runs[1]->count);
    for (uint32_t c = 0; c < runs[0]->count; c++) {
        struct chunk *chunks[2] = {runs[0]->entries[c].chunk, runs[1]->entries[c].chunk};
        const struct column *images[2];
        SCOPED_LOANS(loans);
        assert_ok(chunk_open(&images[0], &loans, shape, chunks[0]));
        assert_ok(chunk_open(&images[1], &loans, shape, chunks[1]));
        assert_int_equal(chunks[0]->summary.image_bytes, chunks[1]->summary.image_bytes);
        assert_memory_equal(images[0], images[1], chunks[0]->summary.image_bytes);
    }
}

static void spilling_composes_and_encodes_nothing_again(void **state)
{
    struct fixture *f = *state;
    struct outcome retained = {0};
    open_store(f, ALL_IN_MEMORY);
    merge_growing_diffs(&retained, f);
    assert_int_equal(retained.stats.file_bytes, 0);
    assert_int_equal(retained.compositions, 3000);
    /* The ceiling is passed at the start, at each chunk in turn, and only at the very end. */
    size_t capacity = describe(keel_snapshot_batch(retained.snapshot, 0)).memory.capacity;
    for (size_t ceiling = 0; ceiling < capacity + 60 * KIB; ceiling += 60 * KIB) {
        struct outcome spilled = {0};
        open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(min_size(ceiling, capacity - 1)));
        tap_reset();
        merge_growing_diffs(&spilled, f);
        assert_int_equal(spilled.stats.outputs_spilled, 1);
        assert_int_equal(spilled.compositions, retained.compositions);
        assert_int_equal(spilled.stats.merged_updates, retained.stats.merged_updates);
        assert_int_equal(spilled.stats.merges, retained.stats.merges);
        assert_int_equal(spilled.stats.file_bytes, tap_batch_bytes());
        assert_same_images(retained.snapshot, spilled.snapshot);
        keel_snapshot_release(spilled.snapshot);
        close_store(f);
    }
    keel_snapshot_release(retained.snapshot);
}

static void shared_allowance(void **state)
{
    enum {
        SPINES = 200,
        ROWS = 4096
    };
    struct fixture *f = *state;
    open_store(f, .workers = 2);
    struct fixture *all = heap_zeroed(SPINES, sizeof *all);
    for (size_t s = 0; s < SPINES; s++) {
        all[s].runtime = f->runtime;
        open_spine(&all[s], .name = NULL);
    }
    uint64_t rounds = SANITIZED ? 3 : 200 * MIB / SPINES / ROWS / 16;
    for (uint64_t i = 0; i < rounds * SPINES; i++) {
        insert(&all[i % SPINES], .first = i * ROWS, .count = ROWS, .scattered = true);
        allow_merging(&all[i % SPINES]);
    }
    keel_allowance allowance = runtime_allowance(f->runtime);
    assert_in_range(allowance.peak_charge, 4 * MIB, 8 * MIB);
    assert_at_most(allowance.peak_overdraft, 9 * MIB);
    assert_at_least(runtime_stats(f->runtime).outputs_spilled, 1);
    for (size_t s = 0; s < SPINES; s++) {
        assert_contents(&all[s]);
        free_spine(&all[s]);
    }
    free(all);
}

static void files_hold_no_descriptors(void **state)
{
    struct fixture *f = *state;
    io_seam.packed_bytes = 1;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    size_t descriptors = process_descriptors();
    for (uint64_t i = 0; i < 100; i++)
        insert(f, .first = i * 50, .count = 50);
    assert_ok(keel_spine_settle(f->spine, PATIENCE));
    assert_int_equal(count_files(".tmp"), 100);
    assert_int_equal(process_descriptors(), descriptors);
    publish(f, "");
    assert_int_equal(count_files(".keel"), 100);
    open_store(f, ALL_IN_FILES);
    resume_spine(f, "s");
    assert_int_equal(spine_stats(f->spine).updates, 5000);
    assert_int_equal(process_descriptors(), descriptors);
}

static void a_file_lasts_as_long_as_its_reader(void **state)
{
    struct fixture *f = *state;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0));
    open_spine(f, .name = "s");
    merge_scattered(f, 2, 100);
    struct name pinned = last_file(".tmp");
    keel_snapshot *snapshot = take_snapshot(f->spine);
    uint64_t hash = f->hash;
    for (int i = 0; i < 20; i++)
        merge_scattered(f, 1, 100);
    assert_eventually(count_files(".tmp") == 2);
    assert_int_equal(count_files(pinned.text), 1);
    assert_int_equal(contents_hash(snapshot), hash);
    keel_snapshot_release(snapshot);
    assert_eventually(count_files(pinned.text) == 0);
}

static void a_snapshot_outlives_its_store(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 30000, .scattered = true);
    publish(f, "");
    uint64_t hash = f->hash;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now = 1)));
    f->hash = hash;
    insert(f, .first = 30000, .count = 30000, .scattered = true);
    assert_ok(keel_spine_settle(f->spine, PATIENCE));
    keel_snapshot *unread = take_snapshot(f->spine);
    hash = f->hash;
    close_store(f);
    assert_int_equal(count_files(".tmp"), 0);

    open_store(f, .workers = 0);
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "s"));
    assert_eventually(count_files(".keel") == 0);
    assert_int_equal(contents_hash(unread), hash);
    tap_reset();
    keel_snapshot_release(unread);
    assert_int_equal(tap_calls(EVERY_OP), 0);
}

static void insert_values(struct fixture *f, uint64_t first, size_t count, int64_t diff)
{
    for (uint64_t val = first; val < first + count; val++)
        push_columns(f, &(uint64_t){7}, &val, &diff, 1);
    insert_pushed(f);
}

/* All the chunks of one key have one fence, so a survey takes them run by run. The best sequence
 * then begins at the high values and ends at the low ones. */
static void retractions_at_both_ends_of_one_key_are_no_damage(void **state)
{
    struct fixture *f = *state;
    const size_t values = 64000;
    const size_t retracted = 3000;
    seam.survey_bytes = 1024;
    seam.chunk_rows = 128;
    open_store(f, ALL_IN_FILES);
    resume_spine(f, "s");
    insert_values(f, 0, values, 1);
    allow_merging(f);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    insert_values(f, values - retracted, retracted, -1);
    insert_values(f, 0, retracted, -1);
    allow_merging(f);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(defaults_keep_small_outputs_and_spill_large),
        STORE_TEST(a_flush_waits_for_half_the_backlog_or_the_allowance),
        STORE_TEST(a_tier_of_flushed_runs_waits_for_sixteen),
        STORE_TEST(files_are_merged_sooner_where_keys_are_found_in_several),
        STORE_TEST(a_spine_at_rest_puts_off_no_flush),
        STORE_TEST(short_lived_results_cost_no_io),
        STORE_TEST(a_spill_needs_no_barrier_and_no_catalog),
        STORE_TEST(a_file_is_reserved_before_it_is_created),
        STORE_TEST(either_limit_at_zero_sends_every_output_to_a_file),
        STORE_TEST(a_retained_output_is_charged_all_its_capacity),
        STORE_TEST(large_inputs_that_cancel_stay_in_memory),
        STORE_TEST(a_merge_whose_index_cannot_fit_begins_in_a_file),
        STORE_TEST(large_runs_are_paged_and_minor_ones_have_finer_filters),
        STORE_TEST(what_the_allowance_leaves_out_is_bounded),
        STORE_TEST(spilling_composes_and_encodes_nothing_again),
        STORE_TEST(shared_allowance),
        STORE_TEST(files_hold_no_descriptors),
        STORE_TEST(a_file_lasts_as_long_as_its_reader),
        STORE_TEST(a_snapshot_outlives_its_store),
        STORE_TEST(retractions_at_both_ends_of_one_key_are_no_damage),
    };
    return run_tests_named(tests);
}
