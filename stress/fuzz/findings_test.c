/* What fuzzing has found, each as the plainest damage that shows it. */
#include "alloc/seam.h"
#include "spine/chunk/layout.h"
#include "spine/spine.h"
#include "stress/fuzz/sample.h"
#include "tests/support/fixture/assertions.h"
#include "tests/support/rng.h"

static struct sample sample;

static void every_sample_is_read_and_merged(void **state)
{
    (void)state;
    for (unsigned number = 0; number < SAMPLE_COUNT; number++) {
        assert_int_equal(sample_make(&sample, number), KEEL_OK);
        struct reading reading = reader_read(sample.bytes, sample.size);
        assert_int_equal(reading.status, KEEL_OK);
        assert_int_equal(reading.batches, SAMPLE_BATCHES);
        assert_int_not_equal(reading.merges, 0);
    }
}

/* Inserts every other key from `first`, at time `first`. The batch is borrowed from the spine. */
static keel_batch *insert_alternate_keys(keel_spine *spine, uint64_t first)
{
    uint64_t keys[1000];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = first + 2 * i;
    keel_updates updates = {
        .count = COUNT_OF(keys), .keys.u64 = keys, .vals.u64 = keys, .time = {{first}}};
    keel_batcher *batcher = NULL;
    keel_batch *batch = NULL;
    assert_int_equal(keel_batcher_open(&batcher, spine), KEEL_OK);
    assert_int_equal(keel_batcher_push(batcher, &updates), KEEL_OK);
    assert_int_equal(keel_batcher_seal(&batch, batcher, keel_at(first + 1)), KEEL_OK);
    assert_int_equal(keel_spine_insert(spine, batch), KEEL_OK);
    keel_batcher_close(batcher);
    return batch;
}

/* Where a chunk's last key is its least, a stage that ends there consumes nothing, and was begun
 * again for ever. */
static void a_merge_that_cannot_advance_is_refused(void **state)
{
    (void)state;
    keel_spine *spine = NULL;
    assert_int_equal(reader_open_spine(&spine, (keel_shape){0}, 0), KEEL_OK);
    struct chunk *chunk = insert_alternate_keys(spine, 0)->parts[0].run->entries[0].chunk;
    insert_alternate_keys(spine, 1);
    const struct column *keys = &chunk_peek(chunk)[FIELD_KEY];
    assert_int_equal(keys->width, 1);
    unsigned char *cells = memset((char *)chunk->tail + keys->at, UINT8_MAX, chunk->summary.rows);
    cells[chunk->summary.rows - 1] = 0;

    uint32_t slice_rows = seam.slice_rows;
    size_t stage_bytes = seam.stage_bytes;
    seam.slice_rows = 1;
    seam.stage_bytes = 1;
    keel_hold *hold = NULL;
    assert_int_equal(keel_hold_open_at(&hold, spine, "merge", keel_at(2), keel_at(2)), KEEL_OK);
    assert_int_equal(keel_spine_compact(spine), KEEL_E_CORRUPT);
    seam.slice_rows = slice_rows;
    seam.stage_bytes = stage_bytes;
    keel_hold_close(hold);
    keel_spine_close(spine);
}

static enum form compact_form_of(uint64_t *keys, uint32_t count)
{
    keel_spine *spine = NULL;
    assert_int_equal(reader_open_spine(&spine, (keel_shape){0}, READ_COMPACT), KEEL_OK);
    struct rows rows;
    rows_init(&rows, &spine->shape, 0);
    rows.field[FIELD_KEY] = (struct cells){.ints = keys};
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(spine, BLOCK_WORKSPACE), NULL, 0);
    struct layout layout;
    assert_int_equal(layout_choose(&layout, &spine->shape, &scratch, &rows, FIELD_KEY, 0, count),
                     KEEL_OK);
    scratch_clear(&scratch);
    keel_spine_close(spine);
    return layout.column.form;
}

/* A merge wrote the bit of such a key far outside its chunk. */
static void keys_out_of_order_are_not_elias_fano(void **state)
{
    (void)state;
    uint64_t keys[200];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = 100 * i;
    assert_int_equal(compact_form_of(keys, COUNT_OF(keys)), FORM_ELIAS_FANO);
    keys[1] = UINT64_MAX;
    assert_int_not_equal(compact_form_of(keys, COUNT_OF(keys)), FORM_ELIAS_FANO);
}

/* A stage resumes after the last row of its output. Where that is out of order, it took up rows
 * that were merged already, and never came to an end. */
static void a_merge_of_shuffled_keys_ends(void **state)
{
    (void)state;
    unsigned refused = 0;
    for (uint64_t seed = 0; seed < 64; seed++) {
        keel_spine *spine = NULL;
        assert_int_equal(reader_open_spine(&spine, (keel_shape){0}, 0), KEEL_OK);
        struct rng rng = {seed};
        for (uint64_t first = 0; first < 2; first++) {
            const struct run *run = insert_alternate_keys(spine, first)->parts[0].run;
            struct chunk *chunk = run->entries[rng_below(&rng, run->count)].chunk;
            struct column *keys = (struct column *)chunk->tail;
            keys->base = rng_below(&rng, 2000);
            unsigned char *cells = (unsigned char *)chunk->tail + keys->at;
            cells[rng_below(&rng, chunk->summary.rows)] = (unsigned char)rng_next(&rng);
        }
        keel_hold *hold = NULL;
        assert_int_equal(keel_hold_open_at(&hold, spine, "merge", keel_at(2), keel_at(2)), KEEL_OK);
        keel_status status = keel_spine_compact(spine);
        assert_true(status == KEEL_OK || status == KEEL_E_CORRUPT || status == KEEL_E_CHECK);
        refused += status == KEEL_E_CORRUPT;
        keel_hold_close(hold);
        keel_spine_close(spine);
    }
    assert_int_not_equal(refused, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_is_read_and_merged),
        cmocka_unit_test(a_merge_that_cannot_advance_is_refused),
        cmocka_unit_test(keys_out_of_order_are_not_elias_fano),
        cmocka_unit_test(a_merge_of_shuffled_keys_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
