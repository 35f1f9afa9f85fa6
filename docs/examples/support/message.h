/* Messages to standard error. They quote files and arguments, which may hold any bytes. */
#ifndef EXAMPLES_MESSAGE_H
#define EXAMPLES_MESSAGE_H

#include <err.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#define MAX_MESSAGE_BYTES 8192

/* Prints the program's name and `text` as one line of valid UTF-8, with a ? for each byte that is
 * no part of a printable character. */
static inline void print_message(const char *text)
{
    char line[MAX_MESSAGE_BYTES];
    snprintf(line, sizeof line, "%s", text);
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), previous = uselocale(utf8);
    for (char *at = line, *end = line + strlen(line); at < end;) {
        wchar_t character = 0;
        size_t size = mbrtowc(&character, at, (size_t)(end - at), &(mbstate_t){0});
        if (size <= (size_t)(end - at) && iswprint((wint_t)character))
            at += size;
        else
            *at++ = '?';
    }
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    warnx("%s", line);
}

#endif
