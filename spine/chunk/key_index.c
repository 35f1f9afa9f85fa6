#include "spine/chunk/key_index.h"

#include "spine/chunk/image_valid.h"
#include "spine/chunk/index.h"

/* Wide rows can afford a finer filter. These are bits of a remainder. */
enum {
    IMAGE_RATIO = 32, /* Of an image's stored size to its filter's, but with at least these: */
    MIN_BITS = 11,
    COMPACT_MIN_BITS = 7,
    MINOR_BITS = 3, /* More, for a minor run. */
    OVERHEAD_BITS = 2,
};

enum {
    MIN_LAST_KEY_BYTES = 32, /* A fence holds all of a shorter one. */
    MAX_LAST_KEY_BYTES = 1024,
    GROUP = 128,
};

/* Hashes `count` stored keys from `first`, at most GROUP. */
static void hash_keys(uint32_t *hashes, struct indexed_image of, const struct column *keys,
                      uint32_t first, uint32_t count)
{
    const struct kernels *kernels = of.shape->kernels;
    uint64_t folded[GROUP];
    if (shape_is_bytes(of.shape, FIELD_KEY)) {
        keel_datum bytes[GROUP];
        column_read_bytes(bytes, kernels, of.image, keys, first, count);
        for (uint32_t i = 0; i < count; i++)
            folded[i] = filter_fold(bytes[i]);
    } else {
        column_read_ints(folded, kernels, of.image, keys, first, count);
    }
    uint32_t bits[GROUP];
    uint64_t needles[GROUP];
    kernels->hash(hashes, bits, needles, folded, count);
}

/* Leaves out each hash that equals the one before, and returns how many remain. */
static uint16_t hash_distinct_keys(uint32_t *hashes, struct indexed_image of,
                                   struct stored_keys keys)
{
    for (uint32_t done = 0; done < keys.count; done += GROUP)
        hash_keys(hashes + done, of, keys.column, done,
                  (uint32_t)min_size(keys.count - done, GROUP));
    size_t distinct = 1;
    for (uint32_t key = 1, last = hashes[0]; key < keys.count; key++) {
        uint32_t hash = hashes[distinct] = hashes[key];
        distinct += hash != last;
        last = hash;
    }
    return (uint16_t)distinct;
}

static uint16_t remainder_bits(struct indexed_image of, size_t keys, size_t stored_bytes,
                               bool minor)
{
    size_t least = of.shape->compact ? COMPACT_MIN_BITS : MIN_BITS;
    least += minor ? MINOR_BITS : 0;
    size_t bits = max_size(stored_bytes * 8 / IMAGE_RATIO / keys, least + OVERHEAD_BITS);
    return (uint16_t)min_size(bits - OVERHEAD_BITS, QUOTIENT_MAX_BITS);
}

/* For keys of bytes. */
static keel_datum last_key_of(struct indexed_image of)
{
    return column_decode_cell(of.image, &of.image[FIELD_KEY], of.rows - 1);
}

keel_status key_index_make(const struct key_index **out, struct scratch *scratch,
                           struct indexed_image of, size_t stored_bytes, bool minor)
{
    struct stored_keys keys = image_keys(of.image, of.rows);
    size_t last_bytes = shape_is_bytes(of.shape, FIELD_KEY) ? last_key_of(of).size : 0;
    if (last_bytes < MIN_LAST_KEY_BYTES || last_bytes > MAX_LAST_KEY_BYTES)
        last_bytes = 0;
    struct scratch workspace;
    scratch_init(&workspace, scratch->payer, NULL, 0);
    uint32_t *hashes = scratch_take(&workspace, keys.count * sizeof *hashes);
    struct key_index header = {.last_key_bytes = (uint16_t)last_bytes};
    struct key_index *index = NULL;
    if (hashes) {
        header.filter.keys = hash_distinct_keys(hashes, of, keys);
        header.filter.bits = remainder_bits(of, header.filter.keys, stored_bytes, minor);
        header.root_bytes = image_is_paged(of.image) ? (uint16_t)paged_root_bytes(of.shape) : 0;
        index = scratch_take(scratch, key_index_bytes(&header));
    }
    keel_status status = KEEL_E_MEMORY;
    if (index) {
        memset(index, 0, key_index_bytes(&header));
        *index = header;
        status = quotient_filter_write(index->words, index->filter, hashes, &workspace);
    }
    scratch_clear(&workspace);
    TRY(status);
    if (last_bytes != 0)
        bytes_copy((void *)key_index_last_key(index).data, last_key_of(of));
    if (index->root_bytes != 0) {
        struct column *copy = memcpy((void *)key_index_root(index), of.image, index->root_bytes);
        copy->width = 1;
    }
    *out = index;
    return KEEL_OK;
}

bool key_index_valid(const struct key_index *index, size_t size, const struct shape *shape,
                     uint32_t rows, uint32_t image_bytes)
{
    struct quotient_filter filter = index->filter;
    if (filter.keys - 1U >= rows || filter.bits - 1U >= QUOTIENT_MAX_BITS ||
        index->last_key_bytes > (shape_is_bytes(shape, FIELD_KEY) ? MAX_LAST_KEY_BYTES : 0) ||
        key_index_bytes(index) > size || !quotient_filter_valid(index->words, filter))
        return false;
    return index->root_bytes == 0 ||
           (index->root_bytes == paged_root_bytes(shape) && key_index_root(index)->width == 1 &&
            paged_root_valid(shape, key_index_root(index), image_bytes, rows));
}

bool key_index_copies_root(const struct column *copy, const struct shape *shape,
                           const struct column *image)
{
    return image_is_paged(image) &&
           memcmp(copy + 1, image + 1, paged_root_bytes(shape) - sizeof *copy) == 0;
}

/* Whether the directory leads the first and the last key of each leaf there, and has its
 * checksum. */
static bool leaves_are_found(struct indexed_image of)
{
    const struct leaf_directory *leaves = leaves_of(of.image);
    bool found = true;
    for (uint32_t leaf = 0; leaf < leaves->count; leaf++) {
        struct row_range rows = leaf_rows(leaves, leaf);
        size_t bytes = leaf_end(leaves, leaf, of.bytes) - leaves->offsets[leaf];
        found &=
            hash_bytes(datum_bytes(leaf_image(of.image, leaf), bytes)) == leaves->checksums[leaf];
        const uint32_t ends[] = {rows.first, rows.end - 1};
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            struct row_range range =
                leaves_for_key(leaves, of.shape, column_decode_cell(of.image, of.image, ends[i]));
            found &= range.first <= leaf && leaf < range.end;
        }
    }
    return found;
}

bool key_index_matches(const struct key_index *index, struct indexed_image of)
{
    struct stored_keys keys = image_keys(of.image, of.rows);
    for (uint32_t done = 0; done < keys.count; done += GROUP) {
        uint32_t hashes[GROUP];
        uint32_t count = (uint32_t)min_size(keys.count - done, GROUP);
        hash_keys(hashes, of, keys.column, done, count);
        for (uint32_t i = 0; i < count; i++)
            if (!quotient_filter_admits(index->words, index->filter, hashes[i]))
                return false;
    }
    return (index->last_key_bytes == 0 ||
            bytes_equal(key_index_last_key(index), last_key_of(of))) &&
           (!image_is_paged(of.image) || leaves_are_found(of));
}
