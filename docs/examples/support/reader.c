/* Reads `src dst [...] time` lines as people and spreadsheets write them.
 *
 * A space, tab, comma or semicolon ends `src` and `dst`. The kinds that did so are then the only
 * separators in the rest of that line, so `1;2;3,5` has the time 3.5, and `1,2,3 500` is refused
 * and not read as 500. Before the first data line, one that does not look like data is a title or
 * a header. After it, every line is data, blank or a comment. */
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "console.h"
#include "stream.h"

#define MAX_LINE_BYTES (1 << 20)
#define MAX_TITLE_LINES 100
#define SEPARATORS " \t,;"
#define DIGITS "0123456789"

/* Columns count from 1. */
struct fields {
    char *src, *dst, *last; /* `last` is the last that is not empty. */
    size_t last_column;
    size_t count; /* With empty ones. */
    size_t numbers;
    size_t time_heading, id_heading; /* The last columns that a header would name so, or zero. */
};

struct reader {
    const char *path;
    FILE *file;
    decimal step;
    uint64_t line_number;
    uint64_t titles;
    uint64_t suspect_title; /* The first title with a digit in it, which may be bad data. */
    struct fields previous; /* The last title or data line. Its text is gone. */
    struct stream stream;
};

__attribute__((format(printf, 2, 3), noreturn)) static void refuse(const struct reader *reader,
                                                                   const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    for (char *c = cause; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    }
    die("%s: line %" PRIu64 ": %s", reader->path, reader->line_number, cause);
}

/* Reads up to LF, CRLF or CR. False at the end of the file. */
static bool read_line(char *line, struct reader *reader)
{
    size_t size = 0;
    int c;
    reader->line_number++;
    while ((c = getc_unlocked(reader->file)) != EOF && c != '\n' && c != '\r') {
        if (c == '\0')
            refuse(reader, "a zero byte; if the file is UTF-16 or compressed, save it as UTF-8");
        if (size == MAX_LINE_BYTES)
            refuse(reader, "longer than %d bytes", MAX_LINE_BYTES);
        line[size++] = (char)c;
    }
    line[size] = '\0';
    if (c == '\r' && (c = getc_unlocked(reader->file)) != '\n')
        ungetc(c, reader->file);
    if (c == EOF && ferror(reader->file))
        die("cannot read %s: %s", reader->path, strerror(errno));
    return c != EOF || size > 0;
}

/* Turns byte-order marks and no-break spaces into spaces. */
static void blank_invisibles(char *line)
{
    static const char *const invisibles[] = {"\xef\xbb\xbf", "\xc2\xa0"};
    for (size_t i = 0; i < sizeof invisibles / sizeof *invisibles; i++) {
        for (char *at = line; (at = strstr(at, invisibles[i]));)
            memset(at, ' ', strlen(invisibles[i]));
    }
}

/* A spreadsheet's error, such as #REF! or #N/A, is a bad field and no comment. */
static bool starts_comment(const char *text)
{
    if (*text != '#')
        return *text == '%' || (text[0] == '/' && text[1] == '/');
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
static char *take_field(char **rest, char *separator, const char *separators)
{
    char *start = *rest + strspn(*rest, " "), *end = closing_quote(start), *next;
    if (end) {
        start++;
        next = end + 1;
    } else {
        /* A comment may follow a number; within text, a # is text. */
        char *past_number = start + strspn(start, DIGITS ".,eE+- \t");
        end = start + strcspn(start, separators);
        if (past_number > start && past_number < end && starts_comment(past_number) &&
            strchr(" \t", past_number[-1]))
            end = past_number - 1;
        next = end;
    }

    size_t blanks = strspn(next, " \t");
    char *after = next + blanks;
    if ((*after == ',' || *after == ';') && strchr(separators, *after)) {
        *separator = *after;
        *rest = after + 1 + strspn(after + 1, " \t");
    } else {
        *separator = blanks && !memchr(next, ' ', blanks) ? '\t' : ' ';
        bool more = *after ? !(blanks && starts_comment(after)) : *separator == '\t';
        *rest = more ? after : NULL;
    }
    return trim(start, end);
}

static bool is_one_of(const char *field, const char *const *names)
{
    while (*names && strcasecmp(field, *names) != 0)
        names++;
    return *names != NULL;
}

static bool is_number(const char *field)
{
    decimal value;
    return parse_decimal(&value, field) != PARSED_NO_NUMBER;
}

static struct fields split_fields(char *line)
{
    struct fields fields = {.dst = "", .last = ""};
    char used[4] = ""; /* What ended src and dst. Where spaces separate, so do tabs. */
    while (line) {
        char separator;
        char *field = take_field(&line, &separator, fields.count < 2 ? SEPARATORS : used);
        if (fields.count < 2) {
            *(fields.count == 0 ? &fields.src : &fields.dst) = field;
            used[fields.count] = separator;
            used[2] = strchr(used, ' ') ? '\t' : '\0';
        }
        fields.count++;
        fields.numbers += is_number(field);
        if (*field) {
            fields.last = field;
            fields.last_column = fields.count;
        }
        if (is_one_of(field, (const char *[]){"time", "timestamp", "ts", NULL}))
            fields.time_heading = fields.count;
        if (is_one_of(field, (const char *[]){"src", "source", "dst", "target", NULL}))
            fields.id_heading = fields.count;
    }
    return fields;
}

/* A damaged first line must be refused like any other, and not pass for a title. */
static bool looks_like_data(const struct fields *fields)
{
    return (is_number(fields->src) && is_number(fields->dst)) ||
           (fields->numbers >= 2 && fields->numbers + 1 >= fields->last_column);
}

static void check_header(const struct reader *reader, const struct fields *data)
{
    const struct fields *header = &reader->previous;
    if (header->time_heading && header->id_heading && header->last_column == data->last_column &&
        (header->id_heading > 2 || header->time_heading != header->last_column))
        refuse(reader, "the header above has another order of columns than src dst [...] time");
}

/* An id that went through a float, such as 12.0, is good unless digits may have been lost. */
static bool parse_float_id(uint64_t *id, const char *field)
{
    decimal value = 0, written = 1;
    for (const char *c = field; *c && !strchr("eE", *c) && written < DECIMAL_ONE; c++)
        written *= strchr(DIGITS, *c) ? 10 : 1;
    if (parse_decimal(&value, field) != PARSED_EXACTLY || value < 0 || value % DECIMAL_ONE != 0)
        return false;
    value /= DECIMAL_ONE;
    *id = (uint64_t)value;
    return value < written && value < (decimal)1 << DBL_MANT_DIG;
}

static uint64_t read_id(const struct reader *reader, const char *name, const char *field)
{
    uint64_t id = 0;
    enum parsed parsed = parse_unsigned(&id, field + (*field == '+'));
    if (*field == '\0')
        refuse(reader, "%s is missing", name);
    if (parsed == PARSED_TOO_LARGE)
        refuse(reader, "%s '%.40s' is above the largest id, %" PRIu64, name, field, UINT64_MAX);
    if (parsed != PARSED_EXACTLY && !parse_float_id(&id, field))
        refuse(reader, "%s '%.40s' is not an unsigned integer", name, field);
    return id;
}

/* Rewrites a decimal comma as a point, unless it could as well set off thousands. */
static void accept_decimal_comma(const struct reader *reader, char *field)
{
    char *digits = field + strspn(field, "+-");
    size_t whole = strspn(digits, DIGITS);
    char *comma = digits + whole;
    if (*comma != ',')
        return;
    size_t fraction = strspn(comma + 1, DIGITS);
    if (whole >= 1 && whole <= 3 && *digits != '0' && fraction == 3)
        refuse(reader,
               "time '%.40s' is ambiguous; write no comma in it, and a point for a fraction",
               field);
    if (comma[1 + fraction] == '\0')
        *comma = '.';
}

static int64_t read_step(const struct reader *reader, char *field)
{
    decimal time = 0;
    int64_t step = 0;
    accept_decimal_comma(reader, field);
    enum parsed parsed = parse_decimal(&time, field);
    if (parsed == PARSED_NO_NUMBER)
        refuse(reader, "time '%.40s' is not a number of seconds", field);
    if (parsed == PARSED_TOO_LARGE)
        refuse(reader, "time '%.40s' is not between -1e20 and 1e20", field);
    if (!decimal_floor_divide(&step, time, reader->step))
        refuse(reader, "the step of time '%.40s' passes 63 bits; give a larger --step", field);
    return step;
}

static void add_data(struct reader *reader, const struct fields *fields)
{
    if (reader->stream.steps == 0)
        check_header(reader, fields);
    struct line line = {.src = read_id(reader, "src", fields->src)};
    line.dst = read_id(reader, "dst", fields->dst);
    size_t time_column =
        reader->stream.steps ? reader->previous.last_column : reader->previous.time_heading;
    bool time_is_empty = fields->last_column < time_column && fields->count >= time_column;
    if (fields->last_column < 3 || time_is_empty)
        refuse(reader, "time is missing; a line is src dst [...] time");
    line.step = read_step(reader, fields->last);
    if (!stream_add(&reader->stream, line))
        refuse(
            reader,
            "time '%.40s' makes the file span over %d steps; correct it, or give a larger --step",
            fields->last, MAX_STEPS);
}

static void take_line(struct reader *reader, char *line)
{
    blank_invisibles(line);
    line += strspn(line, " \t");
    if (starts_comment(line + (*line == '"')))
        return;
    bool may_be_title = reader->stream.steps == 0 && reader->titles < MAX_TITLE_LINES;
    bool has_digit = may_be_title && strpbrk(line, DIGITS);
    struct fields fields = split_fields(line);
    if (fields.last_column == 0)
        return;
    if (may_be_title && !looks_like_data(&fields)) {
        reader->titles++;
        if (has_digit && !reader->suspect_title)
            reader->suspect_title = reader->line_number;
    } else {
        add_data(reader, &fields);
    }
    reader->previous = fields;
}

/* Titles with digits in them are the one guess that could lose data, so none is made in silence. */
static void account_for_titles(struct reader *reader)
{
    if (!reader->suspect_title)
        return;
    reader->line_number = reader->suspect_title;
    if (reader->stream.steps == 0)
        refuse(reader, "neither this line nor any other is src dst [...] time, with integer ids");
    warn_user("%s: line %" PRIu64 " is not data, and was taken for a title or header", reader->path,
              reader->suspect_title);
}

struct stream stream_read(const char *path, decimal step)
{
    static char line[MAX_LINE_BYTES + 1];
    bool piped = strcmp(path, "-") == 0;
    struct reader reader = {.path = piped ? "standard input" : path,
                            .file = piped ? stdin : fopen(path, "r"),
                            .step = step};
    if (!reader.file)
        die("cannot open %s: %s", path, strerror(errno));
    while (read_line(line, &reader)) {
        take_line(&reader, line);
        if (reader.line_number % 65536 == 0)
            show_progress("reading line", reader.line_number, 0);
    }
    fclose(reader.file);
    account_for_titles(&reader);
    stream_sort(&reader.stream);
    return reader.stream;
}
