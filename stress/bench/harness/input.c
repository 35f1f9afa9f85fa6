/* The inputs. Each is a pure function of its setup and scale. */
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEYS = 1,
    VALS,
    PICKS,
    ACCEPTS
};

#define ZIPF_KEYS 1000000
#define EDGES_PER_NODE 10

/* SplitMix64, which is a bijection of `index`. */
uint64_t random_at(uint64_t sequence, uint64_t index)
{
    uint64_t x = (index + (sequence << 48)) * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

uint64_t uniform_key(uint64_t index)
{
    return random_at(KEYS, index);
}

uint64_t uniform_val(uint64_t index)
{
    return random_at(VALS, index);
}

size_t scaled(size_t count, double scale, size_t unit)
{
    size_t units = (size_t)llround((double)count * scale / (double)unit);
    return (units > 0 ? units : 1) * unit;
}

static double fraction(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

/* A log-uniform draw gives rank k in proportion to log(1 + 1/k); rejection makes that 1/k. */
uint64_t zipf_rank(uint64_t index, size_t ranks)
{
    for (uint64_t draw = index << 8;; draw++) {
        double rank = floor(exp(fraction(random_at(PICKS, draw)) * log((double)ranks + 1)));
        if (fraction(random_at(ACCEPTS, draw)) * rank * log1p(1 / rank) <= log(2.0))
            return (uint64_t)rank;
    }
}

static uint64_t integer_key(const struct input *input, size_t index)
{
    uint64_t pick = random_at(PICKS, index);
    switch (input->setup.pattern) {
    case ASCENDING:
    case WINDOW:
        return index;
    case DESCENDING:
        return input->count - index;
    case ZIPF:
        return uniform_key(zipf_rank(index, ZIPF_KEYS));
    case FEW_KEYS:
        return uniform_key(pick % 16);
    case CLUSTERED:
        return uniform_key(pick % 8) ^ (pick >> 40);
    case GRAPH:
        return pick % (input->count / EDGES_PER_NODE);
    default:
        return uniform_key(index);
    }
}

static void write_byte_key(const struct input *input, size_t index)
{
    unsigned char *key = (unsigned char *)input->keys + index * input->key_size;
    uint64_t tail = uniform_key(index);
    uint32_t pick = (uint32_t)random_at(PICKS, index);
    memset(key, 'k', input->key_size);
    memcpy(key + input->key_size - sizeof tail, &tail, sizeof tail);
    if (input->setup.pattern == BYTE_KEYS)
        memcpy(key + 12, &pick, sizeof pick);
    else
        key[0] = (unsigned char)(pick % 4);
}

static void retract(struct input *input, size_t index, size_t earlier)
{
    input->keys[index] = input->keys[earlier];
    input->vals[index] = input->vals[earlier];
    input->diffs[index] = -1;
}

/* Each round retracts pairs that were live before it, so nothing cancels within a round. */
static void add_churn(struct input *input)
{
    size_t live_count = input->setup.preload;
    size_t *live = allocate(live_count, sizeof *live);
    for (size_t i = 0; i < live_count; i++)
        live[i] = i;
    uint64_t draw = 0;
    for (size_t i = live_count; i < input->count; i += 2) {
        size_t round_start = i - i % input->setup.round_size;
        size_t slot;
        do
            slot = random_at(PICKS, draw++) % live_count;
        while (live[slot] >= round_start);
        retract(input, i, live[slot]);
        live[slot] = i + 1;
    }
    free(live);
}

/* Row `n` has the key `n`, so the keys stay consecutive across the retractions. */
static void add_window(struct input *input)
{
    size_t preload = input->setup.preload;
    size_t half = input->setup.round_size / 2;
    size_t head = 0;
    for (size_t first = preload; first < input->count; first += 2 * half) {
        for (size_t i = first; i < first + half; i++, head++) {
            input->keys[i] = head;
            input->vals[i] = uniform_val(head);
            input->diffs[i] = -1;
            input->keys[half + i] = preload + head;
            input->vals[half + i] = uniform_val(preload + head);
        }
    }
}

static void add_cancellations(struct input *input)
{
    size_t half = input->count / 2;
    for (size_t i = 0; i < half; i += 2)
        retract(input, half + i, i);
}

static void add_retractions(struct input *input)
{
    input->diffs = allocate(input->count, sizeof *input->diffs);
    for (size_t i = 0; i < input->count; i++)
        input->diffs[i] = 1;
    if (input->setup.pattern == CHURN)
        add_churn(input);
    else if (input->setup.pattern == WINDOW)
        add_window(input);
    else
        add_cancellations(input);
}

void input_make(struct input *input, const struct setup *setup, double scale)
{
    enum pattern pattern = setup->pattern;
    size_t unit = setup->round_size ? setup->round_size : 1000;
    *input = (struct input){.setup = *setup};
    input->setup.updates = scaled(setup->updates, scale, unit);
    input->setup.preload = setup->preload ? scaled(setup->preload, scale, unit) : 0;
    input->count = input->setup.preload + input->setup.updates;
    input->rounds = setup->round_size ? input->count / unit : 2;
    input->key_size = pattern == BYTE_KEYS ? 24 : pattern == LONG_PREFIX ? MAX_KEY_SIZE : 0;
    input->keys = allocate(input->count, input->key_size ? input->key_size : sizeof(uint64_t));
    input->vals = allocate(input->count, sizeof *input->vals);
    for (size_t i = 0; i < input->count; i++) {
        if (input->key_size)
            write_byte_key(input, i);
        else
            input->keys[i] = integer_key(input, i);
        input->vals[i] = uniform_val(i);
        if (pattern == GRAPH)
            input->vals[i] %= input->count / EDGES_PER_NODE;
    }
    if (pattern == CANCEL || pattern == CHURN || pattern == WINDOW)
        add_retractions(input);
}

void input_free(struct input *input)
{
    free(input->keys);
    free(input->vals);
    free(input->diffs);
}

struct round input_round(const struct input *input, size_t index)
{
    size_t count = input->count / input->rounds;
    size_t first = index * count;
    size_t key_words = input->key_size ? input->key_size / sizeof(uint64_t) : 1;
    return (struct round){
        .time = index,
        .count = count,
        .key_size = input->key_size,
        .keys = input->keys + first * key_words,
        .vals = input->vals + first,
        .diffs = input->diffs ? input->diffs + first : NULL,
    };
}
