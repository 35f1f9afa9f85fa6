/* merge_pairs(), written once. A file for x86-64 defines CONDITIONAL_MOVES before it includes this.
 */
#ifndef KEEL_SPINE_KERNELS_PAIRS_LOOP_H
#define KEEL_SPINE_KERNELS_PAIRS_LOOP_H

#include "spine/kernels/kernels.h"

enum {
    PAIR_LANES = 4, /* Each step waits for the one before, so independent parts go side by side. */
    PAIR_LOOKAHEAD_ROWS = 4
};

/* What is left of the two inputs, as rows of the same columns. */
struct halves {
    size_t a;
    size_t a_end;
    size_t b;
    size_t b_end;
};

SPECIALISED bool pair_less(struct cells_out in, size_t row, size_t other)
{
    __extension__ typedef unsigned __int128 wide;
    return ((wide)in.keys[row] << 64 | in.vals[row]) <
           ((wide)in.keys[other] << 64 | in.vals[other]);
}

/* Where the first input stands after `count` merged rows. */
SPECIALISED size_t pair_path(struct cells_out in, struct halves left, size_t count)
{
    size_t low = left.a + count - min_size(count, left.b_end - left.b);
    size_t span = left.a + min_size(count, left.a_end - left.a) - low + 1;
    size_t sum = left.a + left.b + count;
    for (size_t half = span / 2; half > 0; span -= half, half = span / 2)
        low += half & ((size_t)pair_less(in, sum - low - half, low + half - 1) - 1);
    return low;
}

/* Writes the lesser of rows `*a` and `b` to row `at`. */
SPECIALISED void pair_step(struct cells_out out, size_t at, struct cells_out in, size_t *a,
                           size_t b)
{
    uint64_t key = in.keys[*a];
    uint64_t val = in.vals[*a];
#ifdef CONDITIONAL_MOVES
    uint64_t spare = in.vals[b];
    __asm__("cmp %[val], %[spare]\n\t"
            "mov %[b_key], %[spare]\n\t"
            "sbb %[key], %[spare]\n\t"
            "cmovb %[b_key], %[key]\n\t"
            "cmovb %[b_val], %[val]\n\t"
            "sbb $-1, %[a]"
            : [key] "+&r"(key), [val] "+&r"(val), [spare] "+&r"(spare), [a] "+r"(*a)
            : [b_key] "m"(in.keys[b]), [b_val] "m"(in.vals[b])
            : "cc");
#else
    bool from_b = pair_less(in, b, *a);
    key = from_b ? in.keys[b] : key;
    val = from_b ? in.vals[b] : val;
    *a += !from_b;
#endif
    out.keys[at] = key;
    out.vals[at] = val;
}

/* Merges `lanes * lane_rows` rows, before the last of which neither input runs out. */
SPECIALISED void pair_lanes(struct cells_out out, struct cells_out in, struct halves *left,
                            size_t lanes, size_t lane_rows, struct lookahead *ahead)
{
    size_t a[PAIR_LANES] = {left->a};
#pragma GCC unroll 4
    for (size_t lane = 1; lane < lanes; lane++)
        a[lane] = pair_path(in, *left, lane * lane_rows);
    size_t sum = left->a + left->b;
#pragma GCC unroll 1
    for (size_t row = 0; row < lane_rows; row++) {
        if (row % PAIR_LOOKAHEAD_ROWS == 0)
            lookahead_step(ahead);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < lanes; lane++) {
            size_t at = lane * lane_rows + row;
            pair_step(out, at, in, &a[lane], sum + at - a[lane]);
        }
    }
    sum += lanes * lane_rows;
    /* Only rows that are out of order could lead past either end. */
    left->a = max_size(min_size(a[lanes - 1], left->a_end), sum - min_size(sum, left->b_end));
    left->b = sum - left->a;
}

/* How many of the rows [first, end) are less than row `other`, or if `ties` no greater. */
SPECIALISED size_t pairs_before(struct cells_out in, size_t first, size_t end, size_t other,
                                bool ties)
{
    size_t low = first;
    for (size_t span = end - first + 1, half = span / 2; half > 0; span -= half, half = span / 2) {
        size_t row = low + half - 1;
        low += half & (0 - (size_t)(ties ? !pair_less(in, other, row) : pair_less(in, row, other)));
    }
    return low - first;
}

static inline void loop_merge_pairs(struct cells_out out, struct cells_out in, size_t cut,
                                    size_t count, struct lookahead *ahead)
{
    struct halves left = {0, cut, cut, count};
    size_t mixed = pair_less(in, count - 1, cut - 1)
                       ? count - cut + pairs_before(in, 0, cut, count - 1, true)
                       : cut + pairs_before(in, cut, count, cut - 1, false);
    size_t done = 0;
    for (; mixed - done >= PAIR_LANES * PAIR_LANE_ROWS; done += PAIR_LANES * PAIR_LANE_ROWS)
        pair_lanes(cells_from(out, done), in, &left, PAIR_LANES, PAIR_LANE_ROWS, ahead);
    size_t lane_rows = (mixed - done) / PAIR_LANES;
    pair_lanes(cells_from(out, done), in, &left, PAIR_LANES, lane_rows, ahead);
    done += PAIR_LANES * lane_rows;
    pair_lanes(cells_from(out, done), in, &left, 1, mixed - done, NULL);
    cells_copy(cells_from(out, mixed), cells_from(in, left.a), cut - left.a);
    cells_copy(cells_from(out, mixed + cut - left.a), cells_from(in, left.b), count - left.b);
}

#endif
