/* Exact decimal numbers. In floating point 0.3 / 0.1 is below 3, and nanoseconds since 1970 do not
 * fit at all. */
#ifndef EXAMPLES_DECIMAL_H
#define EXAMPLES_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

/* A number of 10^-18ths, smaller than 10^20 either way. */
typedef __int128 decimal;
#define DECIMAL_ONE ((decimal)1000000000000000000)

enum parsed {
    PARSED_EXACTLY,
    PARSED_ROUNDED_DOWN,
    PARSED_TOO_LARGE,
    PARSED_NO_NUMBER,
};

/* Reads all of `text`, such as -12.5 or 1.08e9. */
enum parsed parse_decimal(decimal *value, const char *text);

bool is_number(const char *text);

/* Reads all of `text` as digits. */
enum parsed parse_unsigned(uint64_t *value, const char *text);

/* floor(value / divisor) for a positive divisor; false if that does not fit. */
bool decimal_floor_divide(int64_t *quotient, decimal value, decimal divisor);

#endif
