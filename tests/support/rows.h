/* The naive model's only data structure: a list of updates, which it sorts when asked. */
#ifndef KEEL_TESTS_ROWS_H
#define KEEL_TESTS_ROWS_H

#include "antichain.h"
#include "diffs.h"

struct row {
    size_t key; /* Indexes into the domains. */
    size_t val;
    keel_time time;
    /* Rows that come to the same time compose by `age`, then `writer`, then position. */
    uint64_t age;
    unsigned writer;
    size_t position;
    size_t diff_offset;
    size_t diff_size;
};

struct rows {
    struct row *at;
    size_t count;
    size_t capacity;
    unsigned char *diffs;
    size_t diff_bytes;
    size_t diff_capacity;
};

/* Appends `row` with a copy of `diff`, which must not be lent by `rows` itself. */
void rows_add(struct rows *rows, struct row row, keel_datum diff);
keel_datum rows_diff(const struct rows *rows, size_t index);
void rows_clear(struct rows *rows);
void rows_free(struct rows *rows);

/* Orders rows by key, value and time. */
int row_compare(const struct row *left, const struct row *right);

/* Sorts, composes equal rows, and drops zeros. */
void rows_consolidate(struct rows *rows, enum diff_kind kind);

/* In sorted rows, the index of the first at or after the pair. */
size_t rows_seek(const struct rows *rows, size_t key, size_t val);

#endif
