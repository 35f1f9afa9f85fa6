/* keelctl, run as a user runs it. */
#include "tests/runtime/store/support/forge.h"
#include "tests/runtime/store/support/keelctl.h"
#include "tests/runtime/store/support/linked.h"
#include "tests/support/diffs.h"
#include "tests/support/fixture/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <unistd.h>

static void stat_shows_what_is_published(void **state)
{
    (void)state;
    copy_fixture("v1");
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, ": 2 files, ");
    assert_text_has(out, "publication 2, parent 1, blob of 10 bytes \"offset 42\\x0a\"\n");
    assert_text_has(out, "spine \"words\": 180 updates; key bytes, val fixed(2), time 1 x u64");
    assert_text_has(out, "batch {0} to {2} since {1}: 400 updates in ");
    assert_string_equal(err, "");
    assert_int_equal(keelctl("stat", "--json", store_path()), 0);
    assert_json("$.publications[1].blob", "offset 42\n");
    assert_json("$.publications[1].spines[3].name", "products");
    assert_json("$.publications[1].spines[3].batches[0].upper", "[[0,10],[2,0]]");
    assert_json("$.publications[0].spines[0].batches[2].runs", "2");
    assert_int_equal(keelctl("stat", store_path(), "-jp2"), 0);
    assert_json("$.publications[0].id", "2");
}

static void dump_prints_every_kind_escaped(void **state)
{
    (void)state;
    copy_fixture("v1");
    assert_int_equal(keelctl("dump", store_path(), "--publication", "1"), 0);
    const char *first = "0\t0\t1\t1\n0\t1\t1\t1\n0\t3\t3\t1\n1\t1\t1\t1\n";
    assert_memory_equal(out, first, strlen(first));
    assert_text_has(out, "\n199\t39604\t3\t-2\n");
    assert_int_equal(keelctl("dump", store_path(), "words"), 0);
    assert_text_has(out, "\"word\\x0928\\xff\\x00\"\t\"\\x092\"\t1\t-2\n");
    assert_int_equal(keelctl("dump", store_path(), "products"), 0);
    assert_text_has(out, "\n4\t[1,1]\t[-4,8]\n4\t[3,1]\t[-2,4]\n");
    assert_int_equal(keelctl("dump", store_path(), "lists"), 0);
    assert_text_has(out, "4\t0\t1\t\"ab\"\n0\t0\t3\t\"d\"\n");
    assert_int_equal(keelctl("dump", "--json", store_path(), "words"), 0);
    assert_text_has(out, "{\"key\":\"word\\u00090\\u00ff\\u0000\",\"val\":\"\\u00090\",");
    assert_json("$.diff", "[1]");
}

static void names_cannot_reach_the_terminal(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "é\"\033[2J\n\xc2\x9b\xff");
    publish(f, "");
    close_store(f);
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, "spine \"é\\\"\\x1b[2J\\x0a\\xc2\\x9b\\xff\"");
    assert_int_equal(keelctl("stat", store_path(), "--json"), 0);
    assert_json("$.publications[0].spines[0].name", "é\"\033[2J\nÂ\xc2\x9bÿ");
    assert_int_equal(keelctl("dump", store_path(), "\033[2J"), 2);
    assert_text_has(err, "no spine '\\x1b[2J'");
}

static void verify_finds_damage_in_every_file(void **state)
{
    (void)state;
    copy_fixture("v1");
    assert_int_equal(keelctl("verify", store_path()), 0);
    assert_text_has(out, "ok: 10 batches, 34 chunks");
    assert_text_has(out, "31 sums checked, 3 skipped");
    struct name last = last_file(".keel");
    flip_bit(last.text, 100);
    assert_int_equal(keelctl("verify", store_path(), "-p1"), 0);
    assert_int_equal(keelctl("dump", store_path(), "compact"), 1);
    assert_text_has(err, last.text);
    assert_int_equal(unlink(path_of(last_file("1.keel").text).text), 0);
    assert_int_equal(keelctl("stat", store_path()), 1);
    assert_int_equal(keelctl("verify", store_path()), 1);
    assert_text_has(out, "1.keel is missing");
    assert_text_has(out, "2.keel is damaged: the chunk at byte 32 does not match its checksum");
    assert_int_equal(keelctl("verify", store_path(), "--json"), 1);
    assert_json("$.ok", "0");
    write_file(path_of("catalog.db").text, "garbage", 7);
    assert_int_equal(keelctl("verify", store_path(), "--json"), 1);
    assert_json("$.ok", "0");
}

static void verify_adds_up_the_diffs(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "");
    close_store(f);
    struct forgery forgery = forge_begin();
    forge_words(&forgery, SECTION_SUMS)[3] = 11;
    forge_finish(&forgery);
    assert_int_equal(keelctl("verify", store_path()), 1);
    assert_text_has(out, "sum to 10, but 11 is recorded");
    assert_text_has(out, forgery.name.text);
}

static void it_changes_nothing_even_after_a_crash(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "only in the log");
    tap_fail(OP(IO_WRITE), 0, EIO); /* So that closing leaves the log as a crash would. */
    assert_int_equal(try_publish(NULL, f->runtime, f->spine, ""), KEEL_E_IO);
    close_store(f);
    assert_int_equal(count_files("-wal"), 1);
    uint64_t before = directory_hash();
    assert_int_equal(keelctl("verify", store_path()), 0);
    assert_int_equal(keelctl("dump", store_path()), 0);
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, "only in the log");
    assert_int_equal(directory_hash(), before);
}

static void it_works_beside_a_writer(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "live");
    insert(f, .count = 10);
    tap_fail(OP(IO_WRITE), 3, ENOSPC); /* Leaves a file and a marker as a commit under way does. */
    assert_int_equal(try_publish(NULL, f->runtime, f->spine, ""), KEEL_E_IO);
    assert_int_equal(count_files("-0000000000000002"), 1);
    assert_int_equal(keelctl("verify", store_path()), 0);
    assert_int_equal(keelctl("dump", store_path()), 0);
    assert_int_equal(keelctl("stat", "--json", store_path()), 0);
    assert_json("$.publications[0].blob", "live");
    assert_json("$.missing_publication", "0");
    assert_json("$.set_aside", "[]");
    assert_int_equal(publish(f, ""), 2);
}

static void a_live_store_is_backed_up_and_restored(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 100);
    publish(f, "live");
    uint64_t hash = f->hash;
    assert_int_equal(keelctl("backup", store_path(), other_path()), 0);
    assert_text_has(out, "ok: publication 1; 1 files, ");
    assert_text_has(out, "copied 0 files");
    close_store(f);
    remove_store();
    assert_int_equal(keelctl("restore", "--copy", "--json", other_path(), store_path()), 0);
    assert_json("$.copied_files", "1");
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    close_store(f);

    remove_other();
    flip_bit(last_file(".keel").text, 100);
    assert_int_equal(keelctl("restore", store_path(), other_path()), 1);
    assert_text_has(err, "does not match its checksum");
    assert_int_not_equal(access(other_path(), F_OK), 0);
}

static void progress_shows_only_on_a_terminal(void **state)
{
    (void)state;
    copy_fixture("v1");
    assert_int_equal(keelctl("verify", store_path()), 0);
    assert_string_equal(err, "");
    int screen = -1;
    int terminal = -1;
    assert_int_equal(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
    assert_int_equal(run_with(terminal, terminal, ARGUMENTS("verify", store_path())), 0);
    char shown[200] = "";
    assert_true(read(screen, shown, sizeof shown - 1) > 0);
    assert_text_has(shown, "verifying: ");
    close(screen);
    close(terminal);
}

static void mistakes_are_explained(void **state)
{
    (void)state;
    assert_int_equal(keelctl("--help"), 0);
    assert_text_has(out, "Usage: keelctl stat");
    assert_int_equal(keelctl("stat", store_path()), 2);
    assert_text_has(err, "No such file or directory");
    assert_int_not_equal(access(store_path(), F_OK), 0);
    copy_fixture("v1");
    const char *const mistakes[][4] = {
        {"give a command", "--json"},
        {"not a command", "fsck", store_path()},
        {"needs the directory", "stat"},
        {"no use for 'words'", "stat", store_path(), "words"},
        {"'--force' is unknown", "stat", store_path(), "--force"},
        {"'-x' is unknown", "stat", store_path(), "-xj"},
        {"a directory for the new store", "backup", store_path()},
        {"no use for --copy", "stat", store_path(), "--copy"},
        {"is not empty", "restore", store_path(), store_path()},
        {"needs a value", "stat", store_path(), "-p"},
        {"not the id", "stat", store_path(), "-p-1"},
        {"no publication 3", "stat", store_path(), "-p3"},
        {"name one of the 5 spines", "dump", store_path()},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        assert_int_equal(keelctl(mistakes[i][1], mistakes[i][2], mistakes[i][3]), 2);
        assert_text_has(err, mistakes[i][0]);
    }
    int full = open("/dev/full", O_WRONLY);
    assert_int_equal(run_with(full, full, ARGUMENTS("dump", store_path(), "words")), 2);
    close(full);
}

static void stat_shows_what_is_set_aside(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "");
    crash_store(f);
    struct bytes log = read_file(path_of("catalog.db-wal").text);
    flip_bit("catalog.db-wal", log.size - 100);
    free(log.data);
    struct name file = last_file(".keel");
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, "publication 1 was begun, and is not in the catalog\nto be set aside: ");
    assert_int_equal(keelctl("stat", "--json", store_path()), 0);
    assert_json("$.missing_publication", "1");
    assert_json("$.set_aside[0].name", file.text);
    assert_json("$.set_aside[0].pending", "1");
    assert_ok(try_store());
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, "\nset aside: ");
    assert_text_has(out, last_file(".keel.aside").text);
}

static size_t lines_of(const char *text)
{
    size_t lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

static void linked_files_are_shown_verified_and_dumped(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 0);
    publish(f, "");
    close_store(f);
    assert_int_equal(keelctl("stat", store_path()), 0);
    assert_text_has(out, ": 4 files, ");
    assert_text_has(out, ".keel and 3 more");
    assert_int_equal(keelctl("stat", "--json", store_path()), 0);
    assert_json("$.publications[0].spines[0].batches[0].linked_files", "3");
    assert_int_equal(keelctl("verify", store_path()), 0);
    assert_text_has(out, "96 chunks");
    assert_int_equal(keelctl("dump", store_path()), 0);
    assert_int_equal(lines_of(out), LINKED_FILES * LINKED_ROWS);

    flip_bit(files[1].text, 500);
    assert_int_equal(keelctl("verify", store_path()), 1);
    assert_text_has(out, files[1].text);
    assert_int_equal(keelctl("dump", store_path()), 1);
    assert_text_has(err, files[1].text);
    assert_int_equal(unlink(path_of(files[0].text).text), 0);
    assert_int_equal(keelctl("verify", store_path()), 1);
    assert_text_has(out, files[0].text);
}

/* The host's diffs cannot be composed here, so their rows are dumped in another way. */
static void dump_leaves_out_forgotten_keys(void **state)
{
    struct fixture *f = *state;
    const char *const dumps[] = {"3\t3\t0\t1\n4\t4\t0\t1\n5\t5\t1\t1\n9\t9\t0\t1\n",
                                 "\n9\t9\t0\t\"\\x01"};
    for (size_t own = 0; own < COUNT_OF(dumps); own++) {
        remove_store();
        open_store(f, .workers = 0);
        open_spine(f, .name = "s", .shape.diff = own ? diff_type(DIFF_LAST) : NULL);
        insert_keys(f, (struct number_range){0, 10}, 1);
        raise_bound_unswept(f, 3);
        drop_keys_unswept(f, (struct number_range){5, 9});
        insert_keys_unswept(f, (struct number_range){5, 6});
        publish(f, "");
        close_store(f);
        assert_int_equal(keelctl("verify", store_path()), 0);
        assert_int_equal(keelctl("dump", store_path()), 0);
        assert_int_equal(lines_of(out), 4);
        assert_text_has(out, dumps[own]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(stat_shows_what_is_published),
        STORE_TEST(dump_prints_every_kind_escaped),
        STORE_TEST(names_cannot_reach_the_terminal),
        STORE_TEST(verify_finds_damage_in_every_file),
        STORE_TEST(verify_adds_up_the_diffs),
        STORE_TEST(it_changes_nothing_even_after_a_crash),
        STORE_TEST(it_works_beside_a_writer),
        STORE_TEST(a_live_store_is_backed_up_and_restored),
        STORE_TEST(progress_shows_only_on_a_terminal),
        STORE_TEST(mistakes_are_explained),
        STORE_TEST(stat_shows_what_is_set_aside),
        STORE_TEST(linked_files_are_shown_verified_and_dumped),
        STORE_TEST(dump_leaves_out_forgotten_keys),
    };
    return run_tests_named(tests);
}
