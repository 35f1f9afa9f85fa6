/* Measuring, splitting and concatenating: what they cost, and what a crash leaves. The model checks
 * their contents in every shape. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>

#define NAMED(text) (&(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = (text)})

static const keel_datum middle = {.u64 = UINT64_MAX / 2};

static void fill(struct fixture *f, const char *name, uint64_t rows)
{
    open_spine(f, .name = name);
    for (uint64_t round = 0; round < 3; round++)
        insert(f, .first = round * rows, .count = rows, .scattered = true);
}

struct parts {
    size_t count;
    uint64_t least;
    uint64_t most;
};

static void note_part(void *context, const keel_range_info *range)
{
    struct parts *parts = context;
    parts->least = parts->count++ == 0 ? range->raw_bytes : min_u64(parts->least, range->raw_bytes);
    parts->most = max_u64(parts->most, range->raw_bytes);
}

static struct parts divide(keel_spine *spine, size_t count)
{
    struct parts parts = {0};
    keel_snapshot *snapshot = take_snapshot(spine);
    assert_ok(keel_snapshot_map_ranges(snapshot, NULL, NULL, count, note_part, &parts));
    keel_snapshot_release(snapshot);
    return parts;
}

static void parts_are_even_in_bytes_whatever_the_keys(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    assert_int_equal(divide(f->spine, 4).count, 1);
    insert(f, .count = 1000, .one_key = true);
    assert_int_equal(divide(f->spine, 4).count, 1);
    insert(f, .count = 60000);
    insert(f, .count = 20000, .scattered = true);
    struct parts parts = divide(f->spine, 8);
    assert_int_equal(parts.count, 8);
    assert_at_most(parts.most, parts.least + parts.least / 4);

    keel_range_info range = {KEEL_RANGE_INFO_INIT};
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_datum ends[] = {keel_u64(100), keel_u64(50100)};
    assert_ok(keel_snapshot_measure(&range, snapshot, &ends[0], &ends[1]));
    assert_int_equal(range.updates, 50000);
    assert_in_range(range.memory_bytes, 1, usage_of_spine(f->spine).batches.capacity);
    assert_refused(KEEL_E_ARGUMENT, keel_snapshot_measure(&range, snapshot, &ends[1], &ends[0]));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_snapshot_map_ranges(snapshot, NULL, NULL, 0, note_part, NULL));
    assert_refused(KEEL_E_LIMIT,
                   keel_snapshot_map_ranges(snapshot, NULL, NULL, SIZE_MAX, note_part, NULL));
    keel_snapshot_release(snapshot);
}

static void chunks_move_with_their_charge(void **state)
{
    struct fixture *f = *state;
    fill(f, "s", 150000);
    size_t before = counter_live().capacity;
    size_t batches = usage_of_spine(f->spine).batches.capacity;
    counter_reset_peak();
    keel_spine *part = NULL;
    assert_ok(keel_spine_split(&part, f->spine, &middle, NULL, NULL));
    assert_int_equal(spine_hash(part) + spine_hash(f->spine), f->hash);
    assert_at_most(counter_peak(), before + 2 * MIB);
    keel_spine *sides[] = {part, f->spine};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        assert_eventually(usage_of_spine(sides[i]).retired.allocations == 0);
        assert_in_range(usage_of_spine(sides[i]).total.capacity, batches * 45 / 100,
                        batches * 55 / 100);
        assert_int_equal(usage_of_spine(sides[i]).pinned.capacity, 0);
    }

    assert_ok(keel_spine_concat(&f->spine, part, f->spine, NULL));
    assert_contents(f);
    assert_int_equal(spine_stats(f->spine).batches, 3);
    assert_int_equal(runtime_stats(f->runtime).spines, 1);
    assert_at_most(counter_peak(), before + 2 * MIB);
}

static keel_status publish_both(struct fixture *f, keel_spine *other)
{
    keel_snapshot *snapshots[] = {take_snapshot(f->spine), take_snapshot(other)};
    keel_status status = keel_runtime_publish(NULL, f->runtime, snapshots, 2, keel_text(""));
    keel_snapshot_release(snapshots[0]);
    keel_snapshot_release(snapshots[1]);
    return status;
}

/* Returns the updates of the part. */
static uint64_t assert_each_key_is_in_one(struct fixture *f, uint64_t hash)
{
    open_store(f, ALL_IN_FILES);
    resume_spine(f, "s");
    keel_spine *part = NULL;
    assert_ok(keel_spine_open(&part, f->runtime, NAMED("part")));
    assert_int_equal(f->hash + spine_hash(part), hash);
    uint64_t updates = spine_stats(part).updates;
    keel_spine_close(part);
    return updates;
}

static void files_are_neither_read_nor_copied(void **state)
{
    struct fixture *f = *state;
    io_seam.packed_bytes = 64 * KIB;
    open_store(f, ALL_IN_FILES);
    fill(f, "s", SCALED(400000) + 100000);
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    publish(f, "");
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    uint64_t file_bytes = spine_stats(f->spine).file_bytes;

    seam.chunks_loaded = 0;
    tap_reset();
    keel_spine *part = NULL;
    assert_ok(keel_spine_split(&part, f->spine, &middle, NULL, NAMED("part")));
    assert_at_most(seam.chunks_loaded, 2 * 3);
    assert_ok(publish_both(f, part));
    assert_ok(keel_spine_concat(&f->spine, f->spine, part, NAMED("whole")));
    publish(f, "");
    assert_at_most(tap_batch_bytes(), file_bytes / 3); /* Footers, and what is cut. */

    crash_store(f);
    assert_at_least(assert_each_key_is_in_one(f, hash), 1);
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "s"));
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "part"));
    open_store(f, .workers = 0);
    resume_spine(f, "whole");
    assert_int_equal(f->hash, hash);
}

static void a_failure_at_any_point_leaves_each_key_in_one_spine(void **state)
{
    struct fixture *f = *state;
    uint64_t outcomes[2] = {0};
    for (uint64_t skip = 0, failed = 1; failed; skip++) {
        close_store(f);
        remove_store();
        io_seam.packed_bytes = 8 * KIB;
        open_store(f, ALL_IN_FILES);
        fill(f, "s", 3000);
        publish(f, "");
        uint64_t hash = f->hash;
        tap_fail_from(OP(IO_WRITE) | OP(IO_RENAME) | BARRIERS, skip, EIO);
        keel_spine *part = NULL;
        keel_status status = keel_spine_split(&part, f->spine, &middle, NULL, NAMED("part"));
        if (status == KEEL_OK)
            status = publish_both(f, part);
        keel_spine_close(part);
        failed = tap_has_failed();
        tap_reset();
        bool moved = assert_each_key_is_in_one(f, hash) != 0;
        assert_true(moved || status != KEEL_OK);
        outcomes[moved]++;
    }
    assert_at_least(outcomes[0], 5);
    assert_at_least(outcomes[1], 1);
}

static void running_out_of_memory_changes_nothing(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 64;
    fill(f, "s", 300);
    assert_ok(keel_spine_raise_key_bound(f->spine, keel_u64(1)));
    f->hash = spine_hash(f->spine);
    keel_spine *part = NULL;
    for (uint64_t skip = 0; !part; skip++) {
        counter_fail_once(skip);
        keel_status status = keel_spine_split(&part, f->spine, &middle, NULL, NULL);
        counter_stop_failing();
        assert_int_equal(status, part ? KEEL_OK : KEEL_E_MEMORY);
        assert_int_equal(spine_hash(f->spine) + (part ? spine_hash(part) : 0), f->hash);
    }
    keel_spine *whole = NULL;
    for (uint64_t skip = 0; !whole; skip++) {
        assert_int_equal(spine_hash(f->spine) + spine_hash(part), f->hash);
        counter_fail_once(skip);
        keel_status status = keel_spine_concat(&whole, f->spine, part, NULL);
        counter_stop_failing();
        assert_int_equal(status, whole ? KEEL_OK : KEEL_E_MEMORY);
    }
    f->spine = whole;
    assert_contents(f);
    assert_at_least(counter_failures(), 20);
}

static keel_spine *split_off;

static keel_status call_split(void *spine)
{
    return keel_spine_split(&split_off, spine, &middle, NULL, NULL);
}

static void an_insert_during_a_split_is_not_lost(void **state)
{
    struct fixture *f = *state;
    fill(f, "s", 100);
    gate_close(PAUSE_VERSION_LOADED, 0, 1);
    struct call *splitter = call_start(call_split, f->spine);
    assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
    insert(f, .first = 1000, .count = 100, .scattered = true);
    gate_open_all();
    assert_int_equal(call_join(splitter), KEEL_E_FRONTIER);
    assert_contents(f);
    assert_int_equal(runtime_stats(f->runtime).spines, 1);
}

static keel_status split_and_close_until_refused(void *spine)
{
    keel_status status = KEEL_OK;
    while (status == KEEL_OK) {
        keel_spine *part = NULL;
        status = keel_spine_split(&part, spine, &middle, NULL, NAMED("part"));
        keel_spine_close(part);
    }
    keel_spine_close(spine);
    return status;
}

static void spines_are_split_and_closed_while_the_runtime_closes(void **state)
{
    struct fixture *f = *state;
    for (int round = 0; round < 30; round++) {
        keel_spine *spine = NULL;
        open_store(f, .workers = 0);
        assert_ok(keel_spine_open(&spine, f->runtime, NAMED("s")));
        gate_close(PAUSE_VERSION_LOADED, 0, 1);
        struct call *splitter = call_start(split_and_close_until_refused, spine);
        assert_true(gate_await(PAUSE_VERSION_LOADED, 1));
        gate_open_all();
        close_store(f);
        assert_int_equal(call_join(splitter), KEEL_E_CLOSED);
    }
}

static void an_idle_spine_keeps_the_boundaries_of_the_other(void **state)
{
    struct fixture *f = *state;
    for (int idle_first = 0; idle_first < 2; idle_first++) {
        open_spine(f, .name = "s");
        struct fixture idle = {.runtime = f->runtime};
        open_spine(&idle, .name = "idle");
        for (uint64_t round = 0; round < 5; round++) {
            insert(f, .first = 10 * round, .count = 10);
            insert_pushed(&idle);
        }
        assert_int_equal(spine_stats(idle.spine).batches, 1);
        keel_spine *sides[] = {f->spine, idle.spine};
        assert_ok(keel_spine_concat(&f->spine, sides[idle_first], sides[!idle_first], NULL));
        idle.spine = NULL;
        free_spine(&idle);
        assert_int_equal(spine_stats(f->spine).batches, 5);
        assert_contents(f);
    }
}

static void what_does_not_fit_together_is_refused(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    fill(f, "old", 10);
    publish(f, "");
    fill(f, "s", 100);
    keel_spine *made = NULL;
    keel_datum zero = keel_u64(0);
    keel_datum text = keel_text("text");
    keel_spine_options bytes = {KEEL_SPINE_DEFAULTS, .shape.key = KEEL_BYTES};
    assert_refused(KEEL_E_ARGUMENT, keel_spine_split(&made, f->spine, &middle, NULL, NAMED("old")));
    assert_message_has("published already");
    assert_refused(KEEL_E_ARGUMENT, keel_spine_split(&made, f->spine, &middle, NULL, NAMED("s")));
    assert_refused(KEEL_E_ARGUMENT, keel_spine_split(&made, f->spine, &middle, NULL, &bytes));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_spine_split(&made, f->spine, &middle, &zero, NAMED("new")));
    assert_refused(KEEL_E_ARGUMENT, keel_spine_split(&made, f->spine, &text, NULL, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_spine_concat(&made, f->spine, f->spine, NULL));

    keel_spine *other = NULL;
    assert_ok(keel_spine_open(&other, f->runtime, NAMED("old")));
    assert_refused(KEEL_E_ARGUMENT, keel_spine_concat(&made, f->spine, other, NULL));
    assert_message_has("overlap");
    insert_pushed(f);
    assert_refused(KEEL_E_FRONTIER, keel_spine_concat(&made, f->spine, other, NULL));
    keel_spine_close(other);
    assert_null(made);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(parts_are_even_in_bytes_whatever_the_keys),
        STORE_TEST(chunks_move_with_their_charge),
        STORE_TEST(files_are_neither_read_nor_copied),
        STORE_TEST(a_failure_at_any_point_leaves_each_key_in_one_spine),
        STORE_TEST(running_out_of_memory_changes_nothing),
        STORE_TEST(an_insert_during_a_split_is_not_lost),
        STORE_TEST(spines_are_split_and_closed_while_the_runtime_closes),
        STORE_TEST(an_idle_spine_keeps_the_boundaries_of_the_other),
        STORE_TEST(what_does_not_fit_together_is_refused),
    };
    return run_tests_named(tests);
}
