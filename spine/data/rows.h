/* Rows being worked on: an array for each field, of 64-bit integers or of borrowed bytes.
 *
 * An integer field with one value in every row is only noted, not filled in. Most times and diffs
 * are like that, and then cost nothing to decode, sort, gather or encode. */
#ifndef KEEL_SPINE_DATA_ROWS_H
#define KEEL_SPINE_DATA_ROWS_H

#include "alloc/scratch.h"
#include "spine/data/shape.h"
#include "spine/kernels/kernels.h"

/* After the shape's own fields, rows may have these to order the composition of equal updates. */
enum {
    EXTRA_EPOCH,
    EXTRA_STORED_TIME,
    EXTRA_FIELDS
};

struct cells {
    union {
        uint64_t *ints;
        keel_datum *bytes;
    };
    uint64_t value;
    size_t size; /* Of every cell of bytes, or 0 if that is not known. */
    bool constant;
};

struct rows {
    const struct shape *shape;
    size_t count;
    size_t capacity;
    unsigned fields;
    size_t shared_key_bytes; /* All keys are known to share this many leading bytes. */
    bool keys_repeat;        /* If false, rows that were appended together have distinct keys. */
    struct cells field[MAX_FIELDS + EXTRA_FIELDS];
};

void rows_init(struct rows *rows, const struct shape *shape, unsigned extra_fields);

/* Makes room for `more` rows after `count`. */
keel_status rows_reserve(struct rows *rows, struct scratch *scratch, size_t more);

/* To append, give each field its new cells with one of these, and then raise `count`. */
uint64_t *rows_append_ints(struct rows *rows, unsigned field);
keel_datum *rows_append_bytes(struct rows *rows, unsigned field, size_t size);
void rows_append_constant(struct rows *rows, unsigned field, size_t count, uint64_t value);

/* Appends one field of `from`'s rows `order[0..count)`. */
void rows_append_gathered(struct rows *rows, unsigned field, const struct rows *from,
                          const uint32_t *order, size_t count, struct lookahead *ahead);

/* Of the rows from `first` on, leaves at the front of one field those at `first + kept[i]`, which
 * ascend. */
void rows_keep(struct rows *rows, unsigned field, size_t first, const uint32_t *kept, size_t count);

void rows_drop_front(struct rows *rows, size_t count);

/* Shows all the rows as the host's columns. `spare` has rows_lend_words() for each row. */
size_t rows_lend_words(const struct shape *shape);
keel_updates rows_lend(struct rows *rows, uint64_t *spare);

static inline keel_column column_slice(keel_column column, size_t first)
{
    return (keel_column){.u64 = column.u64 ? column.u64 + first : NULL,
                         .i64 = column.i64 ? column.i64 + first : NULL,
                         .bytes = column.bytes ? column.bytes + first : NULL};
}

/* Some of the updates that rows_lend() gave. */
SPECIALISED keel_updates updates_slice(const struct shape *shape, const keel_updates *updates,
                                       size_t first, size_t count)
{
    return (keel_updates){
        .count = count,
        .keys = column_slice(updates->keys, first),
        .vals = column_slice(updates->vals, first),
        .times = updates->times + first * shape->stated.time_dims,
        .diffs = column_slice(updates->diffs, first * max_size(shape->stated.diff_lanes, 1)),
    };
}

static inline uint64_t cells_int(const struct cells *cells, size_t row)
{
    return cells->constant ? cells->value : cells->ints[row];
}

static inline keel_datum rows_cell(const struct rows *rows, unsigned field, size_t row)
{
    const struct cells *cells = &rows->field[field];
    if (shape_is_bytes(rows->shape, field))
        return cells->bytes[row];
    return datum_int(cells_int(cells, row));
}

static inline struct pair rows_pair(const struct rows *rows, size_t row)
{
    return (struct pair){rows_cell(rows, FIELD_KEY, row), rows_cell(rows, FIELD_VAL, row)};
}

static inline keel_time rows_time(const struct rows *rows, size_t row)
{
    keel_time time = {{0}};
    for (unsigned field = FIELD_TIME; field < rows->shape->first_diff; field++)
        time.at[field - FIELD_TIME] = rows_cell(rows, field, row).u64;
    return time;
}

#endif
