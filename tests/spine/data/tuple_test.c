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

static void assert_ascend_and_come_back(const keel_field *fields, size_t count, size_t size)
{
    unsigned char bytes[2][ROOM] = {{0}};
    for (size_t i = 0; i < count; i++) {
        keel_datum tuple;
        memset(bytes[i % 2], 0, ROOM);
        assert_int_equal(keel_encode_tuple(&tuple, bytes[i % 2], ROOM, &fields[i], 1), KEEL_OK);
        assert_true(size == 0 || tuple.size == size);
        assert_true(i == 0 || memcmp(bytes[(i - 1) % 2], bytes[i % 2], ROOM) < 0);

        char buffer[ROOM];
        keel_field back = fields[(i + 1) % count];
        assert_int_equal(keel_decode_tuple(&back, 1, buffer, ROOM, tuple), KEEL_OK);
        assert_int_equal(back.kind, fields[i].kind);
        assert_int_equal(back.bytes.size, fields[i].bytes.size);
        assert_memory_equal(back.bytes.data, fields[i].bytes.data, back.bytes.size);
        tuple.size--;
        assert_int_equal(keel_decode_tuple(&back, 1, buffer, ROOM, tuple), KEEL_E_ARGUMENT);
    }
}

static void wide_integers_and_nulls_keep_their_order(void **state)
{
    (void)state;
    const uint64_t top = UINT64_C(1) << 63;
    const uint64_t ascending[][2] = {
        {0, top}, {UINT64_MAX, top}, {0, UINT64_MAX}, {UINT64_MAX, UINT64_MAX},
        {0, 0},   {top, 0},          {0, 1},          {UINT64_MAX, top - 1}};
    enum {
        COUNT = COUNT_OF(ascending)
    };
    for (unsigned choice = 0; choice < 8; choice++) {
        bool descending = choice & 1, last = choice & 2, is_unsigned = choice & 4;
        keel_field_kind nulls = last ? KEEL_FIELD_NULLS_LAST : KEEL_FIELD_NULLS_FIRST;
        keel_field_kind kind = (is_unsigned ? KEEL_FIELD_U128 : KEEL_FIELD_I128) | nulls;
        keel_field fields[COUNT + 1];
        fields[last ? COUNT : 0] =
            (keel_field){kind | KEEL_FIELD_IS_NULL, descending, .bytes = {0}};
        for (size_t i = 0; i < COUNT; i++) {
            size_t rank = (descending ? COUNT - 1 - i : i) + (is_unsigned ? COUNT / 2 : 0);
            fields[i + !last] =
                (keel_field){kind, descending, .bytes = keel_bytes(ascending[rank % COUNT], 16)};
        }
        assert_ascend_and_come_back(fields, COUNT + 1, 17);

        keel_field texts[2];
        texts[last] =
            (keel_field){KEEL_FIELD_BYTES | nulls | KEEL_FIELD_IS_NULL, descending, .bytes = {0}};
        texts[!last] = (keel_field){KEEL_FIELD_BYTES | nulls, descending, .bytes = keel_text("")};
        assert_ascend_and_come_back(texts, 2, 0);
    }
}

static void stored_nulls_and_wide_integers_keep_their_bytes(void **state)
{
    (void)state;
    keel_field fields[] = {
        {KEEL_FIELD_BYTES | KEEL_FIELD_NULLS_FIRST | KEEL_FIELD_IS_NULL, true, .u64 = 9},
        {KEEL_FIELD_U64 | KEEL_FIELD_NULLS_LAST | KEEL_FIELD_IS_NULL, true, .u64 = 9},
        {KEEL_FIELD_I128 | KEEL_FIELD_NULLS_LAST, .bytes = keel_bytes((uint64_t[]){2, 1}, 16)},
    };
    static const unsigned char stored[] = {0, 2, [10] = 1, 0x80, [18] = 1, [26] = 2};
    char buffer[ROOM];
    keel_datum tuple;
    assert_int_equal(keel_encode_tuple(&tuple, buffer, ROOM, fields, COUNT_OF(fields)), KEEL_OK);
    assert_int_equal(tuple.size, sizeof stored);
    assert_memory_equal(buffer, stored, sizeof stored);

    const keel_field_kind wrong[] = {KEEL_FIELD_IS_NULL, KEEL_FIELD_U128,
                                     KEEL_FIELD_NULLS_FIRST | KEEL_FIELD_NULLS_LAST, 0x800};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(
            keel_encode_tuple(&tuple, buffer, ROOM, &(keel_field){.kind = wrong[i]}, 1),
            KEEL_E_ARGUMENT);
    keel_field other = {.kind = KEEL_FIELD_BYTES | KEEL_FIELD_NULLS_LAST};
    assert_int_equal(keel_decode_tuple(&other, 1, buffer, ROOM, keel_bytes(stored, sizeof stored)),
                     KEEL_E_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_keep_their_order),
        cmocka_unit_test(doubles_keep_their_order),
        cmocka_unit_test(zeros_are_one_key_and_so_are_nans),
        cmocka_unit_test(tuples_sort_as_their_fields_and_come_back),
        cmocka_unit_test(stored_tuples_keep_their_bytes),
        cmocka_unit_test(wide_integers_and_nulls_keep_their_order),
        cmocka_unit_test(stored_nulls_and_wide_integers_keep_their_bytes),
        cmocka_unit_test(a_short_buffer_is_left_alone_and_the_size_given),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
