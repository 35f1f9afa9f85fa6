/* A batch on the wire: its bytes, and what is refused. The model sends batches of every shape. */
#include "tests/support/fixture/fixture.h"
#include "tests/support/wire.h"

enum {
    UPPER_AT = 19,
    ROWS_AT = 30,
    KEYS_AT = 33,
    TIME_AT = 36,
    DIFFS_AT = 40,
    WORDS = 44
};

/* Written from docs/wire-format.md: the updates (5, 9, +1), (6, 9, +2) and (8, 9, -1) at time 0. */
/* clang-format off */
static const uint64_t documented[WORDS] = {
    0x455249574c45454b, 1,
    /* The shape, the diff's name, lower, upper and since. */
    200, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0x3e24afde1d9c059b,
    /* Keys, values, times and diffs. */
    88, 3, 5, 1, 0x030100, 9, 0, 0, 0, UINT64_MAX, 1, 0x000302, 0xafc83f4649315ea6,
    0, 0xe3870253becc3379,
};
/* clang-format on */

static void push_documented(struct fixture *f)
{
    open_spine(f, .name = "s");
    push_columns(f, (uint64_t[]){8, 5, 6}, (uint64_t[]){9, 9, 9}, (int64_t[]){-1, 1, 2}, 3);
}

static struct wire_image seal_and_encode(struct fixture *f)
{
    struct wire_image image = {0};
    keel_batch *batch = seal(f);
    assert_ok(keel_batch_encode(batch, NULL, NULL, wire_append, &image));
    keel_batch_release(batch);
    return image;
}

static void images_keep_their_bytes(void **state)
{
    struct fixture *f = *state;
    push_documented(f);
    struct wire_image image = seal_and_encode(f);
    assert_int_equal(image.size, sizeof documented);
    assert_memory_equal(image.bytes, documented, sizeof documented);
    free(image.bytes);
    keel_batch *batch = NULL;
    assert_ok(keel_batch_decode(&batch, f->spine, keel_bytes(documented, sizeof documented)));
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_contents(f);
}

static void any_damage_is_refused(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    unsigned char bytes[sizeof documented + 8] = {0};
    keel_batch *batch = NULL;
    memcpy(bytes, documented, sizeof documented);
    for (size_t size = 0; size <= sizeof bytes; size++)
        if (size != sizeof documented)
            assert_refused(KEEL_E_CORRUPT,
                           keel_batch_decode(&batch, f->spine, keel_bytes(bytes, size)));
    for (size_t bit = 0; bit < 8 * sizeof documented; bit++) {
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        assert_refused(bit > 64 && bit < 128 ? KEEL_E_FORMAT : KEEL_E_CORRUPT,
                       keel_batch_decode(&batch, f->spine, keel_bytes(bytes, sizeof documented)));
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
    }
    assert_null(batch);
}

static void wrong_rows_under_right_checksums_are_refused(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    const struct {
        size_t word;
        uint64_t value;
        const char *cause;
    } faults[] = {
        {KEYS_AT, 0x010300, "out of order"},
        {KEYS_AT, 0x010100, "out of order"},
        {KEYS_AT - 1, 3, "malformed"},
        {TIME_AT, 1, "outside its frontiers"},
        {DIFFS_AT, 0x000102, "diff of zero"},
        {ROWS_AT, 9, "malformed"},
        {ROWS_AT, UINT64_MAX, "number of rows"},
        {UPPER_AT, 0, "covers no time"},
        {UPPER_AT + 1, 1, "impossible frontiers"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        uint64_t words[WORDS];
        memcpy(words, documented, sizeof words);
        words[faults[i].word] = faults[i].value;
        wire_repair(words, sizeof words);
        assert_refused(KEEL_E_CORRUPT, keel_batch_decode(&(keel_batch *){NULL}, f->spine,
                                                         keel_bytes(words, sizeof words)));
        assert_message_has(faults[i].cause);
    }
    open_spine(f, .shape.val = KEEL_NONE);
    assert_refused(KEEL_E_ARGUMENT, keel_batch_decode(&(keel_batch *){NULL}, f->spine,
                                                      keel_bytes(documented, sizeof documented)));
    assert_message_has("val none");
}

static void parts_from_elsewhere_are_combined_and_never_merged_on_the_way(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    keel_batch *parts[2];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        f->now = 0;
        assert_ok(keel_batcher_reset(f->batcher, keel_at(0)));
        push(f, .first = i * 30000, .count = 30000, .scattered = true);
        struct wire_image image = seal_and_encode(f);
        uint64_t streamed = seam.rows_streamed;
        assert_ok(keel_batch_decode(&parts[i], f->spine, keel_bytes(image.bytes, image.size)));
        assert_int_equal(seam.rows_streamed, streamed);
        free(image.bytes);
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, COUNT_OF(parts)));
    keel_batch_release(parts[0]);
    keel_batch_release(parts[1]);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_contents(f);
}

static bool refuse(void *context, keel_datum bytes)
{
    (void)context, (void)bytes;
    return false;
}

static void a_compacted_snapshot_needs_the_holds_moved(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 3, 5000);
    compact(f);
    uint64_t hash = f->hash;
    struct wire_image image = {0};
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_refused(KEEL_E_IO, keel_snapshot_encode(snapshot, NULL, NULL, refuse, NULL));
    for (uint64_t skip = 0, done = 0; !done; skip++) {
        image.size = 0;
        counter_fail_once(skip);
        done = keel_snapshot_encode(snapshot, NULL, NULL, wire_append, &image) == KEEL_OK;
        counter_stop_failing();
    }
    keel_snapshot_release(snapshot);

    open_spine(f, .name = "t");
    keel_batch *batch = NULL;
    keel_datum bytes = keel_bytes(image.bytes, image.size);
    assert_refused(KEEL_E_COMPACTED, keel_batch_decode(&batch, f->spine, bytes));
    assert_ok(keel_hold_advance(f->hold, keel_at(3), keel_at(0)));
    for (uint64_t skip = 0; !batch; skip++) {
        counter_fail_once(skip);
        keel_status status = keel_batch_decode(&batch, f->spine, bytes);
        counter_stop_failing();
        assert_int_equal(status, batch ? KEEL_OK : KEEL_E_MEMORY);
    }
    free(image.bytes);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_int_equal(spine_hash(f->spine), hash);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(images_keep_their_bytes),
        FIXTURE_TEST(any_damage_is_refused),
        FIXTURE_TEST(wrong_rows_under_right_checksums_are_refused),
        FIXTURE_TEST(parts_from_elsewhere_are_combined_and_never_merged_on_the_way),
        FIXTURE_TEST(a_compacted_snapshot_needs_the_holds_moved),
    };
    return run_tests_named(tests);
}
