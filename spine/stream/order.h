/* Putting rows in order, whether they come as sorted runs or in no order at all. */
#ifndef KEEL_SPINE_STREAM_ORDER_H
#define KEEL_SPINE_STREAM_ORDER_H

#include "spine/data/rows.h"

/* Scratch arrays; all zero is empty. */
struct sorter {
    struct lookahead *ahead; /* Optional. */
    size_t capacity;
    uint32_t *order; /* The result: the rows, least first. */
    uint32_t *equal; /* And each position whose row has the same key, value and time as the next. */
    size_t equal_count;
    size_t tie_count; /* Rows that their tags left tied, in the last sort that used tags. */
    bool keys_repeat; /* False only if all the keys differ. */
    uint32_t *list;   /* Free for the caller between sorts. */
    uint64_t *heads;  /* Likewise. */
    uint32_t *tags;
    uint32_t *runs[2];
    uint32_t *bounds;
    int8_t *verdicts;
};

keel_status sorter_reserve(struct sorter *sorter, struct scratch *scratch, size_t rows);

/* Orders `rows`, for which room is reserved, by key, value, time and any extra fields. Stable. */
void sorter_order(struct sorter *sorter, const struct rows *rows);

/* Leaves at the front of `items` those at `kept`, which ascend. */
static inline void order_keep(uint32_t *items, const uint32_t *kept, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        items[i] = items[kept[i]];
}

/* Run i is the rows [bounds[i], bounds[i + 1]). This cuts the runs [first, end), at least two,
 * nearest to the middle of their rows, so that a long run goes through few merges. */
size_t runs_middle(const uint32_t *bounds, size_t first, size_t end);

#endif
