/* What happens when something other than Keel touches the catalog. */
#include "tests/runtime/store/support/damage.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

static void an_altered_catalog_is_refused(void **state)
{
    static const char *const edits[] = {
        "UPDATE publications SET blob = 'blub'",
        "DELETE FROM publications",
        "DELETE FROM batches WHERE ordinal = 1",
        "DELETE FROM batches WHERE ordinal = 0",
        "UPDATE batches SET upper = x'00'",
        "UPDATE spines SET name = 't'",
        "UPDATE spines SET name = ''",
        "UPDATE spines SET diff_name = NULL",
        "DELETE FROM spines",
        "UPDATE batches SET file_bytes = 0",
        "UPDATE batches SET file_checksum = ordinal",
        "UPDATE batches SET links = x'01'",
        "UPDATE batches SET ordinal = 2 WHERE ordinal = 1",
        "UPDATE batches SET removed = 2",
        "UPDATE spines SET removed = 1",
        "UPDATE spines SET added = 2",
        "DELETE FROM store",
        "UPDATE store SET reserved = 1",
        "DROP TABLE batches",
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        make_store(*state);
        edit_catalog(edits[i]);
        assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is damaged");
    }
    edit_catalog("PRAGMA user_version = 3");
    assert_refused_untouched(KEEL_E_FORMAT, "format version 3");
}

static void an_altered_catalog_of_format_1_is_refused(void **state)
{
    (void)state;
    static const char *const edits[] = {
        "DELETE FROM files",
        "DELETE FROM batches WHERE publication = 1 AND batch = 2",
        "DELETE FROM spines WHERE spine = 3",
        "UPDATE batches SET updates = 1 WHERE publication = 2 AND spine = 1",
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        copy_fixture("v1");
        edit_catalog(edits[i]);
        assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is damaged");
    }
}

static void a_flipped_catalog_gives_an_error_or_the_truth(void **state)
{
    uint64_t hash = make_store(*state);
    struct name path = path_of("catalog.db");
    struct bytes whole = read_file(path.text);
    size_t refusals = 0;
    for (size_t offset = 0; offset < whole.size; offset += SANITIZED ? 13 : 3) {
        if (whole.data[offset] == 0)
            continue;
        flip_bit("catalog.db", offset);
        refusals += read_store(hash) != KEEL_OK;
        assert_int_equal(count_files(".keel"), 1);
        (void)unlink(path_of("catalog.db-wal").text);
        write_file(path.text, whole.data, whole.size);
    }
    assert_at_least(refusals, 10);
    free(whole.data);
}

/* Connects as the sqlite3 shell does. Returns SQLite's code. */
static int query(sqlite3 **db, const char *sql)
{
    assert_int_equal(sqlite3_open(path_of("catalog.db").text, db), SQLITE_OK);
    return sqlite3_exec(*db, sql, NULL, NULL, NULL);
}

static void sqlite_cannot_touch_a_live_catalog(void **state)
{
    static const char *const statements[] = {
        "SELECT name FROM sqlite_master", "PRAGMA wal_checkpoint(TRUNCATE)",
        "DELETE FROM publications", "PRAGMA journal_mode = DELETE"};
    struct fixture *f = *state;
    for (uint64_t id = 1; id <= 2; id++) { /* A new catalog, and then one that is there. */
        open_store(f, .workers = 0);
        resume_spine(f, "s");
        insert(f, .count = 10);
        publish(f, "");
        uint64_t before = directory_hash(); /* Closing a file would drop a plain POSIX lock. */
        for (size_t i = 0; i < COUNT_OF(statements); i++) {
            sqlite3 *db = NULL;
            assert_int_equal(query(&db, statements[i]), SQLITE_BUSY);
            sqlite3_close(db);
        }
        assert_int_equal(directory_hash(), before);
    }
    crash_store(f);
    open_store(f, .workers = 0);
    assert_recovered(f, 2, "");
}

static void a_catalog_that_sqlite_has_open_is_refused(void **state)
{
    uint64_t hash = make_store(*state);
    pid_t shell = fork();
    if (shell == 0)
        _exit(query(&(sqlite3 *){NULL}, "SELECT * FROM store") || raise(SIGSTOP));
    int how = 0;
    assert_int_equal(waitpid(shell, &how, WUNTRACED), shell);
    assert_true(WIFSTOPPED(how));
    keel_status status = try_store();
    assert_int_equal(kill(shell, SIGKILL), 0);
    assert_int_equal(waitpid(shell, NULL, 0), shell);
    assert_int_equal(status, KEEL_E_LOCKED);
    assert_message_has("another program has catalog.db open");
    assert_ok(read_store(hash));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_altered_catalog_is_refused),
        STORE_TEST(an_altered_catalog_of_format_1_is_refused),
        STORE_TEST(a_flipped_catalog_gives_an_error_or_the_truth),
        STORE_TEST(sqlite_cannot_touch_a_live_catalog),
        STORE_TEST(a_catalog_that_sqlite_has_open_is_refused),
    };
    return run_tests_named(tests);
}
