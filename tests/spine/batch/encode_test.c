#include <keel/encode.h>

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const int64_t integers[] = {INT64_MIN, INT64_MIN + 1, -256, -1, 0, 1, 255, 256, INT64_MAX};
static const double doubles[] = {-INFINITY,    -DBL_MAX, -1.5, -1,  -DBL_MIN, -DBL_TRUE_MIN, 0,
                                 DBL_TRUE_MIN, DBL_MIN,  1,    1.5, DBL_MAX,  INFINITY};

static void integers_keep_their_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(integers); i++) {
        assert_true(keel_decode_i64(keel_encode_i64(integers[i])) == integers[i]);
        assert_true(i == 0 || keel_encode_i64(integers[i - 1]) < keel_encode_i64(integers[i]));
    }
}

static void doubles_keep_their_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(doubles); i++) {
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_keep_their_order),
        cmocka_unit_test(doubles_keep_their_order),
        cmocka_unit_test(zeros_are_one_key_and_so_are_nans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
