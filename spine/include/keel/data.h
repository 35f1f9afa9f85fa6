/* What a spine holds: keys, values, times, diffs, and columns of them. */
#ifndef KEEL_DATA_H
#define KEEL_DATA_H

#include <keel/status.h>

KEEL_BEGIN_DECLS

#define KEEL_MAX_TIME_DIMS 4
#define KEEL_MAX_DIFF_LANES 8
#define KEEL_MAX_FRONTIER 1024 /* Elements of one antichain. */
#define KEEL_MAX_WRITERS 1024  /* Parts with updates in one keel_batch_combine(). */
#define KEEL_MAX_NAME 255      /* Bytes in the name of a spine, hold or type. */
#define KEEL_MAX_RECORD_BYTES ((size_t)1 << 30) /* One update's key, value and diff together. */
#define KEEL_MAX_SUM_BYTES 64

/* For `compression`, in a spine's options. */
#define KEEL_COMPRESSION_NONE 0
#define KEEL_COMPRESSION_LZ4 1
#define KEEL_COMPRESSION_ZSTD 2

/* A key, value or diff: an integer with `data` NULL, or `size` bytes at `data`. */
typedef struct keel_datum {
    const void *data;
    union {
        uint64_t u64;
        uint64_t size;
    };
} keel_datum;

/* These build a datum and copy nothing. Any thread; wait-free. */
KEEL_API keel_datum keel_u64(uint64_t value);
KEEL_API keel_datum keel_bytes(const void *data, size_t size);
KEEL_API keel_datum keel_text(const char *text);

/* A time under the product order. Coordinates past the spine's `time_dims` must be zero. */
typedef struct keel_time {
    uint64_t at[KEEL_MAX_TIME_DIMS];
} keel_time;

/* An antichain. A time is beyond it if some element is <= that time; empty means closed.
 *
 * Passed to Keel, its elements are `times[0..count)`, or just `first` when `times` is NULL. They
 * are copied, and dominated ones dropped. Returned by Keel, both are set: `times` is sorted, and
 * borrowed from the handle or callback that it came from.
 *
 * With neither a count nor `times` it is unset, so that nothing is closed by an oversight: a query
 * ignores it, and other calls refuse it. The empty frontier is keel_closed(). */
typedef struct keel_frontier {
    size_t count;
    const keel_time *times;
    keel_time first;
} keel_frontier;

/* These build times and frontiers. keel_frontier_of() borrows `times`. Any thread; wait-free. */
KEEL_API keel_time keel_tick(uint64_t time);
KEEL_API keel_frontier keel_at(uint64_t time);
KEEL_API keel_frontier keel_frontier_of(const keel_time *times, size_t count);
KEEL_API keel_frontier keel_closed(void);

/* Whether `time` is beyond `frontier`. Any thread; wait-free. */
KEEL_API bool keel_time_beyond(keel_time time, keel_frontier frontier);

/* A batch holds the updates whose original times are beyond `lower` and not beyond `upper`. It
 * gives exact answers at times beyond `since`. */
typedef struct keel_description {
    keel_frontier lower;
    keel_frontier upper;
    keel_frontier since;
} keel_description;

/* Where a composition puts its result. */
typedef struct keel_diff_writer keel_diff_writer;

/* Returns room for the `size` bytes of the result, aligned to 8. On NULL, return false from the
 * composition: if the record would pass KEEL_MAX_RECORD_BYTES, the two diffs then stay in
 * rows of their own, and otherwise Keel reports the cause. The last call counts. Only inside
 * `compose`; lock-free. */
KEEL_API void *keel_diff_reserve(keel_diff_writer *out, size_t size);

/* A diff type of the host's. Its callbacks run on any thread, at once, and may be repeated: they
 * must be pure, and call nothing in Keel but keel_diff_reserve(). Diffs are lent aligned to 8 only
 * when the type has a fixed size that is a multiple of 8.
 *
 * The check before each swap compares sums. A type with a `digest` sums its digests. Otherwise a
 * commutative, exact type sums itself, as long as the sum fits KEEL_MAX_SUM_BYTES. Any other has
 * unknown sums: the check is skipped, and counted as skipped. */
typedef struct keel_diff_type {
    size_t struct_size;
    const char *name; /* Identifies the type in a store. */
    size_t size;      /* Bytes in each diff, or 0 if they vary. */
    bool commutative; /* If not, order matters, and times must have one coordinate. */
    bool exact;       /* Any grouping gives the same bytes. False for floats. */
    /* Writes `older` then `newer` as one diff. Associative. False fails the merge or read. */
    bool (*compose)(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer);
    /* Whether `diff` is the identity of `compose`. Such updates vanish. */
    bool (*is_zero)(void *context, keel_datum diff);
    /* Optional. digest(compose(a, b)) == digest(a) + digest(b), wrapping; zero digests to 0. */
    uint64_t (*digest)(void *context, keel_datum diff);
    /* Optional. Called once for each spine opened with this type, when the spine and all that was
     * taken from it are gone: on any thread, perhaps inside a call on another spine. Not called if
     * opening the spine failed. */
    void (*release)(void *context);
    void *context;
    /* Optional, for a type that does not commute. Whether `diff` is a delete marker: it hides what
     * came before it, and with nothing before it reads as absent. A merge drops it once no older
     * update of its key and value is left, and the holds have reached its time. */
    bool (*is_delete)(void *context, keel_datum diff);
} keel_diff_type;

#define KEEL_DIFF_TYPE_DEFAULTS .struct_size = sizeof(keel_diff_type)

typedef enum keel_kind {
    KEEL_U64 = 0,   /* Unsigned integers. */
    KEEL_FIXED = 1, /* Bytes of one size, in memcmp order. */
    KEEL_BYTES = 2, /* Bytes of any size, in memcmp order; a prefix sorts first. */
    KEEL_NONE = 3,  /* No values. */
} keel_kind;

/* The types of a spine's updates. All zero means 64-bit keys, values, times and diffs. */
typedef struct keel_shape {
    keel_kind key;
    keel_kind val;
    size_t key_size;            /* For KEEL_FIXED. */
    size_t val_size;            /* For KEEL_FIXED. */
    unsigned time_dims;         /* 1 to KEEL_MAX_TIME_DIMS. Default 1. */
    unsigned diff_lanes;        /* int64_t per diff, added with wrapping. Default 1. */
    const keel_diff_type *diff; /* In place of lanes, the host's own type. Copied. */
    uint64_t reserved;          /* Must be zero. */
} keel_shape;

/* A column of keys, values or diffs. Set the one member that suits its kind. */
typedef struct keel_column {
    const uint64_t *u64;     /* KEEL_U64. */
    const int64_t *i64;      /* Built-in diffs: `diff_lanes` for each update. */
    const keel_datum *bytes; /* Every other kind, and the host's diffs. */
    const void *packed;      /* Or, when passing fixed-size data to Keel, back to back. */
} keel_column;

/* Updates as columns. When passing them to Keel, `times` may be NULL to put all at `time`, and
 * built-in one-lane `diffs` may be left unset to make each +1. Keel always sets both. */
typedef struct keel_updates {
    size_t count;
    keel_column keys;
    keel_column vals;
    const uint64_t *times; /* `time_dims` coordinates for each update. */
    keel_column diffs;
    keel_time time;
} keel_updates;

/* Sets `drop[i]`, which starts false, for each of `updates` that is to be forgotten. It is called
 * by the merges that take a spine's oldest rows, with consolidated updates whose times are advanced
 * to `since`. A pair's updates come together, but newer batches may have more. It runs on any
 * thread, at once, may see a row again, and must not call Keel. */
typedef void keel_filter_fn(void *context, const keel_updates *updates, keel_frontier since,
                            bool *drop);

/* The sum of some diffs: their lanes, their digest, or a value of the host's type. A sum of zero
 * has `size` 0. An unknown sum is never taken for zero. */
typedef struct keel_sum {
    bool known;
    uint32_t size;
    union {
        int64_t lanes[KEEL_MAX_DIFF_LANES];
        unsigned char bytes[KEEL_MAX_SUM_BYTES];
    };
} keel_sum;

KEEL_END_DECLS
#endif
