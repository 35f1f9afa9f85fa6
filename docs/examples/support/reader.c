/* Reads `src dst [...] time` lines, or the columns that a header names.
 *
 * Before the first data line, one that does not look like data is a title or a header. After it,
 * every line is data, blank or a comment. */
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "header.h"
#include "stream.h"

#define MAX_TITLE_LINES 100
#define MAX_EXCERPT_BYTES 40
#define DIGITS "0123456789"
#define FAR_FUTURE (100000000000 * DECIMAL_ONE) /* In seconds the year 5138, in ms 1973. */
#define LONG_STEP (1000000 * DECIMAL_ONE)

struct reader {
    const char *path;
    FILE *file;
    decimal step;
    uint64_t line_number;
    /* The lines above the data. A title with a digit in it is suspect: it may be bad data. */
    size_t title_count, suspect_count, candidate_count;
    uint64_t suspects[MAX_TITLE_LINES];
    struct header candidates[MAX_TITLE_LINES];
    struct header header; /* Its `line_number` is zero if there is none. */
    size_t last_title_columns, previous_time_column;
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
    die("%s: line %" PRIu64 ": %s", reader->path, reader->line_number, cause);
}

/* The start of `field` for a message, cut between UTF-8 characters. Valid until the next call. */
static const char *excerpt(const char *field)
{
    static char text[MAX_EXCERPT_BYTES + sizeof "..."];
    size_t size = strnlen(field, MAX_EXCERPT_BYTES);
    while (size > MAX_EXCERPT_BYTES - 3 && (field[size] & 0xc0) == 0x80)
        size--;
    snprintf(text, sizeof text, "%.*s%s", (int)size, field, field[size] ? "..." : "");
    return text;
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
        refuse(reader, "%s '%s' is above the largest id, %" PRIu64, name, excerpt(field),
               UINT64_MAX);
    if (parsed != PARSED_EXACTLY && !parse_float_id(&id, field))
        refuse(reader, "%s '%s' is not an unsigned integer", name, excerpt(field));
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
        refuse(reader, "time '%s' is ambiguous; write no comma in it, and a point for a fraction",
               excerpt(field));
    if (comma[1 + fraction] == '\0')
        *comma = '.';
}

static int64_t read_step(struct reader *reader, char *field)
{
    decimal time = 0;
    int64_t step = 0;
    if (*field == '\0')
        refuse(reader,
               "time is missing; a line is src dst [...] time, unless a header names its columns");
    accept_decimal_comma(reader, field);
    enum parsed parsed = parse_decimal(&time, field);
    if (parsed == PARSED_NO_NUMBER)
        refuse(reader, "time '%s' is not a number of seconds", excerpt(field));
    if (parsed == PARSED_TOO_LARGE)
        refuse(reader, "time '%s' is not between -1e20 and 1e20", excerpt(field));
    if (!decimal_floor_divide(&step, time, reader->step))
        refuse(reader, "the step of time '%s' passes 63 bits; give a larger --step",
               excerpt(field));
    if (reader->stream.steps == 0 && time >= FAR_FUTURE && reader->step < LONG_STEP)
        warn_user("%s: line %" PRIu64 ": time '%s' is too late for seconds since 1970; if it is in "
                  "milliseconds or less, give --step in the same unit",
                  reader->path, reader->line_number, excerpt(field));
    return step;
}

static void add_data(struct reader *reader, const char *src, const char *dst, char *time)
{
    struct line line = {.src = read_id(reader, "src", src)};
    line.dst = read_id(reader, "dst", dst);
    line.step = read_step(reader, time);
    if (!stream_add(&reader->stream, line))
        refuse(reader,
               "time '%s' makes the file span over %d steps; correct it, or give a larger --step",
               excerpt(time), MAX_STEPS);
}

/* With no header the time is the last field, unless the cell below the previous time is empty. */
static void add_by_position(struct reader *reader, const struct fields *fields)
{
    size_t column = fields->last_column, previous = reader->previous_time_column;
    bool missing = column < 3 || (column < previous && fields->count >= previous);
    add_data(reader, field_at(fields, 1), field_at(fields, 2),
             field_at(fields, missing ? 0 : column));
    if (previous == 0 && column == reader->last_title_columns)
        warn_user("%s: no header names a time column, so the last column was taken", reader->path);
    reader->previous_time_column = column;
}

static void add_by_name(struct reader *reader, const struct fields *fields)
{
    const struct header *header = &reader->header;
    size_t time_column = header_time_column(header, fields);
    if (time_column == 0)
        refuse(reader, "%zu fields, but the header on line %" PRIu64 " has %zu",
               fields->last_column, header->line_number, header->last_column);
    add_data(reader, field_at(fields, header->columns[ROLE_SRC]),
             field_at(fields, header->columns[ROLE_DST]), field_at(fields, time_column));
}

/* A damaged first line must be refused like any other, and not pass for a title. */
static bool looks_like_data(const char *line)
{
    struct fields fields = split_fields(line, ANY_SEPARATOR);
    size_t numbers = 0;
    for (size_t i = 0; i < fields.count; i++)
        numbers += is_number(fields.at[i]);
    return (is_number(field_at(&fields, 1)) && is_number(field_at(&fields, 2))) ||
           (numbers >= 2 && numbers + 1 >= fields.last_column);
}

/* Of the lines that could be the header of `line`, the last with the most known names; or NULL. */
static const struct header *best_header(const struct reader *reader, const char *line)
{
    const struct header *best = NULL;
    for (size_t i = 0; i < reader->candidate_count; i++) {
        const struct header *header = &reader->candidates[i];
        if ((!best || header->known_names >= best->known_names) && header_fits(header, line))
            best = header;
    }
    return best;
}

static void adopt_header(struct reader *reader, const struct header *header)
{
    reader->header = *header;
    if (header->fault) {
        reader->line_number = header->line_number;
        refuse(reader, "%s", header->fault);
    }
    if (header->ids_guessed)
        warn_user("%s: line %" PRIu64 " names no src and dst, so columns %zu and %zu were taken",
                  reader->path, header->line_number, header->columns[ROLE_SRC],
                  header->columns[ROLE_DST]);
}

static void note_candidate(struct reader *reader, const char *text, bool in_comment)
{
    struct header header = header_parse(text, in_comment);
    header.line_number = reader->line_number;
    if (header.known_names == 0)
        return;
    /* Comments can be any number, and the one nearest to the data is the likeliest header. */
    reader->candidate_count += reader->candidate_count < MAX_TITLE_LINES;
    reader->candidates[reader->candidate_count - 1] = header;
}

/* Takes a line that has no data above it. Returns false if the data begins with it. */
static bool take_title(struct reader *reader, const char *line)
{
    const struct header *header = best_header(reader, line);
    if (reader->title_count == MAX_TITLE_LINES || looks_like_data(line) ||
        (header && header_count_numbers(header, line) >= 2)) {
        if (header)
            adopt_header(reader, header);
        return false;
    }
    reader->title_count++;
    reader->last_title_columns = split_fields(line, ANY_SEPARATOR).last_column;
    if (strpbrk(line, DIGITS))
        reader->suspects[reader->suspect_count++] = reader->line_number;
    note_candidate(reader, line, false);
    return true;
}

static void take_comment(struct reader *reader, const char *line, const char *comment)
{
    bool above_data = reader->stream.steps == 0;
    const struct header *header = above_data ? best_header(reader, line) : &reader->header;
    /* Where the first column is free text, such as #tag, a row could vanish as a comment. */
    if (header && header->line_number && !header_reads_column(header, 1) &&
        header_count_numbers(header, line) == ROLES)
        refuse(reader, "this could be a comment or data; delete the line, or its first character");
    if (above_data)
        note_candidate(reader, comment + strspn(comment, "#%/"), true);
}

static void take_line(struct reader *reader, char *line)
{
    blank_invisibles(line);
    const char *start = line + strspn(line, " \t");
    start += *start == '"';
    if (starts_comment(start)) {
        take_comment(reader, line, start);
        return;
    }
    bool is_blank = line[strspn(line, " \"'" DELIMITERS)] == '\0';
    if (is_blank || (reader->stream.steps == 0 && take_title(reader, line)))
        return;
    struct fields fields = header_split(&reader->header, line);
    if (reader->header.line_number)
        add_by_name(reader, &fields);
    else
        add_by_position(reader, &fields);
}

/* A suspect title below the header is the one guess that could lose data, so it is reported. */
static void account_for_titles(struct reader *reader)
{
    size_t first = 0;
    while (first < reader->suspect_count && reader->suspects[first] <= reader->header.line_number)
        first++;
    if (first == reader->suspect_count)
        return;
    reader->line_number = reader->suspects[first];
    if (reader->stream.steps == 0)
        refuse(reader, "neither this line nor any other is src dst [...] time, with integer ids "
                       "between spaces, tabs, commas, semicolons or bars");
    warn_user("%s: line %" PRIu64 " is not data, and was taken for a title or header", reader->path,
              reader->line_number);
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
    if (reader.stream.steps == 0)
        warn_user("%s has no lines of data", reader.path);
    stream_sort(&reader.stream);
    return reader.stream;
}
