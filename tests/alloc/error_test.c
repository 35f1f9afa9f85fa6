/* Messages are valid UTF-8, whatever they quote and wherever they are cut. */
#include "alloc/error.h"
#include "tests/support/fixture/fixture.h"

#define EURO "\xe2\x82\xac"

static void a_long_message_ends_in_no_part_of_a_character(void **state)
{
    (void)state;
    const char *const endings[] = {"?", "??", EURO};
    for (int room = 1; room <= 3; room++) {
        int before = MESSAGE_BYTES - 1 - room;
        error_set("%*s" EURO " and more", before, "");
        assert_string_equal(keel_error_message() + before, endings[room - 1]);
    }
}

static void only_broken_characters_are_replaced(void **state)
{
    (void)state;
    error_set("'%.4s' \xc3\xa9 \xf0\x9f\x98\x80", EURO EURO);
    assert_string_equal(keel_error_message(), "'" EURO "?' \xc3\xa9 \xf0\x9f\x98\x80");
    /* Latin-1, an overlong slash, a surrogate, and a code past the last. */
    error_set("%s", "caf\xe9 \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80");
    assert_string_equal(keel_error_message(), "caf? ?? ??? ????");
}

static void a_stores_path_is_quoted_as_text(void **state)
{
    struct fixture *f = *state;
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .store = "no such \xff" EURO "/store"};
    assert_refused(KEEL_E_IO, keel_runtime_open(&f->runtime, &options));
    assert_message_has("no such ?" EURO "/store");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_long_message_ends_in_no_part_of_a_character),
        FIXTURE_TEST(only_broken_characters_are_replaced),
        FIXTURE_TEST(a_stores_path_is_quoted_as_text),
    };
    return run_tests_named(tests);
}
