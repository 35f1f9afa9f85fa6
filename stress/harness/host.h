/* A host for the `costs` suite. It draws a workload from a seed, a phase at a time, and keeps count
 * of the bytes that the spine has to hold. */
#ifndef KEEL_STRESS_HOST_H
#define KEEL_STRESS_HOST_H

#include "stress/harness/suite.h"

enum key_order {
    KEYS_SCATTERED,
    KEYS_RISING,
    KEYS_FALLING,
    KEYS_IN_QUEUES, /* Rising in each of a few ranges. */
    KEYS_AS_TIMERS, /* Rising, with a random delay. */
    KEY_ORDERS
};

enum value_sizes {
    VALUES_INTEGERS,
    VALUES_ALIKE,
    VALUES_RARELY_LARGE,
    VALUES_LARGE_AT_FIRST,
    VALUE_SIZES
};

/* What each round of a phase does. */
enum habit {
    HABIT_GROW,
    HABIT_SLIDE,   /* Adds rows, and removes the oldest. */
    HABIT_CHURN,   /* Adds rows, and removes any. */
    HABIT_RECYCLE, /* Adds rows, and removes those of the round before. */
    HABIT_DRAIN,
    HABIT_ORPHAN, /* Retracts rows that were never there. */
    HABIT_REPEAT, /* Writes rows again. */
    HABIT_EXPIRE, /* Adds rows, and their retractions at later times. */
    HABIT_BOUND,  /* Adds rows, and raises the key bound. */
    HABIT_TICK,
    HABITS
};

struct host_row {
    int32_t count;     /* With all that has been pushed. */
    int32_t compacted; /* As of the logical frontier. */
    bool expires;
};

struct host_update {
    uint32_t row;
    int32_t diff;
    uint32_t next; /* At the same time, in push order; 0 for none. */
};

struct host_time {
    uint32_t first;
    uint32_t last;
};

enum {
    HOST_MAX_WRITERS = 16
};

struct host {
    struct rng rng;
    enum key_order order;
    enum value_sizes sizes;
    bool upserts; /* Last-writer-wins diffs with delete markers, in place of counts. */
    unsigned writers;
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batchers[HOST_MAX_WRITERS];
    keel_hold *hold;
    uint64_t now;
    uint64_t logical;

    struct host_row *rows;
    uint32_t row_count;
    uint32_t oldest;  /* No earlier row is there. */
    uint32_t removed; /* The last that was. */
    uint32_t bound;
    struct host_update *updates;
    uint32_t update_count;
    struct host_time *times;
    uint64_t applied; /* The times before this are in `compacted`. */

    uint64_t live_bytes;    /* As of the logical frontier. */
    uint64_t history_bytes; /* Inserted, at later times. */
    uint64_t inserted_bytes;
    uint64_t retractions; /* Inserted. */
    uint64_t bound_moves;
    bool repeats; /* Some row has been written twice. */
};

enum {
    HOST_MAX_ROUNDS = 4096
};

enum host_kind {
    HOST_ANY,
    HOST_COUNTS, /* Built-in diffs, and scattered keys. */
    HOST_QUEUE,  /* Built-in diffs, rising keys, integer values and one writer. */
    HOST_UPSERTS,
};

/* It may push up to `updates`. */
void host_open(struct host *host, const keel_runtime_options *runtime, uint64_t seed,
               size_t updates, enum host_kind kind);
void host_close(struct host *host);

/* Pushes up to two updates for each of `rows`. */
void host_push(struct host *host, enum habit habit, uint32_t rows);

/* Seals the present time, which the caller then inserts. */
keel_batch *host_seal(struct host *host);

void host_move_hold(struct host *host, uint64_t logical, uint64_t physical);
uint64_t host_key(const struct host *host, uint32_t row);

#endif
