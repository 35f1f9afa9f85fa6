/* keelctl salvage, on stores with each kind of damage. */
#include "tests/runtime/store/support/forge.h"
#include "tests/runtime/store/support/keelctl.h"
#include "tests/runtime/store/support/linked.h"
#include "tests/runtime/store/support/sample.h"
#include "tests/support/fixture/keys.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The damaged store must stay as it is, and the new one verify. Leaves salvage's JSON in `out`. */
static int salvage(void)
{
    static char report[1 << 14];
    uint64_t before = directory_hash();
    remove_other();
    int status = keelctl("salvage", "--json", store_path(), other_path());
    assert_at_most(strlen(out), sizeof report - 1);
    memcpy(report, out, sizeof report);
    assert_int_equal(directory_hash(), before);
    assert_int_equal(keelctl("verify", other_path()), 0);
    memcpy(out, report, sizeof report);
    return status;
}

static void assert_same_dump(const char *spine)
{
    assert_int_equal(keelctl("dump", store_path(), spine), 0);
    char *original = strdup(out);
    assert_int_equal(keelctl("dump", other_path(), spine), 0);
    assert_at_least(strlen(out), 1);
    assert_string_equal(out, original);
    free(original);
}

/* The new store has each key below `end` once, except those in `gap`. It can be merged and
 * published. */
static void assert_all_keys_but(struct fixture *f, uint64_t end, struct number_range gap)
{
    close_store(f);
    open_runtime(f, .store = other_path());
    resume_spine(f, "s");
    compact(f);
    publish(f, "");
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    uint64_t key = 0;
    for (keel_updates updates = {.count = 1}; updates.count != 0;) {
        assert_ok(keel_cursor_read(&updates, cursor));
        for (size_t i = 0; i < updates.count; i++, key++) {
            key = key == gap.from ? gap.before : key;
            assert_int_equal(updates.keys.u64[i], key);
        }
    }
    assert_int_equal(key, end);
    keel_cursor_close(cursor);
    close_store(f);
}

static size_t size_of(struct name name)
{
    struct bytes bytes = read_file(path_of(name.text).text);
    free(bytes.data);
    return bytes.size;
}

static void a_sound_store_is_copied_whole(void **state)
{
    struct fixture *f = *state;
    copy_fixture("v1");
    assert_int_equal(salvage(), 0);
    assert_json("$.losses", "[]");
    assert_json("$.spines", "5");
    for (enum sample sample = 0; sample < SAMPLES_OF_FORMAT_1; sample++)
        assert_same_dump(sample_options(sample).name);
    open_runtime(f, .store = other_path());
    assert_recovered(f, 2, SAMPLE_BLOB);
    close_store(f);
    assert_int_equal(keelctl("salvage", store_path(), other_path()), 2);
    assert_text_has(err, "not empty");
    remove_other();
    assert_int_equal(keelctl("salvage", "-p1", store_path(), other_path()), 0);
    assert_text_has(out, "ok: publication 1; copied 1 spines, 600 updates; lost 0 updates\n");
}

static void only_the_damaged_chunks_of_linked_files_are_lost(void **state)
{
    struct fixture *f = *state;
    const uint64_t end = LINKED_FILES * LINKED_ROWS;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    publish(f, "");
    close_store(f);

    flip_bit(files[1].text, size_of(files[1]) - 100); /* A footer that the batch does not need. */
    assert_int_equal(salvage(), 1);
    assert_json("$.lost_updates", "0");
    assert_text_has(out, files[1].text);

    assert_int_equal(truncate(path_of(files[1].text).text, (off_t)size_of(files[1]) - 200), 0);
    flip_bit(files[1].text, 100);
    assert_int_equal(salvage(), 1);
    assert_json("$.losses[1].spine", "s");
    assert_json("$.losses[1].updates", "64");
    assert_json("$.losses[1].from", "2047");
    assert_json("$.losses[1].through", "2111");
    assert_all_keys_but(f, end, (struct number_range){LINKED_ROWS, LINKED_ROWS + 64});

    assert_int_equal(unlink(path_of(files[0].text).text), 0);
    remove_other();
    assert_int_equal(keelctl("salvage", store_path(), other_path()), 1);
    assert_text_has(out, "1.keel is missing\n");
    assert_text_has(out,
                    "lost: spine \"s\", batch {0} to {3}, 2112 updates with keys through 2111: ");
    assert_all_keys_but(f, end, (struct number_range){0, LINKED_ROWS + 64});
}

static void a_batch_with_no_footer_stays_as_an_empty_one(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "");
    struct name first = last_file(".keel");
    insert(f, .first = 10, .count = 10);
    drop_keys_unswept(f, (struct number_range){5, 12});
    insert_keys_unswept(f, (struct number_range){20, 30});
    publish(f, "");
    close_store(f);
    flip_bit(first.text, size_of(first) - 100);
    assert_int_equal(salvage(), 1);
    assert_json("$.losses[0].upper", "[[1]]");
    assert_json("$.lost_updates", "10");
    assert_all_keys_but(f, 30, (struct number_range){0, 12});
}

static void rows_that_contradict_their_footer_are_lost(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .shape.key = KEEL_BYTES);
    assert_ok(try_push_one(f, keel_text("a key\n"), keel_u64(1), keel_bytes(&(int64_t){1}, 8)));
    insert_pushed(f);
    publish(f, "");
    close_store(f);
    struct forgery forgery = forge_begin();
    forge_words(&forgery, SECTION_SUMS)[3] = 2;
    forge_finish(&forgery);
    assert_int_equal(salvage(), 1);
    assert_json("$.losses[0].through", "a key\n");
    assert_text_has(out, "sum to 1, but 2 is recorded");
    assert_json("$.updates", "0");
}

static void a_damaged_row_of_the_catalog_costs_one_spine(void **state)
{
    (void)state;
    static const char *const edits[] = {
        "UPDATE batches SET upper = x'00' WHERE spine = 'words'",
        "UPDATE batches SET updates = 7 WHERE spine = 'words'",
        "UPDATE spines SET key_kind = 99 WHERE name = 'words'",
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        copy_fixture("v2");
        edit_catalog(edits[i]);
        assert_int_equal(salvage(), 1);
        assert_text_has(out, "'words', from publication 2");
        assert_json("$.spines", "12");
    }
    copy_fixture("v2");
    assert_same_dump("phrases");
}

static void without_a_catalog_spines_are_rebuilt_from_their_files(void **state)
{
    struct fixture *f = *state;
    copy_fixture("v1");
    write_file(path_of("catalog.db").text, "garbage", 7);
    assert_int_equal(salvage(), 1);
    assert_json("$.spines", "5");
    assert_text_has(out, "'words': no file has the times from [2] to [3]");
    assert_text_has(out, "the blob is lost");
    copy_fixture("v1");
    assert_same_dump("words");
    assert_same_dump("lists");

    /* The linked files also describe the batches that were merged. */
    struct name files[LINKED_FILES];
    remove_store();
    make_linked(f, files, 0);
    publish(f, "");
    close_store(f);
    assert_int_equal(unlink(path_of("catalog.db").text), 0);
    assert_int_equal(unlink(path_of(files[0].text).text), 0);
    assert_int_equal(salvage(), 1);
    assert_json("$.lost_updates", "2048");
    assert_all_keys_but(f, LINKED_FILES * LINKED_ROWS, (struct number_range){0, LINKED_ROWS});

    remove_other();
    for (size_t left = count_files(".keel"); left > 0; left--)
        assert_int_equal(unlink(path_of(last_file(".keel").text).text), 0);
    write_file(path_of(files[0].text).text, "garbage", 7);
    assert_int_equal(keelctl("salvage", store_path(), other_path()), 1);
    assert_text_has(err, "neither the catalog nor any batch file");
    assert_int_not_equal(access(other_path(), F_OK), 0);
}

static void a_salvage_that_finds_no_room_leaves_no_store(void **state)
{
    (void)state;
    copy_fixture("v2");
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const rlim_t limits[] = {4 * KIB,
                             44 * KIB}; /* While the store is made, and while it is filled. */
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits[i], usual.rlim_max}), 0);
        int status = keelctl("salvage", store_path(), other_path());
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        assert_int_equal(status, 2);
        assert_text_has(err, "File too large");
        assert_int_equal(rmdir(other_path()), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_sound_store_is_copied_whole),
        STORE_TEST(only_the_damaged_chunks_of_linked_files_are_lost),
        STORE_TEST(a_batch_with_no_footer_stays_as_an_empty_one),
        STORE_TEST(rows_that_contradict_their_footer_are_lost),
        STORE_TEST(a_damaged_row_of_the_catalog_costs_one_spine),
        STORE_TEST(without_a_catalog_spines_are_rebuilt_from_their_files),
        STORE_TEST(a_salvage_that_finds_no_room_leaves_no_store),
    };
    return run_tests_named(tests);
}
