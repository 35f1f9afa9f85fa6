#include "decimal.h"

#include <string.h>

#define DIGITS "0123456789"
#define PLACES 18
#define FAR_EXPONENT 10000000 /* Further than any text has digits. */

static bool take_sign(const char **text)
{
    bool negative = **text == '-';
    *text += negative || **text == '+';
    return negative;
}

enum parsed parse_unsigned(uint64_t *value, const char *text)
{
    if (*text == '\0' || text[strspn(text, DIGITS)] != '\0')
        return PARSED_NO_NUMBER;
    for (*value = 0; *text; text++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text - '0', value))
            return PARSED_TOO_LARGE;
    }
    return PARSED_EXACTLY;
}

/* Reads what follows the digits: nothing, or an exponent. */
static bool parse_exponent(long *exponent, const char *text)
{
    *exponent = 0;
    if (*text != 'e' && *text != 'E')
        return *text == '\0';
    text++;
    bool negative = take_sign(&text);
    uint64_t size = 0;
    enum parsed parsed = parse_unsigned(&size, text);
    if (parsed == PARSED_TOO_LARGE || size > FAR_EXPONENT)
        size = FAR_EXPONENT;
    *exponent = negative ? -(long)size : (long)size;
    return parsed != PARSED_NO_NUMBER;
}

static bool append_digit(decimal *value, int digit)
{
    const decimal limit = DECIMAL_ONE * DECIMAL_ONE * 10;
    if (*value >= limit)
        return false;
    *value = *value * 10 + digit;
    return true;
}

enum parsed parse_decimal(decimal *value, const char *text)
{
    bool negative = take_sign(&text);
    size_t whole = strspn(text, DIGITS);
    bool point = text[whole] == '.';
    size_t fraction = point ? strspn(text + whole + 1, DIGITS) : 0;
    const char *end = text + whole + point + fraction;
    long exponent;
    if (whole + fraction == 0 || !parse_exponent(&exponent, end))
        return PARSED_NO_NUMBER;

    long to_keep = (long)whole + exponent + PLACES;
    bool dropped = false;
    for (*value = 0; text < end; text++) {
        if (*text == '.')
            continue;
        if (to_keep-- <= 0)
            dropped |= *text != '0';
        else if (!append_digit(value, *text - '0'))
            return PARSED_TOO_LARGE;
    }
    for (; to_keep > 0 && *value != 0; to_keep--) {
        if (!append_digit(value, 0))
            return PARSED_TOO_LARGE;
    }
    if (negative)
        *value = -*value - dropped;
    return dropped ? PARSED_ROUNDED_DOWN : PARSED_EXACTLY;
}

bool is_number(const char *text)
{
    decimal value;
    return parse_decimal(&value, text) != PARSED_NO_NUMBER;
}

bool decimal_floor_divide(int64_t *quotient, decimal value, decimal divisor)
{
    decimal floor = value / divisor - (value % divisor < 0);
    *quotient = (int64_t)floor;
    return floor >= INT64_MIN && floor <= INT64_MAX;
}
