/* Splits a line of a table as people and spreadsheets write it. */
#ifndef EXAMPLES_FIELDS_H
#define EXAMPLES_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

#define MAX_LINE_BYTES (1 << 20)
#define DELIMITERS "\t;|,"
#define ANY_SEPARATOR '\0'

/* Without their quotes and the blanks around them. Valid until the next split. */
struct fields {
    char **at;
    size_t count;
    size_t last_column; /* Of the last field that is not empty, counting from 1. */
};

/* Each `delimiter`, which is one of DELIMITERS, ends a field.
 *
 * With ANY_SEPARATOR, blanks or a delimiter end the first two fields. The kinds that did so are
 * then the only separators in the rest of the line, so the last field of `1;2;3,5` is `3,5`, and
 * that of `1,2,3 500` is `3 500`. */
struct fields split_fields(const char *line, char delimiter);

/* Columns count from 1. Column 0, and any past the end, is empty. */
char *field_at(const struct fields *fields, size_t column);

bool starts_comment(const char *text);

#endif
