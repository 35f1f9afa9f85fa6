#include "diffs.h"

#include <string.h>

enum {
    FOLD_BYTES = 256, /* The longest diff of any kind but DIFF_APPEND. */
    VARIABLE_LANES = 11,
};

static bool compose(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer);
static bool is_zero(void *context, keel_datum diff);
static uint64_t digest(void *context, keel_datum diff);

#define HOST_TYPE(kind, ...)                                                                       \
    {                                                                                              \
        KEEL_DIFF_TYPE_DEFAULTS, .compose = compose, .is_zero = is_zero, .context = &kinds[kind],  \
                                 __VA_ARGS__                                                       \
    }

static struct kind {
    size_t lane_bytes; /* Zero unless it is a vector of wrapping integers. */
    keel_diff_type type;
} kinds[DIFF_KINDS] = {
    [DIFF_I64] = {8, {.name = "i64", .size = 8, .commutative = true, .exact = true}},
    [DIFF_VECTOR] = {8, {.name = "vector", .size = 24, .commutative = true, .exact = true}},
    [DIFF_FIXED] = {4, HOST_TYPE(DIFF_FIXED, .name = "fixed", .size = 12, .commutative = true,
                                 .exact = true)},
    [DIFF_VARIABLE] = {1, HOST_TYPE(DIFF_VARIABLE, .name = "variable", .commutative = true,
                                    .exact = true)},
    [DIFF_DIGEST] = {8, HOST_TYPE(DIFF_DIGEST, .name = "digest", .size = 16, .commutative = true,
                                  .digest = digest)},
    [DIFF_FLOAT] = {0, HOST_TYPE(DIFF_FLOAT, .name = "float", .size = 8, .commutative = true)},
    [DIFF_LAST] = {0, HOST_TYPE(DIFF_LAST, .name = "last", .size = 8, .exact = true)},
    [DIFF_APPEND] = {0, HOST_TYPE(DIFF_APPEND, .name = "append", .exact = true)},
};

/* Lanes are little-endian, as on every machine that Keel supports. */
static uint64_t lane_load(const void *at, size_t bytes)
{
    uint64_t lane = 0;
    memcpy(&lane, at, bytes);
    return lane;
}

static void lane_store(void *at, size_t bytes, uint64_t lane)
{
    memcpy(at, &lane, bytes);
}

static double float_load(const void *at)
{
    double value = 0;
    memcpy(&value, at, sizeof value);
    return value;
}

static void float_store(void *at, double value)
{
    memcpy(at, &value, sizeof value);
}

static size_t trimmed_size(const unsigned char *diff, size_t size, enum diff_kind kind)
{
    while (kind == DIFF_VARIABLE && size > 0 && diff[size - 1] == 0)
        size--;
    return size;
}

static void copy(unsigned char *to, keel_datum from)
{
    if (from.size > 0)
        memcpy(to, from.data, from.size);
}

static bool compose(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    enum diff_kind kind = (enum diff_kind)((struct kind *)context - kinds);
    unsigned char folded[FOLD_BYTES];
    if (kind != DIFF_APPEND) {
        copy(folded, older);
        older = keel_bytes(folded, diff_fold(folded, older.size, newer, kind));
        newer.size = 0;
    }
    unsigned char *result = keel_diff_reserve(out, older.size + newer.size);
    if (!result)
        return false;
    copy(result, older);
    copy(result + older.size, newer);
    return true;
}

static bool is_zero(void *context, keel_datum diff)
{
    return diff_vanishes(diff, (enum diff_kind)((struct kind *)context - kinds));
}

/* Reads whole words, so that UBSan sees a diff that is lent without its promised alignment. */
static uint64_t digest(void *context, keel_datum diff)
{
    (void)context;
    const uint64_t *lanes = diff.data;
    return lanes[0] + 1000003 * lanes[1];
}

const char *diff_name(enum diff_kind kind)
{
    return kinds[kind].type.name;
}

const keel_diff_type *diff_type(enum diff_kind kind)
{
    return kinds[kind].type.compose ? &kinds[kind].type : NULL;
}

void diff_set_shape(keel_shape *shape, enum diff_kind kind)
{
    shape->diff = diff_type(kind);
    shape->diff_lanes = shape->diff ? 0 : (unsigned)(diff_size(kind) / sizeof(int64_t));
}

size_t diff_size(enum diff_kind kind)
{
    return kinds[kind].type.size;
}

bool diff_is_ordered(enum diff_kind kind)
{
    return !kinds[kind].type.commutative;
}

bool diff_has_sums(enum diff_kind kind)
{
    return kinds[kind].lane_bytes > 0;
}

bool diff_allows_strong_check(enum diff_kind kind)
{
    return !diff_type(kind) || kinds[kind].type.digest;
}

/* Mostly +1, so that columns are constant; sometimes of any width. */
static uint64_t random_lane(struct rng *rng)
{
    if (!rng_one_in(rng, 4))
        return 1;
    if (!rng_one_in(rng, 16))
        return rng_below(rng, 5) - 2;
    uint64_t shift = rng_below(rng, 64);
    return rng_next(rng) >> shift;
}

size_t diff_random(unsigned char *out, enum diff_kind kind, struct rng *rng)
{
    size_t size = diff_size(kind) ? diff_size(kind) : rng_below(rng, VARIABLE_LANES + 1);
    size_t lane = kinds[kind].lane_bytes;
    if (kind == DIFF_FLOAT) {
        /* Whole numbers, so that every grouping happens to agree and answers can be compared. */
        float_store(out, (double)rng_below(rng, 7) - 3);
    } else if (kind == DIFF_LAST) {
        lane_store(out, size, rng_below(rng, 50));
    } else if (kind == DIFF_APPEND) {
        for (size_t at = 0; at < size; at++)
            out[at] = (unsigned char)rng_next(rng);
    } else {
        for (size_t at = 0; at < size; at += lane)
            lane_store(out + at, lane, random_lane(rng));
    }
    return trimmed_size(out, size, kind);
}

void diff_negate(unsigned char *diff, size_t size, enum diff_kind kind)
{
    size_t lane = kinds[kind].lane_bytes;
    if (kind == DIFF_FLOAT)
        float_store(diff, 0 - float_load(diff));
    for (size_t at = 0; lane > 0 && at < size; at += lane)
        lane_store(diff + at, lane, 0 - lane_load(diff + at, lane));
}

size_t diff_fold(unsigned char *older, size_t size, keel_datum newer, enum diff_kind kind)
{
    const unsigned char *added = newer.data;
    size_t lane = kinds[kind].lane_bytes;
    if (kind == DIFF_APPEND) {
        copy(older + size, newer);
        return size + newer.size;
    }
    for (; size < newer.size; size++)
        older[size] = 0;
    if (kind == DIFF_FLOAT)
        float_store(older, float_load(older) + float_load(added));
    if (kind == DIFF_LAST && !diff_vanishes(newer, kind))
        copy(older, newer);
    for (size_t at = 0; lane > 0 && at < newer.size; at += lane)
        lane_store(older + at, lane, lane_load(older + at, lane) + lane_load(added + at, lane));
    return trimmed_size(older, size, kind);
}

bool diff_vanishes(keel_datum diff, enum diff_kind kind)
{
    const unsigned char *bytes = diff.data;
    for (size_t at = 0; at < diff.size; at++) {
        if (bytes[at] != 0 || kind == DIFF_APPEND)
            return false;
    }
    return true;
}
