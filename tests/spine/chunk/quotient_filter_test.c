/* The filter of a chunk in a file: it hides no key, and lets few others through. */
#include "spine/chunk/chunk.h"
#include "spine/spine.h"
#include "tests/support/fixture/fixture.h"

static void *make_filter(struct fixture *f, struct quotient_filter filter, const uint32_t *hashes)
{
    void *words = heap_zeroed(quotient_filter_bytes(filter), 1);
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(f->spine, BLOCK_WORKSPACE), NULL, 0);
    assert_ok(quotient_filter_write(words, filter, hashes, &scratch));
    scratch_clear(&scratch);
    assert_true(quotient_filter_valid(words, filter));
    for (size_t key = 0; key < filter.keys; key++)
        assert_true(quotient_filter_admits(words, filter, hashes[key]));
    return words;
}

static uint32_t hashes[CHUNK_MAX_ROWS];

static void one_absent_key_in_two_to_the_bits_gets_through(void **state)
{
    enum {
        ABSENT = 1 << 20
    };
    static const uint64_t steps[] = {1, 1000, UINT64_C(1) << 32, UINT64_C(0x9e3779b97f4a7c15)};
    open_spine(*state, .name = "s");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct quotient_filter filter = {4000, 11};
        for (uint64_t key = 0; key < filter.keys; key++)
            hashes[key] = filter_hash_int(key * steps[i]);
        void *words = make_filter(*state, filter, hashes);
        size_t admitted = 0;
        for (uint64_t key = filter.keys; key < (uint64_t)filter.keys + ABSENT; key++)
            admitted += quotient_filter_admits(words, filter, filter_hash_int(key * steps[i]));
        assert_in_range(admitted, (ABSENT >> filter.bits) * 3 / 4, (ABSENT >> filter.bits) * 5 / 4);
        assert_at_most(8 * quotient_filter_bytes(filter), filter.keys * 136 / 10);
        free(words);
    }
}

static void any_hashes_and_any_size_hide_no_key(void **state)
{
    static const uint16_t sizes[] = {1, 2, 31, 32, 63, 64, 65, 127, 128, 1000, CHUNK_MAX_ROWS};
    open_spine(*state, .name = "s");
    for (size_t i = 0; i < COUNT_OF(sizes) * 3; i++) {
        struct quotient_filter filter = {sizes[i / 3], (uint16_t)(1 + i % QUOTIENT_MAX_BITS)};
        for (uint32_t key = 0; key < filter.keys; key++) {
            const uint32_t kinds[] = {(uint32_t)rng_mix(key), key, UINT32_MAX - key};
            hashes[key] = kinds[i % 3];
        }
        free(make_filter(*state, filter, hashes));
    }
}

/* Each search is within the allocation, as a sanitizer sees. */
static void a_changed_bit_is_refused_or_stays_in_its_groups(void **state)
{
    open_spine(*state, .name = "s");
    struct quotient_filter filter = {200, 7};
    for (uint32_t key = 0; key < filter.keys; key++)
        hashes[key] = (uint32_t)rng_mix(key);
    uint8_t *bytes = make_filter(*state, filter, hashes);
    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * quotient_filter_bytes(filter); bit++) {
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        bool valid = quotient_filter_valid(bytes, filter);
        size_t admitted = 0;
        for (uint32_t key = 0; valid && key < filter.keys; key++)
            admitted += quotient_filter_admits(bytes, filter, hashes[key]);
        assert_true(!valid || admitted >= filter.keys / 2);
        refused += !valid;
        bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    assert_at_least(refused, 2 * 16);
    free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(one_absent_key_in_two_to_the_bits_gets_through),
        FIXTURE_TEST(any_hashes_and_any_size_hide_no_key),
        FIXTURE_TEST(a_changed_bit_is_refused_or_stays_in_its_groups),
    };
    return run_tests_named(tests);
}
