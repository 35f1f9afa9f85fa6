/* The benchmark harness: inputs, clocks and checks, compiled into Keel's program and into each
 * peer's. Only the `engine` differs, so all get the same bytes and are timed by the same code.
 *
 * peer/src/harness.rs mirrors `round` and `engine`. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIB (1024.0 * 1024.0)
#define ROUNDS_PER_SYNC 100

/* Values are uniform over 64 bits and diffs are +1, unless said here. */
enum pattern {
    UNIFORM,
    CANCEL,      /* Every other update of the second half retracts one of the first. */
    BYTE_KEYS,   /* 24 bytes, of which the first 12 are common. */
    LONG_PREFIX, /* 64 bytes: one of four prefixes of 56, which differ in their first byte. */
    ASCENDING,
    DESCENDING,
    ZIPF,      /* Exponent 1 over a million keys, scattered over 64 bits. */
    FEW_KEYS,  /* 16 keys. */
    CLUSTERED, /* 8 clusters, far apart, each 2^24 wide. */
    CHURN,     /* After the preload, every other update retracts a random live pair. */
    GRAPH,     /* Keys and values are node numbers, with ten edges for each node. */
    WINDOW,    /* Ascending keys. After the preload, half of each round retracts the oldest. */
};

/* An input, and how it is fed. Peers ignore the options that only Keel has. */
struct setup {
    enum pattern pattern;
    size_t preload;    /* Updates fed before the clock starts. */
    size_t updates;    /* Updates that are timed. */
    size_t round_size; /* 0: two equal batches, of which only the merge is timed. */
    bool read_head;    /* Each timed round of a WINDOW first reads the rows that it removes. */
    bool key_bound;    /* It removes them with a key bound, and not by retraction. */
    unsigned workers;
    bool strong_check;
    bool compact_encoding;
    bool store;
};

/* Updates at one time, as columns. */
struct round {
    uint64_t time;
    size_t count;
    size_t key_size;  /* 0 for integer keys. */
    const void *keys; /* Integers, or byte strings back to back. */
    const uint64_t *vals;
    const int64_t *diffs; /* NULL if all are +1. */
};

struct digest;

/* What is measured. A failure ends the process through die(). */
struct engine {
    void *(*open)(const struct setup *setup, size_t key_size);
    /* Forms a batch and inserts it. If `follow`, both frontiers then move past it. */
    void (*insert)(void *self, const struct round *round, bool follow);
    /* Moves the frontiers past the batches inserted without `follow`, and merges them. */
    void (*merge)(void *self);
    /* Ends an ingest. */
    void (*settle)(void *self);
    /* Gives every update to digest_add(), in order. */
    void (*digest)(void *self, struct digest *digest);
    void (*close)(void *self);
    /* The rest may be NULL. Reads return the sum of (key ^ val) * diff over what they find. */
    uint64_t (*lookup)(void *self, const uint64_t *keys, size_t count);
    uint64_t (*scan)(void *self);
    uint64_t (*updates_held)(void *self);
    uint64_t (*heap_bytes)(void *self);
    /* Opens a cursor, seeks from the least key, and reads the first `count` live rows. */
    uint64_t (*read_head)(void *self, size_t count);
    /* Forgets every key before `key`. */
    void (*raise_key_bound)(void *self, uint64_t key);
};

/* input.c */

struct input {
    struct setup setup; /* With its sizes scaled. */
    size_t count;
    size_t rounds;
    size_t key_size;
    uint64_t *keys;
    uint64_t *vals;
    int64_t *diffs;
};

void input_make(struct input *input, const struct setup *setup, double scale);
void input_free(struct input *input);
struct round input_round(const struct input *input, size_t index);

/* The key and value of update `index` of UNIFORM. Distinct indexes give distinct keys. */
uint64_t uniform_key(uint64_t index);
uint64_t uniform_val(uint64_t index);
/* Draw number `index` of a rank from 1 to `ranks`, by Zipf's law with exponent 1. */
uint64_t zipf_rank(uint64_t index, size_t ranks);
/* Number `index` of a random sequence. */
uint64_t random_at(uint64_t sequence, uint64_t index);
/* `count * scale`, as a positive multiple of `unit`. */
size_t scaled(size_t count, double scale, size_t unit);

/* digest.c: a hash of a collection, which does not depend on how far it has been consolidated. */

#define MAX_KEY_SIZE 64

/* `key` points to an integer if `key_size` is 0. Dies unless pairs arrive in order. */
void digest_add(struct digest *digest, const void *key, size_t key_size, uint64_t val,
                int64_t diff);
uint64_t digest_of_round(const struct round *round);
/* Reads the engine's contents, and dies unless they hash to `expected`. */
void digest_check(const struct engine *engine, void *self, uint64_t expected);

/* system.c */

/* NOLINTNEXTLINE(readability-redundant-declaration): it is also the triangles example's die(). */
void die(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));
/* Zeroed and resident, so that no measurement pays for its pages. */
void *allocate(size_t count, size_t size);
uint64_t wall_ns(void);
uint64_t cpu_ns(void);
uint64_t thread_cpu_ns(void);
/* A field of /proc/self/status, such as "VmHWM". */
size_t status_bytes(const char *field);
/* A field of /proc/self/io, such as "read_bytes". */
uint64_t io_bytes(const char *field);
/* Bytes that glibc's allocator has handed out. */
size_t malloc_bytes(void);
/* A new directory under $TMPDIR, and its removal with all that is in it. */
char *scratch_make(void);
void scratch_remove(char *path);

/* session.c: one engine, loaded with one input. */

struct session {
    const struct engine *engine;
    void *self;
    struct input input;
    uint64_t *round_ns;
    uint64_t *heads; /* What `read_head` must return in each round, if the setup calls it. */
    double wall_ns;  /* For each timed update. */
    double cpu_ns;
    double mean_updates_held;
    size_t input_resident_bytes;
    size_t peak_resident_bytes; /* Beyond those of the input. */
};

void session_open(struct session *session, const struct engine *engine, const struct setup *setup,
                  double scale);
/* Inserts the batches of a merge, unmerged. */
void session_stage(struct session *session);
/* Feeds the input and times the ingest or merge. */
void session_load(struct session *session);
/* Checks the contents against the input, and returns their hash. */
uint64_t session_close(struct session *session);

/* window.c */

/* A session's `heads`, for the caller to free. */
uint64_t *window_heads(const struct input *input);
/* Runs the timed round `index` of a WINDOW. Dies if it reads the wrong head. */
void window_slide(struct session *session, size_t index);

/* rows.c */

extern const struct setup setup_merge, setup_merge_bytes, setup_ingest, setup_store;

struct result {
    double value;
    const char *unit;
    uint64_t checksum;
    double cpu;      /* Each of these is printed unless it is zero. */
    double baseline; /* What `value` is compared with, if the same run measures that. */
    double writer;   /* Nanoseconds for each update of an ingest beside the measured thread. */
    double rounds;   /* Timed rounds, by which a count of instructions is divided. */
};

/* Loads `engine` once, and gives a result for each of the rows named. */
void rows_run(struct result *results, const struct engine *engine, char **names, size_t count,
              double scale);
void rows_list(void);

#endif
