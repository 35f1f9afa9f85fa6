/* Names and paths may hold any bytes, and a message may cut one short. What Keel writes of them is
 * valid UTF-8 all the same. */
#ifndef KEEL_ALLOC_UTF8_H
#define KEEL_ALLOC_UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* The size of the well-formed character at `start`, or zero. */
size_t utf8_size(const char *start);

bool utf8_is_valid(const char *text, size_t size);

/* Writes `?` over each byte that is no part of a well-formed character. */
void utf8_repair(char *text);

#endif
