/* Order-preserving encodings. They reach stores, so they never change. */
#include <keel/encode.h>

#include <math.h>
#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)
#define QUIET_NAN_BITS UINT64_C(0x7ff8000000000000)

uint64_t keel_encode_i64(int64_t value)
{
    return (uint64_t)value ^ SIGN_BIT;
}

int64_t keel_decode_i64(uint64_t code)
{
    return (int64_t)(code ^ SIGN_BIT);
}

/* A double's bits order its magnitude, so negative ones are inverted and the rest put above. */
uint64_t keel_encode_f64(double value)
{
    uint64_t bits = 0;
    if (isnan(value))
        bits = QUIET_NAN_BITS;
    else if (value != 0)
        memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

double keel_decode_f64(uint64_t code)
{
    uint64_t bits = code & SIGN_BIT ? code ^ SIGN_BIT : ~code;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
