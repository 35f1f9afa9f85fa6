/* A key bound and dropped ranges, through publication and recovery. */
#include "tests/runtime/store/support/sample.h"
#include "tests/runtime/store/support/scratch.h"
#include "tests/support/fixture/keys.h"
#include "tests/support/unswept.h"

#include <errno.h>

static const keel_kind kinds[] = {KEEL_U64, KEEL_BYTES};

/* Opens the spine "s", whose `now` goes on from what is published. */
static void open_keyed(struct fixture *f, keel_kind key)
{
    open_spine(f, .name = "s", .shape.key = key);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    f->now = keel_snapshot_description(snapshot).upper.first.at[0];
    keel_snapshot_release(snapshot);
}

static void start_store(struct fixture *f, keel_kind key, unsigned kept)
{
    close_store(f);
    remove_store();
    seam.chunk_rows = 32;
    open_store(f, .keep_publications = kept);
    open_keyed(f, key);
    insert_keys(f, (struct number_range){0, 1000}, 2);
}

static void recover(struct fixture *f, keel_kind key)
{
    crash_store(f);
    open_store(f, .workers = 0);
    open_keyed(f, key);
}

static void a_bound_and_unswept_ranges_are_recovered(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        start_store(f, kinds[i], 0);
        raise_bound_unswept(f, 100);
        drop_keys_unswept(f, (struct number_range){300, 500});
        keel_datum high = key_numbered(f->spine, 900);
        assert_ok(unswept_drop_range(f->spine, &high, NULL));
        insert_keys_unswept(f, (struct number_range){400, 450});
        publish(f, "");

        recover(f, kinds[i]);
        assert_int_equal(spine_stats(f->spine).updates, 1050);
        assert_int_equal(ranges_waiting(f), 2);
        assert_bound(f, 100);
        assert_keys(f, {100, 300}, {400, 450}, {500, 900});
        assert_refused(KEEL_E_ARGUMENT,
                       keel_spine_raise_key_bound(f->spine, key_numbered(f->spine, 99)));

        /* The bound takes these rows too, and the ranges do not. */
        insert_keys_unswept(f, (struct number_range){0, 50});
        insert_keys_unswept(f, (struct number_range){950, 1000});
        assert_keys(f, {100, 300}, {400, 450}, {500, 900}, {950, 1000});
        assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
        assert_int_equal(spine_stats(f->spine).dropped_updates, 450);
        publish(f, "");

        recover(f, kinds[i]);
        assert_int_equal(spine_stats(f->spine).updates, 700);
        assert_int_equal(ranges_waiting(f), 0);
        assert_bound(f, 100);
        assert_keys(f, {100, 300}, {400, 450}, {500, 900}, {950, 1000});
    }
}

static void forgetting_alone_is_published_without_a_new_file(void **state)
{
    struct fixture *f = *state;
    start_store(f, KEEL_U64, 0);
    publish(f, "");
    for (uint64_t i = 0; i < UNSWEPT_MAX_RANGES; i++)
        drop_keys_unswept(f, (struct number_range){500 + i, 501 + i});
    raise_bound_unswept(f, 10);
    tap_reset();
    publish(f, "");
    assert_int_equal(tap_batch_bytes(), 0);
    drop_keys(f, (struct number_range){700, 800}); /* Never published. */

    recover(f, KEEL_U64);
    assert_int_equal(ranges_waiting(f), UNSWEPT_MAX_RANGES);
    assert_keys(f, {10, 500}, {564, 1000});
    drop_keys(f, (struct number_range){900, 1000});
    assert_keys(f, {10, 500}, {564, 900});
    assert_int_equal(spine_stats(f->spine).updates, 826);
}

static void a_spine_with_no_batch_keeps_its_bound(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_keyed(f, KEEL_BYTES);
    raise_bound(f, 100);
    publish(f, "");
    recover(f, KEEL_BYTES);
    insert_keys(f, (struct number_range){0, 200}, 1);
    assert_keys(f, {100, 200});
}

static void a_spine_that_is_carried_over_keeps_what_it_forgot(void **state)
{
    struct fixture *f = *state;
    start_store(f, KEEL_BYTES, 0);
    raise_bound_unswept(f, 100);
    drop_keys_unswept(f, (struct number_range){300, 500});
    publish(f, "");
    open_store(f, .workers = 0);
    open_spine(f, .name = "another");
    publish(f, "");
    recover(f, KEEL_BYTES);
    assert_keys(f, {100, 300}, {500, 1000});

    free_spine(f);
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "s"));
    open_keyed(f, KEEL_BYTES);
    insert_keys(f, (struct number_range){0, 1000}, 1);
    assert_keys(f, {0, 1000});
}

static void each_kept_publication_has_its_own_bound_and_ranges(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        start_store(f, kinds[i], 2);
        publish(f, "");
        raise_bound_unswept(f, 100);
        drop_keys_unswept(f, (struct number_range){300, 500});
        publish(f, "");
        raise_bound(f, 600);
        publish(f, "");

        open_store(f, .keep_publications = 2);
        open_keyed(f, kinds[i]);
        assert_keys(f, {600, 1000});
        open_store(f, .keep_publications = 2, .open_publication = 1);
        open_keyed(f, kinds[i]);
        assert_keys(f, {0, 1000});
        open_store(f, .keep_publications = 2, .open_publication = 2);
        open_keyed(f, kinds[i]);
        assert_keys(f, {100, 300}, {500, 1000});

        /* Lower than the bound of the publication that was rolled back. */
        raise_bound_unswept(f, 200);
        assert_int_equal(publish(f, ""), 4);
        recover(f, kinds[i]);
        assert_keys(f, {200, 300}, {500, 1000});
    }
}

static void assert_damaged_from(keel_snapshot *snapshot, uint64_t from, const struct name *file)
{
    keel_datum key = keel_u64(from);
    keel_cursor *cursor = NULL;
    keel_status status =
        keel_cursor_open(&cursor, snapshot, &(keel_query){KEEL_QUERY_DEFAULTS, .key_from = &key});
    for (keel_updates run = {.count = 1}; status == KEEL_OK && run.count > 0;)
        status = keel_cursor_read(&run, cursor);
    assert_int_equal(status, KEEL_E_CORRUPT);
    assert_message_has(file->text);
    keel_cursor_close(cursor);
}

/* Files are mapped, so it is damage that shows whether they are read. A run's directory has only
 * last keys, so a range that has a start does look at the run's first chunk. */
static void whole_files_are_freed_unread(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    io_seam.delete_inline = true;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    struct name files[3];
    for (uint64_t i = 0; i < COUNT_OF(files); i++) {
        insert_keys(f, (struct number_range){300 * i, 300 * i + 300}, 1);
        publish(f, "");
        files[i] = last_file(".keel");
    }
    close_store(f);
    flip_bit(files[0].text, 100);
    flip_bit(files[1].text, 1000);
    open_store(f, .workers = 0);
    open_keyed(f, KEEL_U64);
    keel_snapshot *reader = take_snapshot(f->spine);
    seam.rows_streamed = 0;
    tap_reset();

    raise_bound(f, 300);
    drop_keys(f, (struct number_range){300, 600});
    assert_int_equal(spine_stats(f->spine).dropped_updates, 600);
    publish(f, "");
    assert_int_equal(seam.rows_streamed, 0);
    assert_int_equal(tap_batch_bytes(), 0);
    assert_damaged_from(reader, 0, &files[0]);
    assert_damaged_from(reader, 300, &files[1]);
    keel_snapshot_release(reader);
    assert_int_equal(count_files(".keel"), 1);
    assert_string_equal(last_file(".keel").text, files[2].text);
    recover(f, KEEL_U64);
    assert_keys(f, {600, 900});
}

static uint64_t hash_between(keel_spine *spine, uint64_t from, uint64_t before)
{
    keel_datum keys[] = {keel_u64(from), keel_u64(before)};
    keel_cursor *cursor = open_cursor(
        spine, &(keel_query){KEEL_QUERY_DEFAULTS, .key_from = &keys[0], .key_before = &keys[1]});
    uint64_t hash = 0;
    keel_updates run;
    do {
        assert_ok(keel_cursor_read(&run, cursor));
        for (size_t i = 0; i < run.count; i++)
            hash +=
                rng_mix(rng_mix(run.keys.u64[i]) + run.vals.u64[i]) * (uint64_t)run.diffs.i64[i];
    } while (run.count > 0);
    keel_cursor_close(cursor);
    return hash;
}

static void a_store_of_format_1_can_forget(void **state)
{
    struct fixture *f = *state;
    for (int swept = 0; swept < 2; swept++) {
        close_store(f);
        copy_fixture("v1");
        open_store(f, .keep_publications = 1);
        resume_spine(f, "numbers");
        uint64_t whole = hash_between(f->spine, 0, UINT64_MAX);
        uint64_t kept = hash_between(f->spine, 20, 50) + hash_between(f->spine, 150, UINT64_MAX);
        raise_bound_unswept(f, 20);
        drop_keys_unswept(f, (struct number_range){50, 150});
        if (swept)
            work(f->spine, KEEL_FOREVER);
        assert_int_equal(publish(f, "less"), 3);

        crash_store(f);
        open_store(f, .keep_publications = 1);
        assert_recovered(f, 3, "less");
        resume_spine(f, "numbers");
        assert_bound(f, 20);
        assert_int_equal(spine_stats(f->spine).updates, swept ? 240 : 600);
        assert_int_equal(hash_between(f->spine, 0, UINT64_MAX), kept);
        open_store(f, .open_publication = 2);
        assert_recovered(f, 2, SAMPLE_BLOB);
        resume_spine(f, "numbers");
        assert_int_equal(hash_between(f->spine, 0, UINT64_MAX), whole);
    }
}

static void the_longest_keys_are_recovered(void **state)
{
    struct fixture *f = *state;
    static const char texts[][KEEL_MAX_BOUND_BYTES] = {"key number 0100", "key number 0300",
                                                       "key number 0500"};
    keel_datum keys[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        keys[i] = keel_bytes(texts[i], sizeof texts[i]);
    start_store(f, KEEL_BYTES, 0);
    assert_ok(unswept_raise_key_bound(f->spine, keys[0]));
    assert_ok(unswept_drop_range(f->spine, &keys[1], &keys[2]));
    publish(f, "");
    recover(f, KEEL_BYTES);
    assert_keys(f, {101, 301}, {501, 1000});
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_datum bound = keel_snapshot_key_bound(snapshot);
    assert_int_equal(bound.size, KEEL_MAX_BOUND_BYTES);
    assert_memory_equal(bound.data, texts[0], bound.size);
    keel_snapshot_release(snapshot);
}

/* There a range covers every batch, as the bound does. */
static void a_range_of_a_finished_spine_is_not_taken_for_its_bound(void **state)
{
    struct fixture *f = *state;
    start_store(f, KEEL_U64, 0);
    assert_ok(keel_spine_finish(f->spine));
    drop_keys_unswept(f, (struct number_range){0, 500});
    publish(f, "");
    recover(f, KEEL_U64);
    assert_bound(f, 0);
    assert_int_equal(ranges_waiting(f), 1);
    assert_keys(f, {500, 1000});
}

static void a_publication_between_stages_brings_nothing_back(void **state)
{
    struct fixture *f = *state;
    seam.slice_rows = 64;
    seam.stage_bytes = 4 * KIB;
    start_store(f, KEEL_U64, 0);
    insert_keys(f, (struct number_range){0, 1000}, DUE_BATCHES - 2);
    allow_merging(f);
    while (spine_stats(f->spine).merges < 2)
        assert_true(work(f->spine, 1).more);
    drop_keys_unswept(f, (struct number_range){10, 900});
    insert_keys_unswept(f, (struct number_range){500, 510});
    publish(f, "");
    recover(f, KEEL_U64);
    assert_keys(f, {0, 10}, {0, 10}, {500, 510}, {900, 1000}, {900, 1000});
    compact(f);
    assert_keys(f, {0, 10}, {0, 10}, {500, 510}, {900, 1000}, {900, 1000});
    assert_int_equal(spine_stats(f->spine).updates, 120);
}

static void an_earlier_snapshot_cannot_bring_keys_back(void **state)
{
    struct fixture *f = *state;
    start_store(f, KEEL_U64, 0);
    keel_snapshot *before_bound = take_snapshot(f->spine);
    raise_bound(f, 100);
    keel_snapshot *before_drop = take_snapshot(f->spine);
    publish(f, "");
    assert_refused(KEEL_E_FRONTIER,
                   keel_runtime_publish(NULL, f->runtime, &before_bound, 1, keel_text("")));
    drop_keys(f, (struct number_range){300, 500});
    assert_int_equal(ranges_waiting(f), 0);
    publish(f, "");
    assert_refused(KEEL_E_FRONTIER,
                   keel_runtime_publish(NULL, f->runtime, &before_drop, 1, keel_text("")));
    assert_message_has("forgotten");
    keel_snapshot_release(before_bound);
    keel_snapshot_release(before_drop);

    open_keyed(f, KEEL_U64);
    publish(f, "");
    recover(f, KEEL_U64);
    publish(f, "");
    assert_keys(f, {100, 300}, {500, 1000});
}

static void a_recovered_spine_is_marked_for_its_sweep(void **state)
{
    struct fixture *f = *state;
    start_store(f, KEEL_U64, 0);
    drop_keys_unswept(f, (struct number_range){0, 900});
    publish(f, "");
    recover(f, KEEL_U64);
    assert_ok(keel_runtime_work(NULL, f->runtime, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_int_equal(spine_stats(f->spine).updates, 100);
}

/* The first attempt may write a footer that describes a batch, and the second one that does not. */
static void a_publication_that_is_repeated_after_a_drop_reopens(void **state)
{
    struct fixture *f = *state;
    for (uint64_t skip = 0, failed = true; failed; skip++) {
        close_store(f);
        remove_store();
        seam.chunk_rows = 32;
        seam.small_file_bytes = 1;
        io_seam.packed_bytes = 2 * KIB;
        open_store(f, ALL_IN_FILES);
        open_keyed(f, KEEL_BYTES);
        insert_keys(f, (struct number_range){0, 1000}, 1);
        insert_keys(f, (struct number_range){1000, 1010}, 1);
        tap_fail_from(OP(IO_WRITE), skip, ENOSPC);
        failed = try_publish(NULL, f->runtime, f->spine, "") != KEEL_OK;
        tap_reset();
        drop_keys(f, (struct number_range){0, 10});
        publish(f, "");
        recover(f, KEEL_BYTES);
        assert_keys(f, {10, 1010});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_bound_and_unswept_ranges_are_recovered),
        STORE_TEST(forgetting_alone_is_published_without_a_new_file),
        STORE_TEST(a_spine_with_no_batch_keeps_its_bound),
        STORE_TEST(a_spine_that_is_carried_over_keeps_what_it_forgot),
        STORE_TEST(each_kept_publication_has_its_own_bound_and_ranges),
        STORE_TEST(whole_files_are_freed_unread),
        STORE_TEST(a_store_of_format_1_can_forget),
        STORE_TEST(the_longest_keys_are_recovered),
        STORE_TEST(a_range_of_a_finished_spine_is_not_taken_for_its_bound),
        STORE_TEST(a_publication_between_stages_brings_nothing_back),
        STORE_TEST(an_earlier_snapshot_cannot_bring_keys_back),
        STORE_TEST(a_recovered_spine_is_marked_for_its_sweep),
        STORE_TEST(a_publication_that_is_repeated_after_a_drop_reopens),
    };
    return run_tests_named(tests);
}
