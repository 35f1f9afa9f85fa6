#include "spine/chunk/index.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    TAG_BITS = 16,
    FOLD_GROUP = 128,
    FILTER_BITS_PER_KEY = 12, /* About 2.5% of absent keys get through. */
    COMPACT_FILTER_BITS_PER_KEY = 8,
};

uint64_t hash_bytes(keel_datum key)
{
    return XXH3_64bits(key.data, key.size);
}

size_t index_filter_bytes(const struct shape *shape, size_t keys)
{
    size_t bits = keys * (shape->compact ? COMPACT_FILTER_BITS_PER_KEY : FILTER_BITS_PER_KEY);
    return round_up(bits, 64) / 8;
}

static uint64_t head_of(const struct shape *shape, const struct index *index, keel_datum key)
{
    return shape_is_bytes(shape, FIELD_KEY) ? bytes_head(key, index->skip) : key.u64;
}

/* The keys have one size, of more than `8 * words - 8` bytes and at most `8 * words`. */
SPECIALISED void fold_alike(uint64_t *folded, const keel_datum *keys, size_t count, size_t size,
                            size_t words)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        folded[i] = fold_words(datum_bytes(keys[i].data, size), words);
}

/* `size` is that of every key, or 0. */
static void fold_keys(uint64_t *folded, const keel_datum *keys, size_t count, size_t size)
{
    size_t words = size < 8 ? 0 : (size + 7) / 8;
    if (words == 2)
        fold_alike(folded, keys, count, size, 2);
    else if (words == 3)
        fold_alike(folded, keys, count, size, 3);
    else if (words == 4)
        fold_alike(folded, keys, count, size, 4);
    else
        for (size_t i = 0; i < count; i++)
            folded[i] = filter_fold(keys[i]);
}

/* The integers that stand for `count` keys from `first`, at most FOLD_GROUP of them. */
static const uint64_t *fold_group(uint64_t *folded, const struct key_list *keys, size_t first,
                                  size_t count, struct lookahead *ahead)
{
    if (keys->ints)
        return keys->ints + first;
    for (size_t at = 0; at < count; at += 32) {
        lookahead_step(ahead);
        lookahead_step(ahead);
        fold_keys(folded + at, keys->bytes + first + at, min_size(count - at, 32), keys->size);
    }
    return folded;
}

static void filter_add(uint32_t *filter, uint32_t words, const struct key_list *keys,
                       const struct kernels *kernels, struct lookahead *ahead)
{
    if (!keys->bytes) {
        kernels->filter(filter, words, keys->ints ? keys->ints : &keys->value,
                        keys->ints ? keys->count : 1, ahead);
        return;
    }
    for (size_t done = 0; done < keys->count; done += FOLD_GROUP) {
        uint64_t folded[FOLD_GROUP];
        size_t group = min_size(keys->count - done, FOLD_GROUP);
        kernels->filter(filter, words, fold_group(folded, keys, done, group, ahead), group, ahead);
    }
}

void filter_add_image(uint32_t *filter, uint32_t words, const struct shape *shape,
                      const struct column *image, uint32_t rows)
{
    struct stored_keys stored = image_keys(image, rows);
    if (column_is_plain(stored.column)) {
        shape->kernels->filter(filter, words, image_at(image, stored.column->at), stored.count,
                               NULL);
        return;
    }
    for (uint32_t done = 0; done < stored.count; done += FOLD_GROUP) {
        uint64_t ints[FOLD_GROUP];
        keel_datum bytes[FOLD_GROUP];
        struct key_list keys = {.count = (uint32_t)min_size(stored.count - done, FOLD_GROUP)};
        if (shape_is_bytes(shape, FIELD_KEY)) {
            column_read_bytes(bytes, shape->kernels, image, stored.column, done, keys.count);
            keys.bytes = bytes;
        } else {
            column_read_ints(ints, shape->kernels, image, stored.column, done, keys.count);
            keys.ints = ints;
        }
        filter_add(filter, words, &keys, shape->kernels, NULL);
    }
}

static bool repeats_previous(const struct key_list *keys, uint32_t index)
{
    return index != 0 && (keys->ints ? keys->ints[index] == keys->ints[index - 1]
                                     : bytes_equal(keys->bytes[index], keys->bytes[index - 1]));
}

/* A key that is stored several times is entered at the first. */
SPECIALISED void write_buckets(struct bucket *buckets, uint32_t count, const struct key_list *keys,
                               const struct kernels *kernels, struct lookahead *ahead, bool repeats)
{
    memset(buckets, 0, count * sizeof *buckets);
    uint32_t previous = 0;
    for (uint32_t done = 0; done < keys->count; done += FOLD_GROUP) {
        uint64_t folded[FOLD_GROUP];
        uint32_t words[FOLD_GROUP];
        uint32_t group = (uint32_t)min_size(keys->count - done, FOLD_GROUP);
        kernels->bucket_words(words, count, fold_group(folded, keys, done, group, ahead), group);
        for (unsigned step = 0; step < FOLD_GROUP / 16; step++)
            lookahead_step(ahead);
        if (repeats && keys->ints) {
            uint32_t firsts[FOLD_GROUP + TAG_STEP];
            size_t distinct = kernels->list_changes(firsts, keys->ints + done, group);
            for (size_t i = repeats_previous(keys, done); i < distinct; i++)
                bucket_add(buckets, words[firsts[i]], done + firsts[i]);
            continue;
        }
#pragma GCC unroll 4
        for (uint32_t i = 0; i < group; previous = words[i++])
            if (!repeats || words[i] != previous || !repeats_previous(keys, done + i))
                bucket_add(buckets, words[i], done + i);
    }
}

static void write_keyed_buckets(struct keyed_bucket *buckets, uint32_t count,
                                const struct key_list *keys, const struct kernels *kernels,
                                struct lookahead *ahead)
{
    uint8_t used[FRAME_BYTES / sizeof *buckets];
    assert(count <= COUNT_OF(used));
    memset(used, 0, count);
    memset(buckets, 0, count * sizeof *buckets);
    for (uint32_t done = 0; done < keys->count; done += FOLD_GROUP) {
        uint32_t words[FOLD_GROUP];
        uint32_t group = (uint32_t)min_size(keys->count - done, FOLD_GROUP);
        const uint64_t *ints = keys->ints + done;
        const uint32_t *starts = keys->starts + done;
        kernels->bucket_words(words, count, ints, group);
        for (uint32_t i = 0; i < group; i++) {
            if (i % 16 == 0)
                lookahead_step(ahead);
            struct keyed_bucket *bucket = &buckets[words[i] >> 16];
            uint32_t slot = used[words[i] >> 16];
            if (slot == KEYED_SLOTS) {
                bucket->counts |= keyed_spill_bit(words[i]);
                continue;
            }
            used[words[i] >> 16] = (uint8_t)(slot + 1);
            uint32_t rows = (uint32_t)min_size(starts[i + 1] - starts[i], KEYED_MANY_ROWS);
            bucket->keys[slot] = ints[i];
            bucket->places[slot] = (uint16_t)(rows == KEYED_MANY_ROWS ? done + i : starts[i]);
            bucket->counts |= rows << KEYED_COUNT_BITS * slot;
        }
    }
}

void index_write(struct column *image, const struct shape *shape, const struct index_plan *plan,
                 struct lookahead *ahead)
{
    if (plan->rows < INDEX_MIN_ROWS)
        return;
    const struct key_list keys = plan->keys;
    struct index *index =
        memset(&image[shape->fields], 0, index_head_bytes(plan->rows, keys.count));
    keel_datum least = key_list_at(&keys, 0);
    keel_datum greatest = key_list_at(&keys, keys.count - 1);
    if (keys.bytes)
        index->skip = (uint32_t)bytes_shared(least, greatest);
    index->base = head_of(shape, index, least);
    unsigned bits = bit_width(head_of(shape, index, greatest) - index->base);
    index->shift = (uint8_t)(bits > TAG_BITS ? bits - TAG_BITS : 0);
    index->stride_log = (uint8_t)index_stride_log(keys.count);
    index->samples = (uint16_t)index_samples(keys.count);
    const struct index fixed = *index;
    for (size_t i = 0; (keys.ints || keys.bytes) && i < fixed.samples; i++) {
        size_t at = i << fixed.stride_log;
        uint64_t head = keys.bytes ? bytes_head(keys.bytes[at], fixed.skip) : keys.ints[at];
        index->tags[i] = (uint16_t)((head - fixed.base) >> fixed.shift);
    }
    index->filter_at = plan->filter_at;
    index->filter_words = plan->filter_words;
    index->buckets = plan->buckets & 0x7fffU;
    index->keyed = plan->keyed;
    void *filter = (char *)image + plan->filter_at;
    if (plan->filter_words != 0)
        filter_add(memset(filter, 0, plan->filter_words * sizeof(uint32_t)), plan->filter_words,
                   &keys, shape->kernels, ahead);
    if (plan->keyed)
        write_keyed_buckets(filter, plan->buckets, &keys, shape->kernels, ahead);
    else if (plan->buckets != 0 && plan->repeats)
        write_buckets(filter, plan->buckets, &keys, shape->kernels, ahead, true);
    else if (plan->buckets != 0)
        write_buckets(filter, plan->buckets, &keys, shape->kernels, ahead, false);
}

static uint64_t tag_of(const struct index *index, uint64_t head)
{
    return min_u64((head - index->base) >> index->shift, UINT16_MAX);
}

/* `less` samples are less than `tag`. */
static struct row_range keys_from(const struct index *index, uint32_t keys, uint64_t tag,
                                  uint32_t less)
{
    uint32_t at_most = less;
    while (at_most < index->samples && index->tags[at_most] == tag)
        at_most++;
    return (struct row_range){less ? ((less - 1) << index->stride_log) + 1 : 0,
                              (uint32_t)min_size(at_most << index->stride_log, keys)};
}

static struct row_range search_all(const struct index *index, uint32_t keys, uint64_t head)
{
    if (head < index->base)
        return (struct row_range){0, 0};
    uint64_t tag = tag_of(index, head);
    return keys_from(index, keys, tag,
                     narrow_search(index->tags, 0, index->samples, tag, sizeof *index->tags));
}

struct row_range index_range(const struct shape *shape, const struct index *index, uint32_t keys,
                             keel_datum key)
{
    return index ? search_all(index, keys, head_of(shape, index, key))
                 : (struct row_range){0, keys};
}

struct row_range index_range_near(const struct index *index, uint32_t keys, uint64_t key,
                                  uint32_t near)
{
    uint16_t tag = (uint16_t)tag_of(index, key);
    const uint16_t *tags = index->tags + near;
    uint16_t less = 0;
#pragma GCC unroll 1
    for (size_t i = 0; i < INDEX_NEAR_SAMPLES; i++)
        less = (uint16_t)(less + (tags[i] < tag));
    bool inside = key >= index->base && less != 0 &&
                  (less != INDEX_NEAR_SAMPLES || near + less == index->samples);
    return inside ? keys_from(index, keys, tag, near + less) : search_all(index, keys, key);
}

static bool buckets_valid(const struct bucket *buckets, size_t count, uint32_t keys)
{
    bool valid = true;
    for (size_t i = 0; i < count; i++)
        for (size_t slot = 0; slot < BUCKET_SLOTS; slot++)
            valid &= buckets[i].positions[slot] < keys;
    return valid;
}

static bool keyed_buckets_valid(const struct keyed_bucket *buckets, size_t count, uint32_t keys,
                                uint32_t rows)
{
    bool valid = true;
    for (size_t i = 0; i < count; i++) {
        for (size_t slot = 0; slot < KEYED_SLOTS; slot++) {
            uint32_t place = buckets[i].places[slot];
            uint32_t held = keyed_rows(&buckets[i], slot);
            valid &= held == KEYED_MANY_ROWS ? place < keys : place + held <= rows;
        }
    }
    return valid;
}

static bool table_valid(const struct shape *shape, const struct column *image,
                        const struct index *index, uint32_t rows)
{
    const void *table = image_at(image, index->filter_at);
    struct stored_keys keys = image_keys(image, rows);
    if (!index->keyed)
        return buckets_valid(table, index->buckets, keys.count);
    return keys.starts && !shape_is_bytes(shape, FIELD_KEY) &&
           keyed_buckets_valid(table, index->buckets, keys.count, rows);
}

bool index_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows)
{
    const struct index *index = index_of(shape, image, rows);
    uint32_t keys = image_keys(image, rows).count;
    if (shape->fields * sizeof *image + index_head_bytes(rows, keys) > size)
        return false;
    return !index || (index->shift < 64 && index->stride_log == index_stride_log(keys) &&
                      index->samples == index_samples(keys) &&
                      (index->filter_words == 0 || index->buckets == 0) &&
                      image_holds(size, index->filter_at,
                                  index->filter_words * sizeof(uint32_t) +
                                      index->buckets * bucket_bytes(index->keyed)) &&
                      table_valid(shape, image, index, rows));
}
