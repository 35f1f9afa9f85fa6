/* Order-preserving encodings. They reach stores, so they never change.
 *
 * In a tuple, a field of bytes has each zero written as 00 FF, and ends with 00 00. So the end
 * sorts before any byte, and no field's encoding begins another's. Given that, inverting every bit
 * of a descending field reverses its order exactly. A field that may be NULL begins with a mark,
 * which is never inverted, and a NULL number is that mark and zeros. */
#include "alloc/error.h"

#include <keel/encode.h>

#include <math.h>
#include <string.h>

#define SIGN_BIT (UINT64_C(1) << 63)
#define QUIET_NAN_BITS UINT64_C(0x7ff8000000000000)

enum {
    AFTER_ZERO = 0xff,
    AT_END = 0x00,
    NULL_FIRST = 0,
    NOT_NULL = 1,
    NULL_LAST = 2,
    WIDE_BYTES = 16,
    NULLABLE = KEEL_FIELD_NULLS_FIRST | KEEL_FIELD_NULLS_LAST,
};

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

/* Counts what it is given, and stores it unless `bytes` is NULL. */
struct output {
    unsigned char *bytes;
    size_t size;
};

struct input {
    const unsigned char *bytes;
    size_t left;
};

static void put(struct output *out, uint64_t byte)
{
    if (out->bytes)
        out->bytes[out->size] = (unsigned char)byte;
    out->size++;
}

static unsigned char inversion(const keel_field *field)
{
    return field->descending ? 0xff : 0;
}

static unsigned base_kind(const keel_field *field)
{
    return (unsigned)field->kind & ~(unsigned)(NULLABLE | KEEL_FIELD_IS_NULL);
}

static size_t number_bytes(const keel_field *field)
{
    unsigned kind = base_kind(field);
    if (kind == KEEL_FIELD_BYTES)
        return 0;
    return kind == KEEL_FIELD_I128 || kind == KEEL_FIELD_U128 ? WIDE_BYTES : 8;
}

static unsigned char null_mark(const keel_field *field)
{
    return field->kind & KEEL_FIELD_NULLS_FIRST ? NULL_FIRST : NULL_LAST;
}

static void put_word(struct output *out, uint64_t code, unsigned char invert)
{
    for (int shift = 56; shift >= 0; shift -= 8)
        put(out, code >> shift ^ invert);
}

static uint64_t wide_sign(const keel_field *field)
{
    return base_kind(field) == KEEL_FIELD_I128 ? SIGN_BIT : 0;
}

static void encode_number(struct output *out, const keel_field *field)
{
    unsigned kind = base_kind(field);
    uint64_t words[2] = {kind == KEEL_FIELD_I64   ? keel_encode_i64(field->i64)
                         : kind == KEEL_FIELD_F64 ? keel_encode_f64(field->f64)
                                                  : field->u64};
    if (number_bytes(field) == WIDE_BYTES) {
        memcpy(words, field->bytes.data, WIDE_BYTES);
        put_word(out, words[1] ^ wide_sign(field), inversion(field));
    }
    put_word(out, words[0], inversion(field));
}

static void encode_bytes(struct output *out, const keel_field *field)
{
    unsigned char invert = inversion(field);
    const unsigned char *bytes = field->bytes.data;
    for (size_t i = 0; i < field->bytes.size; i++) {
        put(out, bytes[i] ^ invert);
        if (bytes[i] == 0)
            put(out, AFTER_ZERO ^ invert);
    }
    put(out, invert);
    put(out, AT_END ^ invert);
}

static void encode_field(struct output *out, const keel_field *field)
{
    if (field->kind & KEEL_FIELD_IS_NULL) {
        put(out, null_mark(field));
        for (size_t i = 0; i < number_bytes(field); i++)
            put(out, 0);
        return;
    }
    if (field->kind & (unsigned)NULLABLE)
        put(out, NOT_NULL);
    (number_bytes(field) != 0 ? encode_number : encode_bytes)(out, field);
}

static keel_status check_kind(const keel_field *fields, size_t index)
{
    unsigned nulls = fields[index].kind & (unsigned)NULLABLE;
    if (nulls == 0 && fields[index].kind & KEEL_FIELD_IS_NULL &&
        base_kind(&fields[index]) <= KEEL_FIELD_U128)
        return FAIL(KEEL_E_ARGUMENT,
                    "field %zu is NULL, and its kind does not say where NULL sorts", index);
    if (base_kind(&fields[index]) > KEEL_FIELD_U128 || nulls == NULLABLE)
        return FAIL(KEEL_E_ARGUMENT, "field %zu has the unknown kind %u", index,
                    (unsigned)fields[index].kind);
    return KEEL_OK;
}

static keel_status check_value(const keel_field *field, size_t index)
{
    if (field->kind & KEEL_FIELD_IS_NULL || number_bytes(field) == sizeof(uint64_t))
        return KEEL_OK;
    if (!field->bytes.data && field->bytes.size > 0)
        return FAIL(KEEL_E_ARGUMENT, "field %zu has a size and no bytes", index);
    if (number_bytes(field) == WIDE_BYTES && field->bytes.size != WIDE_BYTES)
        return FAIL(KEEL_E_ARGUMENT, "field %zu is a 128-bit integer, and has %zu bytes", index,
                    (size_t)field->bytes.size);
    return KEEL_OK;
}

static keel_status check_room(size_t size, const void *buffer, size_t capacity)
{
    if (size > capacity)
        return FAIL(KEEL_E_LIMIT, "the tuple needs a buffer of %zu bytes, not %zu", size, capacity);
    if (size > 0 && !buffer)
        return FAIL(KEEL_E_ARGUMENT, "the buffer for the tuple is null");
    return KEEL_OK;
}

keel_status keel_encode_tuple(keel_datum *tuple, void *buffer, size_t capacity,
                              const keel_field *fields, size_t count)
{
    REQUIRE(tuple);
    if (count > 0)
        REQUIRE(fields);
    struct output out = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(check_kind(fields, i));
        TRY(check_value(&fields[i], i));
        encode_field(&out, &fields[i]);
    }
    if (out.size > capacity)
        *tuple = (keel_datum){.size = out.size};
    TRY(check_room(out.size, buffer, capacity));

    out = (struct output){.bytes = buffer};
    for (size_t i = 0; i < count; i++)
        encode_field(&out, &fields[i]);
    *tuple = (keel_datum){.data = buffer, .size = out.size};
    return KEEL_OK;
}

static unsigned char take(struct input *in, const keel_field *field)
{
    in->left--;
    return *in->bytes++ ^ inversion(field);
}

static uint64_t take_word(struct input *in, const keel_field *field)
{
    uint64_t code = 0;
    for (size_t i = 0; i < sizeof code; i++)
        code = code << 8 | take(in, field);
    return code;
}

static void decode_wide(keel_field *field, struct output *out, struct input *in, uint64_t high)
{
    uint64_t words[2] = {take_word(in, field), high ^ wide_sign(field)};
    if (out->bytes)
        field->bytes =
            (keel_datum){memcpy(out->bytes + out->size, words, WIDE_BYTES), {WIDE_BYTES}};
    out->size += WIDE_BYTES;
}

static bool decode_number(keel_field *field, struct output *out, struct input *in)
{
    if (in->left < number_bytes(field))
        return false;
    unsigned kind = base_kind(field);
    uint64_t code = take_word(in, field);
    if (kind == KEEL_FIELD_I64)
        field->i64 = keel_decode_i64(code);
    else if (kind == KEEL_FIELD_F64)
        field->f64 = keel_decode_f64(code);
    else if (kind == KEEL_FIELD_U64)
        field->u64 = code;
    else
        decode_wide(field, out, in, code);
    return true;
}

/* Leaves the value zero. */
static bool decode_null(keel_field *field, struct input *in)
{
    static const unsigned char zeros[WIDE_BYTES];
    size_t size = number_bytes(field);
    if (in->left < size || memcmp(in->bytes, zeros, size) != 0)
        return false;
    *in = (struct input){in->bytes + size, in->left - size};
    field->kind |= KEEL_FIELD_IS_NULL;
    field->bytes = (keel_datum){0};
    return true;
}

static bool decode_bytes(keel_field *field, struct output *out, struct input *in)
{
    size_t start = out->size;
    while (in->left >= 2) {
        unsigned char byte = take(in, field);
        unsigned char mark = byte == 0 ? take(in, field) : AFTER_ZERO;
        if (mark != AFTER_ZERO) {
            field->bytes.data = out->bytes ? out->bytes + start : (const void *)"";
            field->bytes.size = out->size - start;
            return mark == AT_END;
        }
        put(out, byte);
    }
    return false;
}

static bool decode_field(keel_field *field, struct output *out, struct input *in)
{
    if (field->kind & (unsigned)NULLABLE) {
        if (in->left == 0)
            return false;
        in->left--;
        unsigned char mark = *in->bytes++;
        if (mark != NOT_NULL)
            return mark == null_mark(field) && decode_null(field, in);
        field->kind &= ~(unsigned)KEEL_FIELD_IS_NULL;
    }
    return (number_bytes(field) != 0 ? decode_number : decode_bytes)(field, out, in);
}

keel_status keel_decode_tuple(keel_field *fields, size_t count, void *buffer, size_t capacity,
                              keel_datum tuple)
{
    if (count == 0)
        return KEEL_OK;
    REQUIRE(fields);
    REQUIRE(tuple.data);

    /* A first pass that stores nothing, so that a failure changes nothing. */
    struct input in = {tuple.data, tuple.size};
    struct output out = {0};
    for (size_t i = 0; i < count; i++) {
        TRY(check_kind(fields, i));
        keel_field trial = fields[i];
        if (!decode_field(&trial, &out, &in))
            return FAIL(KEEL_E_ARGUMENT, "field %zu of the tuple is cut short, or of another kind",
                        i);
    }
    TRY(check_room(out.size, buffer, capacity));

    in = (struct input){tuple.data, tuple.size};
    out = (struct output){.bytes = buffer};
    for (size_t i = 0; i < count; i++)
        decode_field(&fields[i], &out, &in);
    return KEEL_OK;
}
