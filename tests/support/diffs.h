/* One diff type of each kind that Keel tells apart, with the arithmetic to check it by. */
#ifndef KEEL_TESTS_DIFFS_H
#define KEEL_TESTS_DIFFS_H

#include "rng.h"

#include <keel/data.h>

enum diff_kind {
    DIFF_I64,
    DIFF_VECTOR,   /* Three built-in lanes. */
    DIFF_FIXED,    /* The host's: three 32-bit lanes, so that diffs are not aligned to 8. */
    DIFF_VARIABLE, /* The host's: byte lanes, with trailing zeros left off. */
    DIFF_DIGEST,   /* The host's: two 64-bit lanes, summed by a digest. */
    DIFF_FLOAT,    /* A double, with unknown sums. */
    DIFF_LAST,     /* Last writer wins: eight bytes, where zero is no write. */
    DIFF_APPEND,   /* A list of bytes. */
    DIFF_KINDS
};

#define DIFF_RANDOM_BYTES 24 /* The most that diff_random() writes. */

const char *diff_name(enum diff_kind kind);

/* Sets the `diff` and `diff_lanes` of `shape`. */
void diff_set_shape(keel_shape *shape, enum diff_kind kind);

/* NULL for built-in diffs. */
const keel_diff_type *diff_type(enum diff_kind kind);

size_t diff_size(enum diff_kind kind); /* Zero if it varies. */
bool diff_is_ordered(enum diff_kind kind);
bool diff_has_sums(enum diff_kind kind);
bool diff_allows_strong_check(enum diff_kind kind);

/* Writes a diff, now and then a zero, and returns its size. */
size_t diff_random(unsigned char *out, enum diff_kind kind, struct rng *rng);

/* Replaces a diff with its inverse. Ordered kinds have none, and are left as they are. */
void diff_negate(unsigned char *diff, size_t size, enum diff_kind kind);

/* Composes `newer` onto the `size` bytes at `older`, which has room for both, and returns the
 * size of the result. */
size_t diff_fold(unsigned char *older, size_t size, keel_datum newer, enum diff_kind kind);

bool diff_vanishes(keel_datum diff, enum diff_kind kind);

#endif
