/* merge_two_way(), written once. A file for x86-64 defines CONDITIONAL_MOVES before it includes
 * this. */
#ifndef KEEL_SPINE_KERNELS_TWO_WAY_LOOP_H
#define KEEL_SPINE_KERNELS_TWO_WAY_LOOP_H

#include "spine/kernels/kernels.h"

enum {
    MERGE_LANES = 4, /* Each step waits for the one before, so independent parts go side by side. */
    LONG_LANE_ROWS = TWO_WAY_ROWS / MERGE_LANES,
    LINE_CELLS = CACHE_LINE / sizeof(uint64_t),
};

/* How many of the first `count` merged rows come from `a`, which wins ties. */
SPECIALISED size_t merge_path(struct cells_in a, struct cells_in b, size_t count)
{
    size_t low = count - min_size(count, b.count);
    size_t left = min_size(count, a.count) - low + 1;
    for (size_t half = left / 2; half > 0; left -= half, half = left / 2)
        low += half & (0 - (size_t)(a.keys[low + half - 1] <= b.keys[count - low - half]));
    return low;
}

/* The index may lie past the end. */
SPECIALISED void prefetch_cell(const uint64_t *cells, size_t index)
{
    __builtin_prefetch((const void *)((uintptr_t)cells + index * sizeof *cells));
}

/* Of the block of rows after this one, brings in the part that matches `row` of this one's lanes.
 */
SPECIALISED void prefetch_next(const uint64_t *out, const uint64_t *a, const uint64_t *b,
                               size_t row, size_t lane_rows)
{
    prefetch_cell(a, MERGE_LANES / 2 * (lane_rows + row));
    prefetch_cell(b, MERGE_LANES / 2 * (lane_rows + row));
    prefetch_cell(out, MERGE_LANES * (lane_rows + row));
    prefetch_cell(out, MERGE_LANES * (lane_rows + row) + LINE_CELLS);
}

/* Writes a row of a lane, of whose predecessors `*in_a` came from `a`. */
SPECIALISED void merge_row(struct cells_out out, struct cells_in a, struct cells_in b, size_t row,
                           size_t lane_start, size_t *in_a, bool vals)
{
    size_t at = lane_start + row;
    ptrdiff_t in_b = (ptrdiff_t)(row - *in_a); /* From the start of the lane. */
    const uint64_t *b_key = b.keys + lane_start + in_b;
    const uint64_t *b_val = vals ? b.vals + lane_start + in_b : b_key;
    uint64_t key = a.keys[*in_a];
    uint64_t val = vals ? a.vals[*in_a] : 0;
#ifdef CONDITIONAL_MOVES /* Compilers would make a branch of this, which is wrong half the time.   \
                          */
    __asm__("cmp %[key], %[b_key]\n\t"
            "cmovb %[b_key], %[key]\n\t"
            "cmovb %[b_val], %[val]\n\t"
            "sbb $-1, %[in_a]"
            : [key] "+&r"(key), [val] "+&r"(val), [in_a] "+r"(*in_a)
            : [b_key] "m"(*b_key), [b_val] "m"(*b_val)
            : "cc");
#else
    bool from_b = *b_key < key;
    key = from_b ? *b_key : key;
    val = vals && from_b ? *b_val : val;
    *in_a += !from_b;
#endif
    out.keys[at] = key;
    if (vals)
        out.vals[at] = val;
}

static inline struct cells_in skip_in(struct cells_in in, size_t rows)
{
    return (struct cells_in){in.keys + rows, in.vals ? in.vals + rows : NULL, in.count - rows};
}

/* Merges the first `lanes * lane_rows` rows, and returns how many came from `a`. */
SPECIALISED size_t merge_lanes(struct cells_out out, struct cells_in a, struct cells_in b,
                               size_t lanes, size_t lane_rows, bool vals)
{
    size_t in_a[MERGE_LANES] = {0};
#pragma GCC unroll 4
    for (size_t lane = 1; lane < lanes; lane++)
        in_a[lane] = merge_path(a, b, lane * lane_rows);
#pragma GCC unroll 1
    for (size_t row = 0; row < lane_rows; row++) {
        if (lanes == MERGE_LANES && row % (2 * LINE_CELLS / MERGE_LANES) == 0) {
            prefetch_next(out.keys, a.keys, b.keys, row, lane_rows);
            if (vals)
                prefetch_next(out.vals, a.vals, b.vals, row, lane_rows);
        }
#pragma GCC unroll 4
        for (size_t lane = 0; lane < lanes; lane++)
            merge_row(out, a, b, row, lane * lane_rows, &in_a[lane], vals);
    }
    return in_a[lanes - 1];
}

/* Kept out of line, where its loop has every register. */
__attribute__((noinline, unused)) static size_t
merge_long(const struct cells_out *out, const struct cells_in *a, const struct cells_in *b)
{
    return a->vals ? merge_lanes(*out, *a, *b, MERGE_LANES, LONG_LANE_ROWS, true)
                   : merge_lanes(*out, *a, *b, MERGE_LANES, LONG_LANE_ROWS, false);
}

static inline size_t loop_merge_two_way(struct cells_out out, struct cells_in a, struct cells_in b,
                                        size_t count)
{
    size_t a_count = a.count;
    while (count > 0) {
        size_t rows = 1;
        size_t from_a = 0;
        if (count >= TWO_WAY_ROWS) {
            rows = TWO_WAY_ROWS;
            from_a = merge_long(&out, &a, &b);
        } else if (count >= MERGE_LANES) {
            rows = count / MERGE_LANES * MERGE_LANES;
            from_a = merge_lanes(out, a, b, MERGE_LANES, count / MERGE_LANES, a.vals);
        } else {
            from_a = merge_lanes(out, a, b, 1, 1, a.vals);
        }
        out = cells_from(out, rows);
        a = skip_in(a, from_a);
        b = skip_in(b, rows - from_a);
        count -= rows;
    }
    return a_count - a.count;
}

#endif
