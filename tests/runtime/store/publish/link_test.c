/* Batches that link the chunks of other files, and how long those files last. */
#include "tests/runtime/store/support/damage.h"
#include "tests/runtime/store/support/linked.h"

#include <unistd.h>

static bool exists(const struct name *file)
{
    return access(path_of(file->text).text, F_OK) == 0;
}

static size_t size_of(const struct name *file)
{
    struct bytes bytes = read_file(path_of(file->text).text);
    free(bytes.data);
    return bytes.size;
}

static void recover(struct fixture *f)
{
    uint64_t hash = spine_hash(f->spine);
    crash_store(f);
    seam.links_loaded = 0;
    open_store(f, ALL_IN_FILES);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_int_equal(runtime_stats(f->runtime).set_aside_files, 0);
}

static void drop_rows(struct fixture *f, uint64_t from, uint64_t before)
{
    keel_datum keys[] = {keel_u64(from), keel_u64(before)};
    assert_ok(keel_spine_drop_range(f->spine, &keys[0], &keys[1]));
}

static void a_merged_batch_is_published_as_links(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.written_bytes, stats.inserted_bytes); /* By the spills alone. */
    tap_reset();
    publish(f, "");
    assert_int_equal(seam.links_written, LINKED_FILES);
    assert_int_equal(count_files(".keel"), LINKED_FILES + 1);
    struct name footer = last_file(".keel");
    assert_int_equal(tap_batch_bytes(), size_of(&footer));
    assert_at_most(size_of(&footer), stats.file_bytes / 4);
    assert_contents(f);

    recover(f);
    assert_int_equal(seam.links_loaded, LINKED_FILES);
    assert_int_equal(spine_stats(f->spine).batches, 1);
    assert_int_equal(count_files(".keel"), LINKED_FILES + 1);
}

static void a_linked_file_lasts_while_a_publication_or_a_reader_needs_it(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    publish(f, "");
    recover(f);
    struct name footer = last_file(".keel");

    assert_ok(keel_spine_raise_key_bound(f->spine, keel_u64(LINKED_ROWS)));
    assert_int_equal(spine_stats(f->spine).dropped_updates, LINKED_ROWS);
    assert_true(exists(&files[0]));
    publish(f, "");
    assert_false(exists(&files[0]));
    assert_false(exists(&footer));

    keel_snapshot *reader = take_snapshot(f->spine);
    uint64_t hash = contents_hash(reader);
    drop_rows(f, LINKED_ROWS, 2 * (uint64_t)LINKED_ROWS);
    publish(f, "");
    assert_int_equal(contents_hash(reader), hash);
    keel_snapshot_release(reader);
    assert_false(exists(&files[1]));
    assert_int_equal(count_files(".keel"), 2);

    recover(f);
    assert_true(exists(&files[2]));
    free_spine(f);
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "s"));
    assert_int_equal(count_files(".keel"), 0);
}

static void a_kept_publication_keeps_the_files_that_it_links(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 1);
    uint64_t linking = publish(f, "");
    uint64_t hash = f->hash;
    assert_ok(keel_spine_drop_range(f->spine, NULL, NULL));
    publish(f, "");
    open_store(f, .keep_publications = 1, .open_publication = linking);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);

    open_store(f, .keep_publications = 1);
    assert_int_equal(count_files(".keel"), LINKED_FILES + 1);
    resume_spine(f, "s");
    publish(f, "");
    assert_int_equal(count_files(".keel"), 0);
}

static void a_missing_or_damaged_linked_file_is_named(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    publish(f, "");
    uint64_t hash = f->hash;
    close_store(f);
    flip_bit(files[0].text, 500);
    assert_refused(KEEL_E_CORRUPT, read_store(hash));
    assert_message_has(files[0].text);
    assert_int_equal(unlink(path_of(files[1].text).text), 0);
    assert_refused_untouched(KEEL_E_CORRUPT, files[1].text);
}

/* A receipt names one file, so that one must have all of the batch. */
static void a_written_batch_links_nothing(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    publish(f, "");
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *written = NULL;
    keel_receipt receipt = {KEEL_RECEIPT_INIT};
    assert_ok(
        keel_runtime_write_batch(&written, &receipt, f->runtime, keel_snapshot_batch(snapshot, 0)));
    assert_at_least(receipt.bytes, spine_stats(f->spine).file_bytes);
    assert_int_equal(batch_hash(written), f->hash);
    keel_batch_release(written);
    keel_snapshot_release(snapshot);
    publish(f, "");
    recover(f);
}

static void a_sparse_file_is_evacuated(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    drop_rows(f, 0, LINKED_ROWS / 4);
    work(f->spine, KEEL_FOREVER);
    publish(f, "");
    assert_int_equal(seam.evacuations, 0);
    assert_true(exists(&files[0]));

    /* An eighth is left of the first file, and as much of the second. */
    seam.rows_streamed = 0;
    uint64_t written = spine_stats(f->spine).written_bytes;
    drop_rows(f, 3 * LINKED_ROWS / 8, 15 * LINKED_ROWS / 8);
    work(f->spine, KEEL_FOREVER);
    assert_int_equal(seam.evacuations, 1);
    assert_int_equal(seam.rows_streamed, 0);
    assert_int_equal(spine_stats(f->spine).written_bytes - written, 32 * LINKED_ROWS / 4);
    publish(f, "");
    assert_false(exists(&files[0]));
    assert_false(exists(&files[1]));
    assert_true(exists(&files[2]));
    recover(f);
    assert_int_equal(spine_stats(f->spine).updates, LINKED_ROWS + LINKED_ROWS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_merged_batch_is_published_as_links),
        STORE_TEST(a_linked_file_lasts_while_a_publication_or_a_reader_needs_it),
        STORE_TEST(a_kept_publication_keeps_the_files_that_it_links),
        STORE_TEST(a_missing_or_damaged_linked_file_is_named),
        STORE_TEST(a_written_batch_links_nothing),
        STORE_TEST(a_sparse_file_is_evacuated),
    };
    return run_tests_named(tests);
}
