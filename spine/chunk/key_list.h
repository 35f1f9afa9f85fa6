/* The keys of a chunk that is being written. */
#ifndef KEEL_SPINE_CHUNK_KEY_LIST_H
#define KEEL_SPINE_CHUNK_KEY_LIST_H

#include "spine/data/rows.h"

struct key_list {
    const uint64_t *ints; /* One of these two, or neither if every key is `value`. */
    const keel_datum *bytes;
    uint64_t value;
    size_t size; /* See struct cells. */
    uint32_t count;
    const uint32_t
        *starts; /* If the keys were made distinct: count + 1 rows, as in FORM_GROUPED. */
};

/* One key for each of `count` rows from `first`. */
struct key_list key_list_of(const struct rows *rows, size_t first, uint32_t count);

/* How many keys equal the one before. */
uint32_t key_list_repeats(const struct key_list *keys, const struct kernels *kernels);

/* Each key once. The list borrows from `scratch`. */
keel_status key_list_distinct(struct key_list *distinct, const struct key_list *keys,
                              const struct kernels *kernels, struct scratch *scratch);

static inline keel_datum key_list_at(const struct key_list *keys, uint32_t index)
{
    if (keys->bytes)
        return keys->bytes[index];
    return datum_int(keys->ints ? keys->ints[index] : keys->value);
}

#endif
