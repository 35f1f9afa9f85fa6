/* Keys of bytes in planes: which keys go there, that they come back, and that any image is safe. */
#include "spine/chunk/codec.h"
#include "spine/chunk/key_planes.h"
#include "spine/spine.h"
#include "tests/support/fixture/fixture.h"

#include <stdio.h>

enum {
    KEYS = 200,
    KEY_ROOM = 2 * KEY_PLANES
};

typedef int key_maker(char *text, unsigned number);

static int numbered(char *text, unsigned number)
{
    return snprintf(text, KEY_ROOM, "user:%07u@%.*s", 3 * number, (int)(rng_mix(number) % 12),
                    "example.org");
}

static int dated(char *text, unsigned number)
{
    return snprintf(text, KEY_ROOM, "2026-12-31T09:%02u:%02u", number / 60, number % 60);
}

static int empty_or_longest(char *text, unsigned number)
{
    return number == 0 ? 0 : snprintf(text, KEY_ROOM, "%0*u", number == 1 ? KEY_PLANES : 9, number);
}

static int one_too_long(char *text, unsigned number)
{
    return snprintf(text, KEY_ROOM, "%0*u", number == 1 ? KEY_PLANES + 1 : 9, number);
}

static int shifted(char *text, unsigned number)
{
    return snprintf(text, KEY_ROOM, "%03u%.*s/include/linux/version.h", number, (int)(number % 5),
                    "/usr");
}

static keel_batch *seal_keys(struct fixture *f, key_maker *make, unsigned vals)
{
    keel_batcher *batcher = NULL;
    assert_ok(keel_batcher_open(&batcher, f->spine));
    for (unsigned row = 0; row < KEYS * vals; row++) {
        char text[KEY_ROOM];
        keel_datum key = keel_bytes(text, (size_t)make(text, row / vals));
        uint64_t val = row % vals;
        assert_ok(keel_batcher_push(
            batcher, &(keel_updates){.count = 1, .keys.bytes = &key, .vals.u64 = &val}));
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batcher_seal(&batch, batcher, keel_at(1)));
    keel_batcher_close(batcher);
    assert_int_equal(batch->parts[0].run->count, 1);
    return batch;
}

/* Returns the transforms that the batch's chunk went through. */
static unsigned round_trip(struct fixture *f, const keel_batch *batch, uint8_t codec)
{
    struct shape shape = *batch->shape;
    shape.compression = codec;
    struct chunk *chunk = batch->parts[0].run->entries[0].chunk;
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(f->spine, BLOCK_WORKSPACE), NULL, 0);
    struct stored_image stored;
    assert_ok(chunk_store(&stored, &shape, chunk, &scratch));
    assert_int_equal(stored.compression.codec, codec);
    stored.size = stored.compression.bytes;

    struct decoded *decoded =
        block_new(scratch.payer, sizeof *decoded + chunk->summary.image_bytes);
    assert_non_null(decoded);
    decoded->size = chunk->summary.image_bytes;
    bool whole = false;
    assert_ok(codec_decompress(&whole, decoded, &shape, chunk->summary.rows, stored));
    assert_true(whole);
    assert_memory_equal(decoded->image, chunk->tail, decoded->size);
    decoded_release(decoded);
    scratch_clear(&scratch);
    return stored.compression.transforms;
}

static void keys_that_differ_in_few_places_go_into_planes_and_come_back(void **state)
{
    static const struct {
        key_maker *make;
        bool in_planes;
    } kinds[] = {{numbered, true},
                 {dated, true},
                 {empty_or_longest, true},
                 {one_too_long, false},
                 {shifted, false}};
    open_spine(*state, .name = "s", .shape.key = KEEL_BYTES);
    for (size_t i = 0; i < COUNT_OF(kinds) * 2; i++) {
        keel_batch *batch = seal_keys(*state, kinds[i / 2].make, i % 2 ? 4 : 1);
        assert_int_equal(chunk_peek(batch->parts[0].run->entries[0].chunk)->form == FORM_GROUPED,
                         i % 2);
        for (uint8_t codec = KEEL_COMPRESSION_LZ4; codec <= KEEL_COMPRESSION_ZSTD; codec++)
            assert_int_equal((round_trip(*state, batch, codec) & TRANSFORM_KEY_PLANES) != 0,
                             kinds[i / 2].in_planes);
        keel_batch_release(batch);
    }
}

static void a_changed_bit_is_refused_or_stays_inside_the_image(void **state)
{
    open_spine(*state, .name = "s", .shape.key = KEEL_BYTES);
    for (unsigned kind = 0; kind < 4; kind++) {
        keel_batch *batch = seal_keys(*state, kind / 2 ? numbered : dated, kind % 2 ? 4 : 1);
        const struct chunk *chunk = batch->parts[0].run->entries[0].chunk;
        size_t size = chunk->summary.image_bytes;
        uint8_t *image = memcpy(heap_zeroed(size, 1), chunk->tail, size);
        struct key_bytes keys;
        assert_true(key_bytes_find(&keys, (const void *)image, size, chunk->summary.rows));
        size_t refused = 0;
        for (size_t bit = 0, end = 8 * keys.at; bit < end; bit++) {
            image[bit / 8] ^= (uint8_t)(1U << bit % 8);
            if (key_bytes_find(&keys, (const void *)image, size, chunk->summary.rows)) {
                assert_at_most(keys.at + keys.bytes, size);
                uint8_t *out = heap_zeroed(keys.bytes + (keys.bytes == 0), 1);
                key_planes_decode(out, &keys);
                free(out);
            } else {
                refused++;
            }
            image[bit / 8] ^= (uint8_t)(1U << bit % 8);
        }
        assert_at_least(refused, 64);
        free(image);
        keel_batch_release(batch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(keys_that_differ_in_few_places_go_into_planes_and_come_back),
        FIXTURE_TEST(a_changed_bit_is_refused_or_stays_inside_the_image),
    };
    return run_tests_named(tests);
}
