#include "rows.h"

#include "heap.h"

#include <string.h>

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

/* Each diff starts at a multiple of 8, so that lanes can be read in place. */
static size_t reserve_diff(struct rows *rows, size_t size)
{
    size_t offset = (rows->diff_bytes + 7) / 8 * 8;
    rows->diff_bytes = offset + size;
    rows->diffs = heap_grow(rows->diffs, &rows->diff_capacity, rows->diff_bytes, 1);
    return offset;
}

void rows_add(struct rows *rows, struct row row, keel_datum diff)
{
    row.position = rows->count;
    row.diff_size = diff.size;
    row.diff_offset = reserve_diff(rows, diff.size);
    if (diff.size > 0)
        memcpy(rows->diffs + row.diff_offset, diff.data, diff.size);
    rows->at = heap_grow(rows->at, &rows->capacity, rows->count + 1, sizeof row);
    rows->at[rows->count++] = row;
}

keel_datum rows_diff(const struct rows *rows, size_t index)
{
    const struct row *row = &rows->at[index];
    return (keel_datum){.data = rows->diffs + row->diff_offset, .size = row->diff_size};
}

void rows_clear(struct rows *rows)
{
    rows->count = 0;
    rows->diff_bytes = 0;
}

void rows_free(struct rows *rows)
{
    free(rows->at);
    free(rows->diffs);
    *rows = (struct rows){0};
}

int row_compare(const struct row *left, const struct row *right)
{
    if (left->key != right->key)
        return ORDER(left->key, right->key);
    if (left->val != right->val)
        return ORDER(left->val, right->val);
    return time_compare(left->time, right->time);
}

static int compare_oldest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = row_compare(a, b);
    if (order == 0)
        order = ORDER(a->age, b->age);
    if (order == 0)
        order = ORDER(a->writer, b->writer);
    return order ? order : ORDER(a->position, b->position);
}

static void fold_into_last(struct rows *rows, keel_datum diff, enum diff_kind kind)
{
    struct row *last = &rows->at[rows->count - 1];
    reserve_diff(rows, diff.size);
    last->diff_size = diff_fold(rows->diffs + last->diff_offset, last->diff_size, diff, kind);
    rows->diff_bytes = last->diff_offset + last->diff_size;
}

void rows_consolidate(struct rows *rows, enum diff_kind kind)
{
    if (rows->count == 0)
        return;
    qsort(rows->at, rows->count, sizeof *rows->at, compare_oldest_first);
    struct rows out = {0};
    for (size_t i = 0; i < rows->count;) {
        const struct row *first = &rows->at[i];
        rows_add(&out, *first, rows_diff(rows, i));
        for (i++; i < rows->count && row_compare(first, &rows->at[i]) == 0; i++)
            fold_into_last(&out, rows_diff(rows, i), kind);
        if (diff_vanishes(rows_diff(&out, out.count - 1), kind))
            out.count--;
    }
    rows_free(rows);
    *rows = out;
}

size_t rows_seek(const struct rows *rows, size_t key, size_t val)
{
    size_t low = 0;
    size_t high = rows->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct row *row = &rows->at[middle];
        if (row->key < key || (row->key == key && row->val < val))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
