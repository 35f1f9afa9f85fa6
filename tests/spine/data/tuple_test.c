#include "alloc/util.h"
#include "tests/support/fixture/assertions.h"
#include "tests/support/rng.h"

#include <keel/encode.h>

#include <float.h>
#include <math.h>
#include <string.h>

#define FIELDS 3
#define ROOM 64

static const int64_t integers[] = {INT64_MIN, INT64_MIN + 1, -256, -1, 0, 1, 255, 256, INT64_MAX};
static const double doubles[] = {-INFINITY,    -DBL_MAX, -1.5, -1,  -DBL_MIN, -DBL_TRUE_MIN, 0,
                                 DBL_TRUE_MIN, DBL_MIN,  1,    1.5, DBL_MAX,  INFINITY};

static void integers_keep_their_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(integers); i++) {
        assert_true(keel_decode_i64(keel_encode_i64(integers[i])) == integers[i]);
        assert_true(i == 0 || keel_encode_i64(integers[i - 1]) < keel_encode_i64(integers[i]));
    }
}

static void doubles_keep_their_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(doubles); i++) {
        assert_true(keel_decode_f64(keel_encode_f64(doubles[i])) == doubles[i]);
        assert_true(i == 0 || keel_encode_f64(doubles[i - 1]) < keel_encode_f64(doubles[i]));
    }
}

static void zeros_are_one_key_and_so_are_nans(void **state)
{
    (void)state;
    assert_int_equal(keel_encode_f64(-0.0), keel_encode_f64(0.0));
    assert_int_equal(keel_encode_f64(-NAN), keel_encode_f64(nan("7")));
    assert_true(keel_encode_f64(-NAN) > keel_encode_f64(INFINITY));
    assert_true(isnan(keel_decode_f64(keel_encode_f64(NAN))));
}

/* In order. */
static const keel_datum strings[] = {{"", {0}},        {"\0", {1}}, {"\0\0", {2}}, {"\0\1", {2}},
                                     {"\0\xff", {2}},  {"\1", {1}}, {"a", {1}},    {"a\0", {2}},
                                     {"a\0b", {3}},    {"ab", {2}}, {"\xff", {1}}, {"\xff\0", {2}},
                                     {"\xff\xff", {2}}};
static const uint64_t naturals[] = {0, 1, 255, 256, UINT64_C(1) << 63, UINT64_MAX};

/* Gives the field one of its kind's values, and returns that value's rank. */
static size_t choose_value(keel_field *field, struct rng *rng)
{
    static const size_t choices[] = {COUNT_OF(naturals), COUNT_OF(integers), COUNT_OF(doubles),
                                     COUNT_OF(strings)};
    size_t rank = rng_below(rng, choices[field->kind]);
    if (field->kind == KEEL_FIELD_U64)
        field->u64 = naturals[rank];
    else if (field->kind == KEEL_FIELD_I64)
        field->i64 = integers[rank];
    else if (field->kind == KEEL_FIELD_F64)
        field->f64 = doubles[rank];
    else
        field->bytes = strings[rank];
    return field->descending ? SIZE_MAX - rank : rank;
}

static keel_datum encode(unsigned char buffer[ROOM], const keel_field *fields, size_t count)
{
    keel_datum tuple;
    assert_int_equal(keel_encode_tuple(&tuple, buffer, ROOM, fields, count), KEEL_OK);
    return tuple;
}

static int compare_bytes(keel_datum a, keel_datum b)
{
    int order = memcmp(a.data, b.data, min_size(a.size, b.size));
    return order ? (order > 0) - (order < 0) : compare_u64(a.size, b.size);
}

static void assert_decodes_to(keel_datum tuple, const keel_field fields[FIELDS])
{
    unsigned char buffer[ROOM];
    keel_field back[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        back[i] = (keel_field){fields[i].kind, .descending = fields[i].descending};
    assert_int_equal(keel_decode_tuple(back, FIELDS, buffer, tuple.size, tuple), KEEL_OK);
    for (size_t i = 0; i < FIELDS; i++) {
        if (fields[i].kind == KEEL_FIELD_BYTES)
            assert_int_equal(compare_bytes(back[i].bytes, fields[i].bytes), 0);
        else
            assert_int_equal(back[i].u64, fields[i].u64);
    }
    while (tuple.size-- > 0)
        assert_int_equal(keel_decode_tuple(back, FIELDS, buffer, ROOM, tuple), KEEL_E_ARGUMENT);
}

static void tuples_sort_as_their_fields_and_come_back(void **state)
{
    (void)state;
    struct rng rng = {1};
    for (int round = 0; round < 20000; round++) {
        keel_field a[FIELDS], b[FIELDS];
        int order = 0, first_order = 0;
        for (size_t i = 0; i < FIELDS; i++) {
            a[i] = (keel_field){(keel_field_kind)rng_below(&rng, 4),
                                .descending = rng_one_in(&rng, 2)};
            size_t rank = choose_value(&a[i], &rng);
            b[i] = a[i];
            int field_order =
                rng_one_in(&rng, 2) ? 0 : compare_u64(rank, choose_value(&b[i], &rng));
            order = order ? order : field_order;
            first_order = i == 0 ? order : first_order;
        }
        unsigned char buffers[3][ROOM];
        keel_datum of_a = encode(buffers[0], a, FIELDS), of_b = encode(buffers[1], b, FIELDS);
        assert_int_equal(compare_bytes(of_a, of_b), order);
        assert_decodes_to(of_a, a);

        keel_datum prefix = encode(buffers[2], a, 1);
        of_b.size = min_size(of_b.size, prefix.size);
        assert_int_equal(compare_bytes(prefix, of_b), first_order);
    }
}

static const keel_field sample[] = {{KEEL_FIELD_I64, .i64 = -2},
                                    {KEEL_FIELD_BYTES, .bytes = {"a\0", {2}}},
                                    {KEEL_FIELD_F64, true, .f64 = 1}};
static const char sample_bytes[] = "\x7f\xff\xff\xff\xff\xff\xff\xfe"
                                   "a\0\xff\0\0"
                                   "\x40\x0f\xff\xff\xff\xff\xff\xff";
#define SAMPLE_SIZE (sizeof sample_bytes - 1)

static void stored_tuples_keep_their_bytes(void **state)
{
    (void)state;
    unsigned char buffer[ROOM];
    keel_datum tuple = encode(buffer, sample, FIELDS);
    assert_int_equal(tuple.size, SAMPLE_SIZE);
    assert_memory_equal(tuple.data, sample_bytes, SAMPLE_SIZE);
}

static void a_short_buffer_is_left_alone_and_the_size_given(void **state)
{
    (void)state;
    unsigned char buffer[SAMPLE_SIZE] = {0}, zeros[SAMPLE_SIZE] = {0};
    keel_datum tuple;
    assert_int_equal(keel_encode_tuple(&tuple, NULL, 0, sample, FIELDS), KEEL_E_LIMIT);
    assert_int_equal(tuple.size, SAMPLE_SIZE);
    assert_int_equal(keel_encode_tuple(&tuple, buffer, SAMPLE_SIZE - 1, sample, FIELDS),
                     KEEL_E_LIMIT);
    assert_memory_equal(buffer, zeros, SAMPLE_SIZE);
    assert_int_equal(keel_encode_tuple(&tuple, buffer, SAMPLE_SIZE, sample, FIELDS), KEEL_OK);

    keel_field back[] = {{KEEL_FIELD_I64, .i64 = 5}, {.kind = KEEL_FIELD_BYTES}};
    assert_int_equal(keel_decode_tuple(back, 2, zeros, 1, tuple), KEEL_E_LIMIT);
    assert_int_equal(back[0].i64, 5);
    assert_int_equal(keel_decode_tuple(back, 1, NULL, 0, tuple), KEEL_OK);
    assert_int_equal(back[0].i64, -2);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    unsigned char buffer[ROOM];
    keel_datum tuple, bad_escape = {"a\0\1\0\0", {5}};
    keel_field unknown = {.kind = (keel_field_kind)9},
               text = {KEEL_FIELD_BYTES, .bytes = {NULL, {3}}};
    assert_int_equal(keel_encode_tuple(NULL, buffer, ROOM, sample, 1), KEEL_E_ARGUMENT);
    assert_int_equal(keel_encode_tuple(&tuple, NULL, ROOM, sample, 1), KEEL_E_ARGUMENT);
    assert_int_equal(keel_encode_tuple(&tuple, buffer, ROOM, NULL, 1), KEEL_E_ARGUMENT);
    assert_int_equal(keel_encode_tuple(&tuple, buffer, ROOM, &unknown, 1), KEEL_E_ARGUMENT);
    assert_int_equal(keel_encode_tuple(&tuple, buffer, ROOM, &text, 1), KEEL_E_ARGUMENT);
    assert_int_equal(keel_decode_tuple(&text, 1, buffer, ROOM, text.bytes), KEEL_E_ARGUMENT);
    assert_int_equal(keel_decode_tuple(&text, 1, buffer, ROOM, bad_escape), KEEL_E_ARGUMENT);
    assert_non_null(strstr(keel_error_message(), "field 0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_keep_their_order),
        cmocka_unit_test(doubles_keep_their_order),
        cmocka_unit_test(zeros_are_one_key_and_so_are_nans),
        cmocka_unit_test(tuples_sort_as_their_fields_and_come_back),
        cmocka_unit_test(stored_tuples_keep_their_bytes),
        cmocka_unit_test(a_short_buffer_is_left_alone_and_the_size_given),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
