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

size_t index_head_bytes(uint32_t rows)
{
    if (rows < INDEX_MIN_ROWS)
        return 0;
    return round_up(sizeof(struct index) + index_samples(rows) * sizeof(uint16_t),
                    sizeof(uint64_t));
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

static void write_filter(uint32_t *filter, uint32_t words, const struct rows *rows, size_t first,
                         uint32_t count, struct lookahead *ahead)
{
    const struct cells *keys = &rows->field[FIELD_KEY];
    memset(filter, 0, words * sizeof *filter);
    if (!keys->constant && !shape_is_bytes(rows->shape, FIELD_KEY)) {
        rows->shape->kernels->filter(filter, words, keys->ints + first, count, ahead);
        return;
    }
    if (keys->constant) {
        uint32_t hash = filter_hash_int(keys->value);
        filter[filter_word(hash, words)] |= filter_bits(hash);
        return;
    }
    for (size_t done = 0; done < count; done += FOLD_GROUP) {
        uint64_t folded[FOLD_GROUP];
        size_t group = min_size(count - done, FOLD_GROUP);
        for (size_t at = 0; at < group; at += 32) {
            lookahead_step(ahead);
            lookahead_step(ahead);
            fold_keys(folded + at, keys->bytes + first + done + at, min_size(group - at, 32),
                      keys->size);
        }
        rows->shape->kernels->filter(filter, words, folded, group, ahead);
    }
}

void index_write(struct column *image, size_t filter_at, size_t filter_bytes,
                 const struct rows *rows, size_t first, uint32_t count, struct lookahead *ahead)
{
    if (count < INDEX_MIN_ROWS)
        return;
    const struct shape *shape = rows->shape;
    struct index *index = memset(&image[shape->fields], 0, index_head_bytes(count));
    keel_datum least = rows_cell(rows, FIELD_KEY, first);
    keel_datum greatest = rows_cell(rows, FIELD_KEY, first + count - 1);
    if (shape_is_bytes(shape, FIELD_KEY))
        index->skip = (uint32_t)bytes_shared(least, greatest);
    index->base = head_of(shape, index, least);
    unsigned bits = bit_width(head_of(shape, index, greatest) - index->base);
    index->shift = (uint8_t)(bits > TAG_BITS ? bits - TAG_BITS : 0);
    index->stride_log = (uint8_t)index_stride_log(count);
    index->samples = (uint16_t)index_samples(count);
    const struct index fixed = *index;
    const struct cells keys = rows->field[FIELD_KEY];
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    for (size_t i = 0; !keys.constant && i < fixed.samples; i++) {
        size_t row = first + (i << fixed.stride_log);
        uint64_t head = bytes ? bytes_head(keys.bytes[row], fixed.skip) : keys.ints[row];
        index->tags[i] = (uint16_t)((head - fixed.base) >> fixed.shift);
    }
    index->filter_at = (uint32_t)filter_at;
    index->filter_words = (uint32_t)(filter_bytes / sizeof(uint32_t));
    if (filter_bytes != 0)
        write_filter((uint32_t *)(void *)((char *)image + filter_at), index->filter_words, rows,
                     first, count, ahead);
}

static uint64_t tag_of(const struct index *index, uint64_t head)
{
    return min_u64((head - index->base) >> index->shift, UINT16_MAX);
}

/* `less` samples are less than `tag`. */
static struct row_range rows_from(const struct index *index, uint32_t rows, uint64_t tag,
                                  uint32_t less)
{
    uint32_t at_most = less;
    while (at_most < index->samples && index->tags[at_most] == tag)
        at_most++;
    return (struct row_range){less ? ((less - 1) << index->stride_log) + 1 : 0,
                              (uint32_t)min_size(at_most << index->stride_log, rows)};
}

static struct row_range search_all(const struct index *index, uint32_t rows, uint64_t head)
{
    if (head < index->base)
        return (struct row_range){0, 0};
    uint64_t tag = tag_of(index, head);
    return rows_from(index, rows, tag,
                     narrow_search(index->tags, 0, index->samples, tag, sizeof *index->tags));
}

struct row_range index_range(const struct shape *shape, const struct column *image, uint32_t rows,
                             keel_datum key)
{
    const struct index *index = index_of(shape, image, rows);
    return index ? search_all(index, rows, head_of(shape, index, key))
                 : (struct row_range){0, rows};
}

struct row_range index_range_near(const struct index *index, uint32_t rows, uint64_t key,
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
    return inside ? rows_from(index, rows, tag, near + less) : search_all(index, rows, key);
}

bool index_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows)
{
    const struct index *index = index_of(shape, image, rows);
    if (shape->fields * sizeof *image + index_head_bytes(rows) > size)
        return false;
    return !index || (index->shift < 64 && index->stride_log == index_stride_log(rows) &&
                      index->samples == index_samples(rows) &&
                      image_holds(size, index->filter_at, index->filter_words * sizeof(uint32_t)));
}
