/* Filters and samples, on keys with the kinds of structure that weak hashes and guesses trip on. */
#include "spine/batch/batch.h"
#include "spine/chunk/index.h"
#include "tests/support/fixture/fixture.h"

#include <stdio.h>

enum {
    KEYS = 20000,
    KEY_BYTES = 48
};

enum style {
    BIG_ENDIAN_TUPLE,
    LITTLE_ENDIAN_TUPLE,
    DECIMAL,
    STYLES
};

/* Keys with the same size and style differ if their numbers do. */
static keel_datum key_of(char *buffer, enum style style, size_t size, uint64_t number)
{
    memset(buffer, 0, KEY_BYTES);
    if (style == DECIMAL) {
        snprintf(buffer, KEY_BYTES, "%0*u", (int)size, (unsigned)number);
        return keel_bytes(buffer, size);
    }
    for (size_t field = 0; field < 3; field++, number /= 40)
        buffer[field * (size / 3) + (style == BIG_ENDIAN_TUPLE ? size / 3 - 1 : 0)] =
            (char)(number % 40);
    return keel_bytes(buffer, size);
}

static bool any_filter_admits(const struct run *run, keel_datum key, uint32_t first, uint32_t end)
{
    uint32_t hash = filter_hash(true, key);
    bool admits = false;
    for (const struct run_entry *entry = &run->entries[first]; entry < &run->entries[end]; entry++)
        admits |= filter_admits(
            (const uint32_t *)entry->slots + filter_word(hash, entry->slot_count), hash);
    return admits;
}

static void filters_admit_every_byte_key_and_few_others(void **state)
{
    struct fixture *f = *state;
    const size_t sizes[] = {7, 8, 9, 16, 17, 24, 25, 32, 33};
    for (size_t i = 0; i < COUNT_OF(sizes) * STYLES; i++) {
        size_t size = sizes[i / STYLES];
        enum style style = (enum style)(i % STYLES);
        open_spine(f, .shape = {.key = i % 2 ? KEEL_FIXED : KEEL_BYTES,
                                .key_size = i % 2 ? size : 0,
                                .val = KEEL_NONE});
        char buffer[KEY_BYTES];
        for (uint64_t number = 0; number < KEYS; number++) {
            keel_datum key = key_of(buffer, style, size, 2 * number);
            assert_ok(keel_batcher_push(f->batcher, &(keel_updates){1, .keys.bytes = &key}));
        }
        keel_batch *batch = seal(f);
        const struct run *run = batch->parts[0].run;
        size_t strangers = 0;
        for (uint64_t number = 0; number < KEYS; number++) {
            assert_true(
                any_filter_admits(run, key_of(buffer, style, size, 2 * number), 0, run->count));
            strangers += any_filter_admits(run, key_of(buffer, style, size, 2 * number + 1), 0, 1);
        }
        assert_at_most(strangers, KEYS / 25);
        keel_batch_release(batch);
    }
}

static void add_diffs(void *context, size_t index, const keel_updates *updates)
{
    for (size_t i = 0; i < updates->count; i++)
        ((int64_t *)context)[index] += updates->diffs.i64[i];
}

/* Clumps of `clump` keys, each three times over, lie evenly across the integers. So the directory
 * looks even, and a guess at the place in a chunk is the further out the larger the clumps are. */
static void lookups_do_not_depend_on_a_good_guess(void **state)
{
    struct fixture *f = *state;
    for (uint64_t clump = 1; clump <= 1024; clump *= 4) {
        open_spine(f, .name = "clumps");
        static uint64_t keys[2 * KEYS];
        static int64_t counts[2 * KEYS];
        for (uint64_t i = 0; i < 2 * KEYS; i++) {
            keys[i] = i / (2 * clump) * (UINT64_MAX / KEYS * clump) + i % (2 * clump);
            for (uint64_t copy = 0; i % 2 == 0 && copy < 3; copy++)
                push_columns(f, &keys[i], &(uint64_t){rng_mix(i + copy)}, &(int64_t){1}, 1);
        }
        keel_batch *batch = seal(f);
        memset(counts, 0, sizeof counts);
        assert_ok(keel_batch_lookup(batch, (keel_column){.u64 = keys}, 2 * KEYS, NULL, add_diffs,
                                    counts));
        /* Alone: first a streak of present keys, then absent and present ones in turn. */
        for (size_t step = 2; step >= 1; step--)
            for (size_t i = 0; i < 2 * KEYS; i += step)
                assert_ok(keel_batch_lookup(batch, (keel_column){.u64 = &keys[i]}, 1, NULL,
                                            add_diffs, &counts[i]));
        for (size_t i = 0; i < 2 * KEYS; i++)
            assert_int_equal(counts[i], i % 2 ? 0 : 9);
        keel_batch_release(batch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(filters_admit_every_byte_key_and_few_others),
        FIXTURE_TEST(lookups_do_not_depend_on_a_good_guess),
    };
    return run_tests_named(tests);
}
