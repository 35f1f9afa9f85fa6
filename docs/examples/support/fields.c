#include "fields.h"

#include <string.h>

#define SEPARATORS " " DELIMITERS

/* A spreadsheet's error, such as #REF! or #N/A, is a bad field and no comment. */
bool starts_comment(const char *text)
{
    if (*text != '#')
        return *text == '%' || strncmp(text, "//", 2) == 0 || strncmp(text, "```", 3) == 0;
    static const char *const errors[] = {"N/A",   "REF!", "VALUE!", "DIV/0!",
                                         "NAME?", "NUM!", "NULL!"};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (strncmp(text + 1, errors[i], strlen(errors[i])) == 0)
            return false;
    }
    return true;
}

/* Where the quotation that `text` opens is closed, or NULL. A doubled quote stays inside. */
static char *closing_quote(char *text)
{
    if (*text != '"' && *text != '\'')
        return NULL;
    char *end = strchr(text + 1, *text);
    while (end && end[1] == *text)
        end = strchr(end + 2, *text);
    return end && strchr(SEPARATORS, end[1]) ? end : NULL;
}

static char *trim(char *start, char *end)
{
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    return start + strspn(start, " \t");
}

/* Cuts off one field. Sets `*rest` to what follows, or NULL, and `*separator` to what came between:
 * a space only if there was nothing else. */
static char *take_field(char **rest, char *separator, const char *separators, char delimiter)
{
    char *start = *rest + strspn(*rest, " "), *end = closing_quote(start), *next;
    if (end) {
        start++;
        next = end + 1;
    } else {
        /* A comment may follow a number; within text, a # is text. */
        char *past_number = start + strspn(start, "0123456789.,eE+- \t");
        end = start + strcspn(start, separators);
        if (past_number > start && past_number < end && starts_comment(past_number) &&
            strchr(" \t", past_number[-1]))
            end = past_number - 1;
        next = end;
    }

    const char *blank = delimiter == '\t' ? " " : " \t";
    size_t blanks = strspn(next, blank);
    char *after = next + blanks;
    if (*after && strchr(separators, *after)) {
        *separator = *after;
        *rest = after + 1 + strspn(after + 1, blank);
    } else {
        *separator = blanks && !memchr(next, ' ', blanks) ? '\t' : ' ';
        bool more = *after ? !(blanks && starts_comment(after)) : *separator == '\t';
        *rest = more ? after : NULL;
    }
    return trim(start, end);
}

struct fields split_fields(const char *line, char delimiter)
{
    static char text[MAX_LINE_BYTES + 1], *starts[MAX_LINE_BYTES + 1];
    line += delimiter == '\t' ? 0 : strspn(line, " \t");
    memcpy(text, line, strlen(line) + 1);

    struct fields fields = {.at = starts};
    char separators[4] = {delimiter};
    for (char *rest = text; rest;) {
        char separator;
        bool learning = delimiter == ANY_SEPARATOR && fields.count < 2;
        char *field = take_field(&rest, &separator, learning ? SEPARATORS : separators, delimiter);
        if (learning) {
            separators[fields.count] = separator;
            /* Where spaces separate, so do tabs. */
            separators[2] = strchr(separators, ' ') ? '\t' : '\0';
        }
        fields.at[fields.count++] = field;
        if (*field)
            fields.last_column = fields.count;
    }
    return fields;
}

char *field_at(const struct fields *fields, size_t column)
{
    return column >= 1 && column <= fields->count ? fields->at[column - 1] : "";
}
