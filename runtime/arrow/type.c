#include "runtime/arrow/type.h"

#include "alloc/util.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DECIMAL_DIGITS = 38
};

/* A format that ends in a colon is followed by a time zone. */
static const struct known_type {
    char format[5];
    unsigned char storage;
    unsigned char width;
} known_types[] = {
    {"n", ARROW_NULLS, 0},     {"b", ARROW_BITS, 0},      {"C", ARROW_UNSIGNED, 1},
    {"S", ARROW_UNSIGNED, 2},  {"I", ARROW_UNSIGNED, 4},  {"L", ARROW_UNSIGNED, 8},
    {"c", ARROW_SIGNED, 1},    {"s", ARROW_SIGNED, 2},    {"i", ARROW_SIGNED, 4},
    {"l", ARROW_SIGNED, 8},    {"f", ARROW_FLOAT, 4},     {"g", ARROW_FLOAT, 8},
    {"z", ARROW_OFFSETS, 4},   {"Z", ARROW_OFFSETS, 8},   {"u", ARROW_OFFSETS, 4},
    {"U", ARROW_OFFSETS, 8},   {"vz", ARROW_VIEWS, 16},   {"vu", ARROW_VIEWS, 16},
    {"tdD", ARROW_SIGNED, 4},  {"tdm", ARROW_SIGNED, 8},  {"tts", ARROW_SIGNED, 4},
    {"ttm", ARROW_SIGNED, 4},  {"ttu", ARROW_SIGNED, 8},  {"ttn", ARROW_SIGNED, 8},
    {"tDs", ARROW_SIGNED, 8},  {"tDm", ARROW_SIGNED, 8},  {"tDu", ARROW_SIGNED, 8},
    {"tDn", ARROW_SIGNED, 8},  {"tss:", ARROW_SIGNED, 8}, {"tsm:", ARROW_SIGNED, 8},
    {"tsu:", ARROW_SIGNED, 8}, {"tsn:", ARROW_SIGNED, 8},
};

static void parse_decimal(struct arrow_type *type, const char *text)
{
    char *rest = NULL;
    type->precision = strtol(text, &rest, 10);
    if (*rest != ',' || type->precision < 1 || type->precision > MAX_DECIMAL_DIGITS)
        return;
    type->scale = strtol(rest + 1, &rest, 10);
    type->width = 2 * sizeof(uint64_t);
    if (!*rest || strcmp(rest, ",128") == 0)
        type->storage = ARROW_DECIMAL;
}

static void parse_width(struct arrow_type *type, const char *text, enum arrow_storage storage)
{
    char *rest = NULL;
    type->width = strtoul(text, &rest, 10);
    if (!*rest && type->width - 1 < KEEL_MAX_RECORD_BYTES)
        type->storage = storage;
}

struct arrow_type arrow_type_of(const char *format)
{
    struct arrow_type type = {.format = format ? format : ""};
    format = type.format;
    for (const struct known_type *known = known_types; known < known_types + COUNT_OF(known_types);
         known++) {
        if (strncmp(format, known->format, sizeof known->format - 1) == 0) {
            type.storage = known->storage;
            type.width = known->width;
            type.is_text = arrow_is_bytes(&type) && strpbrk(format, "uU");
        }
    }
    if (strncmp(format, "d:", 2) == 0)
        parse_decimal(&type, format + 2);
    else if (strncmp(format, "w:", 2) == 0)
        parse_width(&type, format + 2, ARROW_FIXED_BYTES);
    else if (strncmp(format, "+w:", 3) == 0)
        parse_width(&type, format + 3, ARROW_LIST);
    return type;
}

keel_field_kind arrow_field_kind(const struct arrow_type *type)
{
    switch (type->storage) {
    case ARROW_SIGNED:
        return KEEL_FIELD_I64;
    case ARROW_FLOAT:
        return KEEL_FIELD_F64;
    case ARROW_DECIMAL:
        return KEEL_FIELD_I128;
    default:
        return arrow_is_bytes(type) ? KEEL_FIELD_BYTES : KEEL_FIELD_U64;
    }
}

bool arrow_type_takes(const struct arrow_type *ours, const struct arrow_type *theirs)
{
    if (theirs->storage == ARROW_NULLS)
        return true;
    if (arrow_is_bytes(ours))
        return arrow_is_bytes(theirs);
    if (ours->format[0] == 't' || theirs->format[0] == 't') /* One kind and unit, in any zone. */
        return theirs->storage == ours->storage && strncmp(ours->format, theirs->format, 3) == 0;
    if (arrow_is_integer(ours))
        return arrow_is_integer(theirs);
    return theirs->storage == ours->storage && theirs->width <= ours->width &&
           theirs->scale == ours->scale && theirs->precision <= ours->precision;
}

bool arrow_holds(const struct arrow_type *type, uint64_t value, bool is_signed)
{
    bool negative = is_signed && (int64_t)value < 0;
    if (type->storage == ARROW_SIGNED)
        return bit_width(negative ? ~value : value) < 8 * type->width;
    return !negative && bit_width(value) <= (type->storage == ARROW_BITS ? 1 : 8 * type->width);
}
