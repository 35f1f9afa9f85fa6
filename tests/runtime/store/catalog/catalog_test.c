/* What happens when something other than Keel touches the catalog. */
#include "tests/runtime/store/support/damage.h"

#include <unistd.h>

static void an_altered_catalog_is_refused(void **state)
{
    static const char *const edits[] = {
        "UPDATE publications SET blob = 'blub'",
        "DELETE FROM publications",
        "DELETE FROM batches WHERE batch = 1",
        "DELETE FROM batches WHERE batch = 0",
        "UPDATE batches SET upper = x'00'",
        "UPDATE spines SET name = 't'",
        "UPDATE spines SET name = NULL",
        "DELETE FROM spines",
        "DELETE FROM files",
        "DELETE FROM store",
        "UPDATE store SET reserved = 1",
        "DROP TABLE batches",
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        make_store(*state);
        edit_catalog(edits[i]);
        assert_refused_untouched(KEEL_E_CORRUPT, "catalog.db is damaged");
    }
    edit_catalog("PRAGMA user_version = 2");
    assert_refused_untouched(KEEL_E_FORMAT, "format version 2");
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_altered_catalog_is_refused),
        STORE_TEST(a_flipped_catalog_gives_an_error_or_the_truth),
    };
    return run_tests_named(tests);
}
