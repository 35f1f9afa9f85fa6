/* What readers see after a key bound is raised or a range is dropped, and which calls are refused.
 */
#include "tests/support/fixture/keys.h"
#include "tests/support/unswept.h"

static int setup_with(void **state, keel_kind key)
{
    int result = fixture_setup(state);
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_spine(*state, .name = "s", .shape.key = key, .strong_check = true);
    return result;
}

static int setup_integers(void **state)
{
    return setup_with(state, KEEL_U64);
}

static int setup_bytes(void **state)
{
    return setup_with(state, KEEL_BYTES);
}

#define INTEGER_TEST(test)                                                                         \
    {                                                                                              \
#test "/integers", test, setup_integers, fixture_teardown, NULL                            \
    }
#define BYTES_TEST(test)                                                                           \
    {                                                                                              \
#test "/bytes", test, setup_bytes, fixture_teardown, NULL                                  \
    }
#define BOTH_TESTS(test) INTEGER_TEST(test), BYTES_TEST(test)

static void assert_rows(struct fixture *f, uint64_t held, uint64_t dropped)
{
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.updates, held);
    assert_int_equal(stats.dropped_updates, dropped);
    assert_int_equal(stats.checks_skipped + stats.checks_failed, 0);
}

static void rows_are_hidden_before_they_are_freed(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 3);
    raise_bound_unswept(f, 101);
    assert_keys(f, {101, 1000});
    assert_bound(f, 101);
    drop_keys_unswept(f, (struct number_range){333, 700});
    assert_keys(f, {101, 333}, {700, 1000});
    assert_rows(f, 1000, 0);

    work(f->spine, KEEL_FOREVER);
    assert_keys(f, {101, 333}, {700, 1000});
    assert_rows(f, 532, 468);
    assert_int_equal(ranges_waiting(f), 0);
    assert_bound(f, 101);
}

static void with_no_workers_the_calls_free_rows_that_a_hold_keeps(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 3);
    raise_bound(f, 500);
    assert_rows(f, 500, 500);
    drop_keys(f, (struct number_range){600, 601});
    assert_rows(f, 499, 501);
    assert_keys(f, {500, 600}, {601, 1000});
    assert_int_equal(spine_stats(f->spine).batches, 3);
}

static void a_range_may_be_open_empty_or_overlap_another(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    drop_keys(f, (struct number_range){50, 50});
    assert_rows(f, 1000, 0);
    keel_datum low = key_numbered(f->spine, 100);
    keel_datum high = key_numbered(f->spine, 900);
    assert_ok(unswept_drop_range(f->spine, NULL, &low));
    assert_ok(unswept_drop_range(f->spine, &high, NULL));
    const struct number_range overlapping[] = {{400, 500}, {300, 450}, {320, 330}, {500, 510}};
    for (size_t i = 0; i < COUNT_OF(overlapping); i++)
        drop_keys_unswept(f, overlapping[i]);
    assert_keys(f, {100, 300}, {510, 900});
    work(f->spine, KEEL_FOREVER);
    assert_rows(f, 590, 410);
    assert_ok(keel_spine_drop_range(f->spine, NULL, NULL));
    assert_keys(f, {0, 0});
    assert_rows(f, 0, 1000);
}

static void open_snapshots_keep_what_they_saw(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 3);
    keel_snapshot *whole = take_snapshot(f->spine);
    raise_bound_unswept(f, 200);
    keel_snapshot *bounded = take_snapshot(f->spine);
    drop_keys(f, (struct number_range){500, 600});
    raise_bound(f, 300);
    compact(f);
    assert_rows(f, 600, 400);
    assert_keys_in(whole, f, {0, 1000});
    assert_int_equal(keel_snapshot_key_bound(whole).u64, 0);
    assert_keys_in(bounded, f, {200, 1000});
    assert_ok(keel_snapshot_refresh(&bounded));
    assert_keys_in(bounded, f, {300, 500}, {600, 1000});
    keel_snapshot_release(whole);
    keel_snapshot_release(bounded);
}

static void a_refresh_sees_a_bound_though_the_batches_are_the_same(void **state)
{
    struct fixture *f = *state;
    insert(f, .count = 100);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *batch = keel_batch_retain(keel_snapshot_batch(snapshot, 0));
    raise_bound_unswept(f, 100);
    assert_ok(keel_snapshot_refresh(&snapshot));
    assert_ptr_equal(keel_snapshot_batch(snapshot, 0), batch);
    assert_int_equal(contents_hash(snapshot), 0);
    assert_int_equal(batch_hash(batch), f->hash); /* By itself, it shows all that it stores. */
    keel_batch_release(batch);
    keel_snapshot_release(snapshot);
}

static void later_rows_below_the_bound_vanish(void **state)
{
    struct fixture *f = *state;
    raise_bound(f, 100);
    insert_keys(f, (struct number_range){0, 300}, 2);
    assert_keys(f, {100, 300});
    compact(f);
    assert_rows(f, 200, 100);
    insert_keys(f, (struct number_range){90, 110}, 1);
    assert_keys(f, {100, 300}, {100, 110});
    compact(f);
    assert_keys(f, {100, 300}, {100, 110});
    assert_rows(f, 200, 110);
}

static void later_rows_in_a_dropped_range_stay(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    push_keys(f, (struct number_range){250, 251}); /* It waits in the batcher. */
    drop_keys_unswept(f, (struct number_range){200, 800});
    insert_keys_unswept(f, (struct number_range){700, 900});
    assert_int_equal(ranges_waiting(f), 1);
    assert_keys(f, {0, 200}, {800, 1000}, {700, 900}, {250, 251});
    compact(f);
    assert_keys(f, {0, 200}, {800, 1000}, {700, 900}, {250, 251});
    assert_rows(f, 501, 600);
}

static void forget_during_a_merge(struct fixture *f)
{
    insert_keys(f, (struct number_range){0, 1000}, DUE_BATCHES);
    allow_merging(f);
    while (spine_stats(f->spine).merged_updates < 400)
        assert_true(work(f->spine, 1).more);
    assert_at_most(spine_stats(f->spine).merged_updates, 800);

    /* The bound is in what has been merged, and the range reaches into what has not. */
    raise_bound_unswept(f, 100);
    drop_keys_unswept(f, (struct number_range){300, 900});
    assert_keys(f, {100, 300}, {900, 1000});
    insert_keys_unswept(f, (struct number_range){350, 351});
    allow_merging(f);
    for (bool more = true; more;) {
        uint64_t merges = spine_stats(f->spine).merges;
        more = work(f->spine, 1).more;
        if (spine_stats(f->spine).merges != merges)
            assert_keys(f, {100, 300}, {350, 351}, {900, 1000});
    }
    assert_rows(f, 301, 700);
}

static void a_merge_in_progress_brings_nothing_back(void **state)
{
    forget_during_a_merge(*state);
}

static void a_staged_merge_brings_nothing_back(void **state)
{
    seam.stage_bytes = 4 * KIB;
    forget_during_a_merge(*state);
}

static void the_bound_that_a_merge_began_with_is_not_taken_for_pinned(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    raise_bound_unswept(f, 100);
    allow_merging(f);
    gate_close(PAUSE_SLICE_CLAIMED, 0, 1);
    struct call *merger = call_start(call_compact, f->spine);
    assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    raise_bound_unswept(f, 200);
    size_t pinned = usage_of_spine(f->spine).pinned.allocations;
    gate_open(PAUSE_SLICE_CLAIMED);
    assert_ok(call_join(merger));
    assert_int_equal(pinned, 0);
}

static void a_merge_that_is_about_to_swap_brings_nothing_back(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    allow_merging(f);
    gate_close(PAUSE_MERGE_CHECKED, 0, 1);
    struct call *merger = call_start(call_compact, f->spine);
    assert_true(gate_await(PAUSE_MERGE_CHECKED, 1));
    raise_bound_unswept(f, 100);
    drop_keys_unswept(f, (struct number_range){300, 900});
    gate_open(PAUSE_MERGE_CHECKED);
    assert_ok(call_join(merger));
    assert_keys(f, {100, 300}, {900, 1000});
    work(f->spine, KEEL_FOREVER);
    assert_keys(f, {100, 300}, {900, 1000});
    assert_rows(f, 300, 700);
}

/* The only worker is frozen, so nothing sweeps but a call that finds no room. */
static void the_call_after_64_waiting_ranges_helps(void **state)
{
    struct fixture *f = *state;
    keel_kind key = keel_spine_shape(f->spine)->key;
    gate_close(PAUSE_WORKER_PARK, 0, 1);
    open_runtime(f, .workers = 1);
    assert_true(gate_await(PAUSE_WORKER_PARK, 1));
    open_spine(f, .shape.key = key);
    insert_keys(f, (struct number_range){0, 1000}, 2);
    struct number_range kept[100];
    for (uint64_t i = 0; i < COUNT_OF(kept); i++) {
        drop_keys(f, (struct number_range){10 * i, 10 * i + 3});
        kept[i] = (struct number_range){10 * i + 3, 10 * i + 10};
        assert_int_equal(ranges_waiting(f), i % UNSWEPT_MAX_RANGES + 1);
    }
    assert_rows(f, 1000 - 3 * UNSWEPT_MAX_RANGES, 3 * (uint64_t)UNSWEPT_MAX_RANGES);
    check_keys(NULL, f->spine, kept, COUNT_OF(kept), __FILE__, __LINE__);
    gate_open(PAUSE_WORKER_PARK);
    assert_eventually(ranges_waiting(f) == 0);
    assert_int_equal(spine_stats(f->spine).updates, 700);
}

static void the_greatest_integer_can_be_kept_or_dropped(void **state)
{
    struct fixture *f = *state;
    insert(f, .first = UINT64_MAX - 9, .count = 10);
    keel_datum greatest = keel_u64(UINT64_MAX);
    assert_ok(keel_spine_raise_key_bound(f->spine, greatest));
    compact(f);
    assert_rows(f, 1, 9);
    assert_ok(keel_spine_drop_range(f->spine, &greatest, NULL));
    assert_rows(f, 0, 10);
}

static void byte_keys_are_copied_and_need_not_be_stored_ones(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    char bound[] = "key number 01";
    char from[] = "key number 0500 and more";
    char before[] = "key number 06";
    keel_datum range[] = {keel_text(from), keel_text(before)};
    assert_ok(keel_spine_raise_key_bound(f->spine, keel_bytes(NULL, 0)));
    assert_ok(unswept_raise_key_bound(f->spine, keel_text(bound)));
    assert_ok(unswept_drop_range(f->spine, &range[0], &range[1]));
    bound[0] = from[0] = before[0] = 'z';
    assert_keys(f, {100, 501}, {600, 1000});
}

static void a_bound_cannot_fall_and_a_range_cannot_be_reversed(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    raise_bound(f, 500);
    raise_bound(f, 500);
    assert_refused(KEEL_E_ARGUMENT,
                   keel_spine_raise_key_bound(f->spine, key_numbered(f->spine, 499)));
    assert_message_has("the key bound of spine \"s\" cannot move down");
    keel_datum low = key_numbered(f->spine, 600);
    keel_datum high = key_numbered(f->spine, 601);
    assert_refused(KEEL_E_ARGUMENT, keel_spine_drop_range(f->spine, &high, &low));
    assert_message_has("ends before it begins");
    assert_bound(f, 500);
    assert_keys(f, {500, 1000});
}

static void assert_key_refused(struct fixture *f, keel_datum key, keel_status status,
                               const char *message)
{
    assert_refused(status, keel_spine_raise_key_bound(f->spine, key));
    assert_message_has(message);
    assert_refused(status, keel_spine_drop_range(f->spine, &key, NULL));
    assert_message_has(message);
    assert_refused(status, keel_spine_drop_range(f->spine, NULL, &key));
    assert_message_has(message);
}

static void a_key_of_the_wrong_kind_is_refused(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 100}, 1);
    if (keel_spine_shape(f->spine)->key == KEEL_U64)
        assert_key_refused(f, keel_text("fifty"), KEEL_E_ARGUMENT, "keys are not bytes");
    else
        assert_key_refused(f, keel_u64(50), KEEL_E_ARGUMENT, "keys are bytes");
    assert_keys(f, {0, 100});
}

static void a_key_may_be_as_long_as_the_limit(void **state)
{
    struct fixture *f = *state;
    static char key[KEEL_MAX_BOUND_BYTES + 1] = "key number 0050";
    insert_keys(f, (struct number_range){0, 100}, 1);
    assert_key_refused(f, keel_bytes(key, sizeof key), KEEL_E_LIMIT,
                       "65537 bytes; the limit is 65536");
    assert_keys(f, {0, 100});
    assert_ok(keel_spine_raise_key_bound(f->spine, keel_bytes(key, KEEL_MAX_BOUND_BYTES)));
    assert_keys(f, {50, 100});
}

static void null_handles_and_a_closed_runtime_are_refused(void **state)
{
    struct fixture *f = *state;
    assert_refused(KEEL_E_ARGUMENT, keel_spine_raise_key_bound(NULL, keel_u64(1)));
    assert_message_has("spine");
    assert_refused(KEEL_E_ARGUMENT, keel_spine_drop_range(NULL, NULL, NULL));
    assert_message_has("spine");
    assert_int_equal(keel_snapshot_key_bound(NULL).u64, 0);
    insert_keys(f, (struct number_range){0, 100}, 1);
    close_runtime(f);
    assert_key_refused(f, keel_u64(50), KEEL_E_CLOSED, "closed");
    assert_keys(f, {0, 100});
}

static void a_finished_spine_can_forget(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    assert_ok(keel_spine_finish(f->spine));
    drop_keys(f, (struct number_range){700, 800});
    raise_bound(f, 600);
    assert_keys(f, {600, 700}, {800, 1000});
    assert_rows(f, 300, 700);
}

static void a_call_that_finds_no_memory_forgets_nothing(void **state)
{
    struct fixture *f = *state;
    insert_keys(f, (struct number_range){0, 1000}, 2);
    keel_datum key = key_numbered(f->spine, 500);
    counter_fail_from(0);
    keel_status raised = keel_spine_raise_key_bound(f->spine, key);
    keel_status dropped = keel_spine_drop_range(f->spine, &key, NULL);
    counter_stop_failing();
    assert_int_equal(raised, KEEL_E_MEMORY);
    assert_int_equal(dropped, KEEL_E_MEMORY);
    assert_keys(f, {0, 1000});
    raise_bound(f, 400);
    assert_keys(f, {400, 1000});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_TESTS(rows_are_hidden_before_they_are_freed),
        BOTH_TESTS(with_no_workers_the_calls_free_rows_that_a_hold_keeps),
        BOTH_TESTS(a_range_may_be_open_empty_or_overlap_another),
        BOTH_TESTS(open_snapshots_keep_what_they_saw),
        INTEGER_TEST(a_refresh_sees_a_bound_though_the_batches_are_the_same),
        BOTH_TESTS(later_rows_below_the_bound_vanish),
        BOTH_TESTS(later_rows_in_a_dropped_range_stay),
        BOTH_TESTS(a_merge_in_progress_brings_nothing_back),
        BOTH_TESTS(the_bound_that_a_merge_began_with_is_not_taken_for_pinned),
        BOTH_TESTS(a_staged_merge_brings_nothing_back),
        BOTH_TESTS(a_merge_that_is_about_to_swap_brings_nothing_back),
        BOTH_TESTS(the_call_after_64_waiting_ranges_helps),
        INTEGER_TEST(the_greatest_integer_can_be_kept_or_dropped),
        BYTES_TEST(byte_keys_are_copied_and_need_not_be_stored_ones),
        BOTH_TESTS(a_bound_cannot_fall_and_a_range_cannot_be_reversed),
        BOTH_TESTS(a_key_of_the_wrong_kind_is_refused),
        BYTES_TEST(a_key_may_be_as_long_as_the_limit),
        INTEGER_TEST(null_handles_and_a_closed_runtime_are_refused),
        INTEGER_TEST(a_finished_spine_can_forget),
        BOTH_TESTS(a_call_that_finds_no_memory_forgets_nothing),
    };
    return run_tests_named(tests);
}
