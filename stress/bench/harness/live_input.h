/* The inputs of the rows on a live spine. Each is a pure function of its setup, scale and kind of
 * key.
 *
 * An input is drawn over ids, which count from zero, and each id then gets a key. So the kind of
 * key changes what an engine sees, while the harness can work out the answers with an array. */
#ifndef BENCH_LIVE_INPUT_H
#define BENCH_LIVE_INPUT_H

#include "harness.h"

/* The size of the rounds that are not timed, and the most that any round has. */
#define LIVE_ROUND_SIZE 1000

#define MIN_VAL_TEXT 100
#define MAX_VAL_TEXT 200

enum key_kind {
    KEYS_HASHED,    /* Uniform over 64 bits. */
    KEYS_DENSE,     /* 0 to n - 1, in random order. */
    KEYS_ASCENDING, /* Rising through the input; a key's rows arrive within some rounds. */
    KEYS_CLUSTERED, /* Dense within 8 ranges, which are far apart. */
};

enum live_pattern {
    LIVE_DISTINCT, /* Each update adds a new key. */
    LIVE_GROWING,  /* Each update adds a row to a random key. */
    LIVE_WINDOW,   /* Every other timed update retracts the oldest row. */
    LIVE_SKEWED,   /* Timed updates replace random rows, and the probes follow Zipf's law. */
};

/* The call that Keel reads with. A peer reads in its best way, unless there is no read. */
enum live_read {
    READ_NOTHING,
    READ_LOOKUP,
    READ_CURSOR,
    READ_JOIN,
};

struct live_setup {
    const char *name;
    enum live_pattern pattern;
    enum live_read read;
    size_t keys;
    size_t preload; /* Updates fed before the clock starts. */
    size_t updates; /* Updates that are timed. */
    size_t round_size;
    bool text; /* Keys of 12 to 30 bytes and values of 100 to 200, in place of integers. */
};

struct text {
    const char *data;
    size_t size;
};

/* One member is set. */
struct column {
    uint64_t *integers;
    struct text *texts;
};

/* A round joins `count` probes with what the earlier rounds left, then makes `count` updates. Both
 * are in order of arrival: not sorted, and with repeats. */
struct live_round {
    uint64_t time;
    size_t count;
    struct column probes; /* The same as `keys`, but for LIVE_SKEWED. */
    struct column keys;
    struct column vals;
    const int64_t *diffs; /* Each +1, or -1 for a row that is there. NULL if all are +1. */
};

struct live_input {
    struct live_setup setup; /* With its sizes scaled. */
    size_t count;
    size_t id_count;
    uint32_t *ids; /* Of each update's key, and of each probe's. */
    uint32_t *probe_ids;
    struct column probes, keys, vals;
    int64_t *diffs;
    char *key_bytes, *val_bytes; /* What the texts point into. */
};

void live_input_make(struct live_input *input, const struct live_setup *setup, double scale,
                     enum key_kind kind);
void live_input_free(struct live_input *input);

/* Writes the text that an integer stands for, and returns its size. */
typedef size_t spell_fn(char *text, uint64_t integer);
/* Turns an input of integers, with dense or ascending keys, into one of texts. */
void live_input_spell(struct live_input *input, spell_fn *spell_val);

struct live_round live_input_round(const struct live_input *input, uint64_t time, size_t first,
                                   size_t count);

/* A distinct key for each of `count` ids. The caller frees them. */
uint64_t *keys_of_ids(size_t count, enum key_kind kind);

#endif
