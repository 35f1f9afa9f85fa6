/* The hash of a collection is the sum of hash(key, val) * diff. Times are left out, since every
 * row lets them all advance to the last. */
#include "harness.h"

#include <inttypes.h>
#include <string.h>

struct digest {
    uint64_t sum;
    uint64_t updates;
    unsigned char last_key[MAX_KEY_SIZE];
    uint64_t last_val;
};

static size_t stored_size(size_t key_size)
{
    return key_size ? key_size : sizeof(uint64_t);
}

static uint64_t word_at(const void *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const unsigned char *)bytes + offset, sizeof word);
    return word;
}

static uint64_t hash_update(const void *key, size_t key_size, uint64_t val, int64_t diff)
{
    uint64_t hash = random_at(0, val);
    for (size_t offset = 0; offset < stored_size(key_size); offset += sizeof(uint64_t))
        hash = random_at(0, hash ^ word_at(key, offset));
    return hash * (uint64_t)diff;
}

static int compare_keys(const void *left, const void *right, size_t key_size)
{
    if (key_size)
        return memcmp(left, right, key_size);
    return (word_at(left, 0) > word_at(right, 0)) - (word_at(left, 0) < word_at(right, 0));
}

void digest_add(struct digest *digest, const void *key, size_t key_size, uint64_t val, int64_t diff)
{
    if (key_size > MAX_KEY_SIZE || key_size % sizeof(uint64_t) != 0)
        die("read a key of %zu bytes, which no input has", key_size);
    int order = compare_keys(key, digest->last_key, key_size);
    if (order < 0 || (order == 0 && val < digest->last_val))
        die("update %" PRIu64 " was read out of order", digest->updates);
    memcpy(digest->last_key, key, stored_size(key_size));
    digest->last_val = val;
    digest->sum += hash_update(key, key_size, val, diff);
    digest->updates++;
}

uint64_t digest_of_round(const struct round *round)
{
    const unsigned char *keys = round->keys;
    uint64_t sum = 0;
    for (size_t i = 0; i < round->count; i++)
        sum += hash_update(keys + i * stored_size(round->key_size), round->key_size, round->vals[i],
                           round->diffs ? round->diffs[i] : 1);
    return sum;
}

void digest_check(const struct engine *engine, void *self, uint64_t expected)
{
    struct digest digest = {0};
    engine->digest(self, &digest);
    if (digest.sum != expected)
        die("the %" PRIu64 " updates read back differ from the input", digest.updates);
}
