#include "alloc/utf8.h"

#include <stdint.h>
#include <string.h>

size_t utf8_size(const char *start)
{
    const unsigned char *text = (const unsigned char *)start;
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t size = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t code = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[size] && code <= 0x10ffff && !surrogate ? size : 0;
}

bool utf8_is_valid(const char *text, size_t size)
{
    for (size_t at = 0, step = 1; at < size; at += step) {
        char last[4] = {0}; /* A character that is cut short meets a zero. */
        bool near_end = size - at < sizeof last;
        if ((step = utf8_size(near_end ? memcpy(last, text + at, size - at) : text + at)) == 0)
            return false;
    }
    return true;
}

void utf8_repair(char *text)
{
    while (*text) {
        size_t size = utf8_size(text);
        if (size == 0)
            *text++ = '?';
        text += size;
    }
}
