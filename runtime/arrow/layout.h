/* A host's layout, checked against a shape, with the defaults filled in. */
#ifndef KEEL_RUNTIME_ARROW_LAYOUT_H
#define KEEL_RUNTIME_ARROW_LAYOUT_H

#include "alloc/scratch.h"
#include "runtime/arrow/type.h"
#include "spine/data/shape.h"

struct arrow_column {
    const char *name;
    struct arrow_type type;
    keel_field_kind nulls;
    bool descending;
};

enum arrow_encoding {
    ENCODED_AS_NUMBER,
    ENCODED_AS_BYTES,
    ENCODED_AS_TUPLE,
    ENCODED_AS_WORDS, /* Times and built-in diffs: `words` for each update. */
};

/* The columns of the key, the value, the time or the diff. */
struct arrow_part {
    struct arrow_column *columns;
    size_t count;
    enum arrow_encoding encoding;
    unsigned words;
    size_t fixed_bytes; /* Of the encoding, or 0. */
    bool is_optional;
};

enum {
    PART_KEY,
    PART_VAL,
    PART_TIME,
    PART_DIFF,
    PARTS
};

struct arrow_layout {
    struct arrow_part parts[PARTS];
};

/* `theirs` may be NULL. Default names begin with `prefix`. All that it keeps is in `scratch`. */
keel_status arrow_layout_init(struct arrow_layout *layout, struct scratch *scratch,
                              const struct shape *shape, const keel_arrow_layout *theirs,
                              const char *prefix);

/* Fails if two columns of some layouts have one name. */
keel_status arrow_check_names(const struct arrow_layout *layouts, size_t count);

/* Fail unless the column's type can hold a value. */
keel_status arrow_check_integer(const struct arrow_column *column, uint64_t value, bool is_signed,
                                size_t row);
keel_status arrow_check_bytes(const struct arrow_column *column, keel_datum bytes, size_t row);

/* A cell of the column, with no value yet. */
static inline keel_field arrow_empty_cell(const struct arrow_column *column)
{
    return (keel_field){.kind = arrow_field_kind(&column->type) | column->nulls,
                        .descending = column->descending};
}

#define COLUMN_FAIL(status, column, format, ...)                                                   \
    FAIL(status, "column \"%.200s\" " format, (column)->name, __VA_ARGS__)

#endif
