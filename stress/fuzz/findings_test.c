/* What fuzzing has found, each as the plainest damage that shows it. */
#include "spine/batch/layout.h"
#include "stress/fuzz/sample.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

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

/* With its first key the greatest, a stage may consume nothing, and was begun again for ever. */
static void a_merge_that_cannot_advance_is_refused(void **state)
{
    (void)state;
    unsigned stuck = 0;
    for (unsigned number = 0; number < SAMPLE_COUNT; number++) {
        assert_int_equal(sample_make(&sample, number), KEEL_OK);
        struct file_header *header = (void *)sample.bytes;
        struct column *image = (void *)(header + 1);
        const struct column *keys = &image[FIELD_KEY];
        if (keys->form != FORM_NARROW)
            continue;
        header->file = READ_TWICE;
        memset((char *)image + keys->at, UINT8_MAX, keys->width);
        keel_status status = reader_read(sample.bytes, sample.size).status;
        assert_int_not_equal(status, KEEL_OK);
        stuck += status == KEEL_E_CORRUPT;
    }
    assert_int_not_equal(stuck, 0);
}

static enum form compact_form_of(uint64_t *keys, uint32_t count)
{
    keel_spine *spine = NULL;
    assert_int_equal(reader_open_spine(&spine, (keel_shape){0}, READ_COMPACT), KEEL_OK);
    struct rows rows;
    rows_init(&rows, &spine->shape, 0);
    rows.field[FIELD_KEY] = (struct cells){.ints = keys};
    struct pile pile;
    pile_init(&pile, spine_payer(spine, BLOCK_WORKSPACE), NULL, 0);
    struct layout layout;
    assert_int_equal(layout_choose(&layout, &spine->shape, &pile, &rows, FIELD_KEY, 0, count),
                     KEEL_OK);
    pile_clear(&pile);
    keel_spine_free(spine);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_is_read_and_merged),
        cmocka_unit_test(a_merge_that_cannot_advance_is_refused),
        cmocka_unit_test(keys_out_of_order_are_not_elias_fano),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
