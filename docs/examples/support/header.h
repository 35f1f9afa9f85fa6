/* Finds the columns of src, dst and time by their names, and tells a header from a title. */
#ifndef EXAMPLES_HEADER_H
#define EXAMPLES_HEADER_H

#include <stdint.h>

#include "fields.h"

enum role {
    ROLE_SRC,
    ROLE_DST,
    ROLE_TIME,
    ROLES
};

/* A line above the data, read as if it were the header. Columns count from 1. */
struct header {
    uint64_t line_number;
    char delimiter;
    bool in_comment;
    size_t count, last_column; /* As in struct fields. */
    size_t known_names;        /* Zero if the line cannot be a header. */
    size_t columns[ROLES];
    bool ids_guessed;  /* Src and dst are the first two of several columns with unknown names. */
    const char *fault; /* Why no data can be read under this header, or NULL. */
};

/* For a comment, `text` is what follows its mark. */
struct header header_parse(const char *text, bool in_comment);

/* Whether `header` is the header of the data line `line`, and not prose with a known word in it. */
bool header_fits(const struct header *header, const char *line);

/* Splits a data line as the header was split, if that gives its columns. A zeroed header will do.
 */
struct fields header_split(const struct header *header, const char *line);

/* The column of the time in `fields`, or zero if they cannot be matched with the header's names. */
size_t header_time_column(const struct header *header, const struct fields *fields);

/* How many of the src, dst and time in `line` are numbers. */
size_t header_count_numbers(const struct header *header, const char *line);

bool header_reads_column(const struct header *header, size_t column);

#endif
