/* Opening a store after a crash, after damage, and while it is in use. */
#include "tests/runtime/store/support/damage.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static char *program;

/* In a process of its own: spills, publishes if asked, spills again, and stops until it is killed.
 */
static int run_victim(const char *path, bool publishes)
{
    struct fixture f = {0};
    tap_install();
    open_runtime(&f, .store = path, ALL_IN_FILES);
    resume_spine(&f, "s");
    insert_interleaved(&f, 2, 500);
    compact(&f);
    if (publishes)
        publish(&f, "acknowledged");
    push(&f, .count = 10);
    assert_ok(keel_runtime_write_batch(NULL, NULL, f.runtime, seal(&f)));
    open_spine(&f, .name = "unpublished");
    insert_interleaved(&f, 2, 500);
    compact(&f);
    return raise(SIGSTOP);
}

static pid_t start_victim(bool publishes)
{
    const char *arguments[] = {program, store_path(), publishes ? "publish" : NULL, NULL};
    pid_t pid = start_program(program, NULL, arguments);
    int status = 0;
    assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    assert_true(WIFSTOPPED(status));
    return pid;
}

static void crash(pid_t victim)
{
    assert_int_equal(kill(victim, SIGKILL), 0);
    assert_int_equal(waitpid(victim, NULL, 0), victim);
}

static void early_crash(void **state)
{
    struct fixture *f = *state;
    crash(start_victim(false));
    assert_at_least(count_files(".tmp"), 1);
    struct name orphan = last_file(".keel");
    struct name foreign[] = {{"notes.txt"}, {"x.tmp"}, orphan, orphan};
    foreign[2].text[0] = orphan.text[0] == '1' ? '2' : '1'; /* Of another store. */
    memcpy(strchr(foreign[3].text, 0), ".bak", sizeof ".bak");
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        write_file(path_of(foreign[i].text).text, "mine", 4);
    open_store(f, .workers = 0);
    assert_recovered(f, 0, "");
    assert_int_equal(count_files(".tmp"), 1);
    assert_int_equal(count_files(".keel"), 1);
    close_store(f);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_int_equal(access(path_of(foreign[i].text).text, F_OK), 0);
}

static void a_crash_keeps_what_was_acknowledged(void **state)
{
    struct fixture *f = *state;
    crash(start_victim(true));
    struct name orphan = last_file(".keel");
    open_store(f, .workers = 0);
    assert_recovered(f, 1, "acknowledged");
    assert_int_equal(count_files(".keel") + count_files(".tmp"), 1);
    resume_spine(f, "s");
    assert_int_equal(spine_stats(f->spine).updates, 1000);
    insert(f, .count = 1);
    publish(f, "");
    assert_true(strcmp(last_file(".keel").text, orphan.text) > 0);
}

static void a_second_opener_is_refused(void **state)
{
    struct fixture *f = *state;
    pid_t victim = start_victim(false);
    size_t files = count_files("");
    keel_status status = try_store();
    size_t files_after = count_files("");
    crash(victim);
    assert_int_equal(status, KEEL_E_LOCKED);
    assert_message_has("open in another process");
    assert_message_has(store_path());
    assert_int_equal(files_after, files);
    open_store(f, .workers = 0);
    assert_refused(KEEL_E_LOCKED, try_store());
}

static void an_unreadable_catalog_deletes_nothing(void **state)
{
    (void)state;
    struct name catalog = path_of("catalog.db");
    crash(start_victim(true));
    write_file(catalog.text, "", 0);
    assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is missing or empty");
    assert_int_equal(unlink(catalog.text), 0);
    assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is missing or empty");
    assert_int_equal(unlink(path_of("catalog.db-wal").text), 0);
    write_file(catalog.text, "This is not a database, whatever its name may say.", 50);
    assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is damaged");
    assert_int_equal(unlink(catalog.text), 0);
    edit_catalog("CREATE TABLE products (name)");
    assert_refused_untouched(KEEL_E_CORRUPT, "not the catalog of a Keel store");

    remove_store();
    assert_ok(try_store());
    crash(start_victim(true));
    assert_int_equal(unlink(path_of("catalog.db-wal").text), 0);
    assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is out of date");
}

static void damaged_file(void **state)
{
    uint64_t hash = make_store(*state);
    struct name name = last_file(".keel");
    struct name path = path_of(name.text);
    struct bytes whole = read_file(path.text);
    for (size_t offset = 0; offset < whole.size; offset += offset < 32 ? 1 : 7) {
        flip_bit(name.text, offset);
        assert_int_equal(read_store(hash), offset / 8 == 1 ? KEEL_E_FORMAT : KEEL_E_CORRUPT);
        assert_message_has(name.text);
        flip_bit(name.text, offset);
    }
    const size_t sizes[] = {0, 8, whole.size / 2, whole.size - 1, whole.size + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        write_file(path.text, whole.data, sizes[i]);
        assert_refused_untouched(KEEL_E_CORRUPT, name.text);
    }
    assert_int_equal(unlink(path.text), 0);
    assert_refused_untouched(KEEL_E_CORRUPT, name.text);
    write_file(path.text, whole.data, whole.size);
    assert_ok(read_store(hash));
    free(whole.data);
}

static void damage_deep_in_a_file_stops_reads_and_merges(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 50000, .scattered = true);
    publish(f, "");
    close_store(f);
    struct name name = last_file(".keel");
    flip_bit(name.text, 500 * KIB);
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_status status = KEEL_OK;
    uint64_t keys = 0;
    for (; status == KEEL_OK; keys++) {
        assert_true(keel_cursor_has_key(cursor));
        status = keel_cursor_step_key(cursor);
    }
    assert_int_equal(status, KEEL_E_CORRUPT);
    assert_message_has(name.text);
    assert_in_range(keys, 10000, 40000);
    keel_cursor_close(cursor);

    f->now = 1;
    insert(f, .first = 50000, .count = 50000, .scattered = true);
    allow_merging(f);
    assert_refused(KEEL_E_CORRUPT, keel_spine_compact(f->spine));
    assert_message_has(name.text);
}

static void an_earlier_publication_opens_when_the_last_is_damaged(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = make_store(f);
    open_store(f, .keep_publications = 1);
    resume_spine(f, "s");
    insert(f, .count = 5);
    publish(f, "");
    close_store(f);
    assert_int_equal(unlink(path_of(last_file(".keel").text).text), 0);
    assert_refused(KEEL_E_CORRUPT, try_store());
    open_store(f, .open_publication = 1);
    resume_spine(f, "s");
    assert_int_equal(publish(f, ""), 3);
    close_store(f);
    assert_ok(read_store(hash));
}

static void a_bad_path_is_named(void **state)
{
    struct fixture *f = *state;
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .store = ""};
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_open(&f->runtime, &options));
    struct name nested = path_of("no/parent");
    options.store = nested.text;
    assert_refused(KEEL_E_IO, keel_runtime_open(&f->runtime, &options));
    assert_message_has(nested.text);
    write_file(store_path(), "a file", 6);
    assert_refused(KEEL_E_IO, try_store());
    assert_message_has("Not a directory");
}

static void the_first_file_beyond_the_reservation_shows_a_lost_log(void **state)
{
    struct fixture *f = *state;
    make_store(f);
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    insert(f, .count = 1);
    publish(f, "");
    crash_store(f);
    assert_int_equal(unlink(path_of("catalog.db-wal").text), 0);
    assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is out of date");
}

int main(int argc, char **argv)
{
    program = argv[0];
    if (argc > 1)
        return run_victim(argv[1], argc > 2);
    const struct CMUnitTest tests[] = {
        STORE_TEST(early_crash),
        STORE_TEST(a_crash_keeps_what_was_acknowledged),
        STORE_TEST(a_second_opener_is_refused),
        STORE_TEST(an_unreadable_catalog_deletes_nothing),
        STORE_TEST(damaged_file),
        STORE_TEST(damage_deep_in_a_file_stops_reads_and_merges),
        STORE_TEST(an_earlier_publication_opens_when_the_last_is_damaged),
        STORE_TEST(a_bad_path_is_named),
        STORE_TEST(the_first_file_beyond_the_reservation_shows_a_lost_log),
    };
    return run_tests_named(tests);
}
