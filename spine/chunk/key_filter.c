#include "spine/chunk/key_filter.h"

#include "spine/chunk/index.h"

/* A false positive costs a whole chunk, so wide rows, which can afford it, get more bits. */
enum {
    BLOCK_BITS = 32 * SPLIT_BLOCK_WORDS,
    IMAGE_RATIO = 32,         /* Of an image's size to its filter's, within these bounds: */
    MIN_BITS_PER_KEY = 12,    /* One absent key in 180 gets through. */
    MAX_BITS_PER_KEY = 32,    /* One in 25,000. */
    COMPACT_BITS_PER_KEY = 8, /* The least with `compact_encoding`: one in 30. */
    MIN_LAST_KEY_BYTES = 32,  /* A fence holds all of a shorter one. */
    MAX_LAST_KEY_BYTES = 1024,
    GROUP = 128,
};

static uint32_t blocks_for(uint64_t bits)
{
    return (uint32_t)((bits + BLOCK_BITS - 1) / BLOCK_BITS);
}

void key_filter_plan(struct key_filter *filter, const struct shape *shape,
                     const struct column *image, uint32_t rows, uint32_t image_bytes, bool minor)
{
    uint64_t keys = image_keys(image, rows).count;
    uint64_t least = keys * (shape->compact ? COMPACT_BITS_PER_KEY : MIN_BITS_PER_KEY);
    uint64_t bits =
        max_u64((uint64_t)image_bytes * 8 / IMAGE_RATIO, minor ? least + least / 3 : least);
    size_t size =
        shape_is_bytes(shape, FIELD_KEY) ? column_decode_cell(image, image, rows - 1).size : 0;
    *filter = (struct key_filter){
        .blocks = blocks_for(min_u64(bits, keys * MAX_BITS_PER_KEY)),
        .last_key_bytes =
            size >= MIN_LAST_KEY_BYTES && size <= MAX_LAST_KEY_BYTES ? (uint32_t)size : 0};
}

/* The integers that stand for `count` stored keys, at most GROUP. */
static const uint64_t *fold(uint64_t *folded, const struct shape *shape, const struct column *image,
                            const struct column *keys, uint32_t first, uint32_t count)
{
    if (column_is_plain(keys))
        return (const uint64_t *)image_at(image, keys->at) + first;
    if (!shape_is_bytes(shape, FIELD_KEY)) {
        column_read_ints(folded, shape->kernels, image, keys, first, count);
        return folded;
    }
    keel_datum bytes[GROUP];
    column_read_bytes(bytes, shape->kernels, image, keys, first, count);
    for (uint32_t i = 0; i < count; i++)
        folded[i] = filter_fold(bytes[i]);
    return folded;
}

void key_filter_fill(struct key_filter *filter, const struct shape *shape,
                     const struct column *image, uint32_t rows)
{
    memset(filter->words, 0, key_filter_bytes(filter) - sizeof *filter);
    struct stored_keys keys = image_keys(image, rows);
    for (uint32_t done = 0; done < keys.count; done += GROUP) {
        uint64_t folded[GROUP];
        uint32_t count = (uint32_t)min_size(keys.count - done, GROUP);
        shape->kernels->split_blocks(filter->words, filter->blocks,
                                     fold(folded, shape, image, keys.column, done, count), count);
    }
    if (filter->last_key_bytes != 0)
        bytes_copy((void *)key_filter_last_key(filter).data,
                   column_decode_cell(image, image, rows - 1));
}

bool key_filter_valid(const struct key_filter *filter, const struct shape *shape, uint32_t rows)
{
    return filter->blocks != 0 && filter->blocks <= blocks_for((uint64_t)rows * MAX_BITS_PER_KEY) &&
           filter->last_key_bytes <= (shape_is_bytes(shape, FIELD_KEY) ? MAX_LAST_KEY_BYTES : 0);
}

bool key_filter_matches(const struct key_filter *filter, const struct shape *shape,
                        const struct column *image, uint32_t rows)
{
    struct stored_keys keys = image_keys(image, rows);
    for (uint32_t done = 0; done < keys.count; done += GROUP) {
        uint64_t folded[GROUP];
        uint32_t count = (uint32_t)min_size(keys.count - done, GROUP);
        const uint64_t *ints = fold(folded, shape, image, keys.column, done, count);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t hash = filter_hash_int(ints[i]);
            if (!split_block_admits(key_filter_block(filter, hash), hash))
                return false;
        }
    }
    return filter->last_key_bytes == 0 ||
           bytes_equal(key_filter_last_key(filter), column_decode_cell(image, image, rows - 1));
}
