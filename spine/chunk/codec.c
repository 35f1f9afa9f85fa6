#include "spine/chunk/codec.h"

#include "alloc/seam.h"
#include "spine/chunk/delta.h"
#include "spine/chunk/key_planes.h"

#include <lz4.h>
#include <string.h>
/* For contexts in memory that the ledger sees. These calls take only sizes and pointers, so they
 * are safe with a shared library. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    ZSTD_LEVEL = 1,
    SAVED_SHARE = 8, /* To save less of an image is not worth decoding it. */
    MIN_FRAME_BYTES = 512,
};

#define MIN_IMAGE_BYTES ((size_t)SEAM_LIMIT(chunk_rows, 512))

static void *take_context(struct scratch *scratch, size_t bytes)
{
    return scratch_expect(scratch, bytes) == KEEL_OK ? scratch_take(scratch, bytes) : NULL;
}

/* An image as it goes to the codec. */
struct prepared {
    keel_datum image;
    uint16_t transforms;
    size_t bound_count;
    size_t bounds[2 * (MAX_FIELDS + 2)]; /* Of the parts that were transformed. */
};

static void add_part(struct prepared *prepared, uint16_t transform, size_t at, size_t bytes)
{
    prepared->transforms |= transform;
    prepared->bounds[prepared->bound_count++] = at;
    prepared->bounds[prepared->bound_count++] = at + bytes;
}

static keel_status prepare(struct prepared *prepared, const struct shape *shape, keel_datum image,
                           uint32_t rows, struct scratch *scratch)
{
    *prepared = (struct prepared){.image = image};
    struct ascending_arrays arrays;
    delta_list(&arrays, shape, image.data, image.size, rows);
    struct key_bytes keys;
    bool has_keys = key_bytes_find(&keys, image.data, image.size, rows);
    if (arrays.count == 0 && !has_keys)
        return KEEL_OK;
    TRY(scratch_expect(scratch, FRAME_BYTES + image.size));
    uint8_t *copy = scratch_take(scratch, image.size);
    if (!copy)
        return KEEL_E_MEMORY;
    prepared->image.data = memcpy(copy, image.data, image.size);
    if (has_keys && key_planes_encode(copy + keys.at, &keys))
        add_part(prepared, TRANSFORM_KEY_PLANES, keys.at, keys.bytes);
    else if (has_keys)
        memcpy(copy + keys.at, image_at(image.data, keys.at), keys.bytes);
    for (const struct ascending_array *array = arrays.items; array < arrays.items + arrays.count;
         array++) {
        delta_encode(copy + array->at, image_at(image.data, array->at), *array);
        add_part(prepared, TRANSFORM_DELTAS, array->at, (size_t)array->cells * array->width);
    }
    return KEEL_OK;
}

/* Where the frame that starts at `at` ends. Differences and cells have little in common, so each
 * gets a frame, and with it a code, of its own. */
static size_t frame_end(const struct prepared *prepared, size_t at)
{
    size_t end = prepared->image.size;
    for (size_t i = 0; i < prepared->bound_count; i++) {
        size_t bound = prepared->bounds[i];
        if (bound >= at + MIN_FRAME_BYTES && bound + MIN_FRAME_BYTES <= prepared->image.size)
            end = min_size(end, bound);
    }
    return end;
}

/* Sets `*size` to 0 if there is no room. */
static keel_status compress_zstd(size_t *size, char *out, size_t room,
                                 const struct prepared *prepared, struct scratch *scratch)
{
    keel_datum image = prepared->image;
    size_t bytes = ZSTD_estimateCCtxSize(ZSTD_LEVEL);
    void *memory = take_context(scratch, bytes);
    if (!memory)
        return KEEL_E_MEMORY;
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(memory, bytes);
    *size = 0;
    for (size_t at = 0, end = 0; at < image.size; at = end) {
        end = frame_end(prepared, at);
        size_t result = ZSTD_compressCCtx(context, out + *size, room - *size,
                                          (const char *)image.data + at, end - at, ZSTD_LEVEL);
        if (ZSTD_isError(result)) {
            *size = 0;
            break;
        }
        *size += result;
    }
    return KEEL_OK;
}

static keel_status compress(struct compression *compression, char *out, const struct shape *shape,
                            keel_datum image, uint32_t rows, struct scratch *scratch)
{
    struct prepared prepared;
    TRY(prepare(&prepared, shape, image, rows, scratch));
    size_t room = image.size - image.size / SAVED_SHARE;
    size_t size = 0;
    if (shape->compression == KEEL_COMPRESSION_ZSTD)
        TRY(compress_zstd(&size, out, room, &prepared, scratch));
    else
        size = (size_t)LZ4_compress_default(prepared.image.data, out, (int)image.size, (int)room);
    *compression = (struct compression){(uint32_t)size, shape->compression, prepared.transforms};
    return KEEL_OK;
}

keel_status codec_compress(struct stored_image *image, const struct shape *shape, uint32_t rows,
                           struct scratch *scratch)
{
    if (image->size < MIN_IMAGE_BYTES || image->size > MAX_COMPRESSED_IMAGE_BYTES)
        return KEEL_OK;
    char *out = scratch_take(scratch, image->size);
    if (!out)
        return KEEL_E_MEMORY;
    struct scratch workspace;
    scratch_init(&workspace, scratch->payer, NULL, 0);
    struct compression compression = {0};
    keel_status status = compress(&compression, out, shape, datum_bytes(image->bytes, image->size),
                                  rows, &workspace);
    scratch_clear(&workspace);
    if (compression.bytes != 0) {
        *image =
            (struct stored_image){out, stored_bytes(compression, 0), .compression = compression};
        memset(out + compression.bytes, 0, image->size - compression.bytes);
    }
    return status;
}

static keel_status decompress(bool *whole, struct decoded *out, struct stored_image in,
                              struct scratch *scratch)
{
    if (in.compression.codec == KEEL_COMPRESSION_LZ4) {
        *whole = LZ4_decompress_safe(in.bytes, (char *)out->image, (int)in.size, (int)out->size) ==
                 (int)out->size;
        return KEEL_OK;
    }
    size_t bytes = ZSTD_estimateDCtxSize();
    void *context = take_context(scratch, bytes);
    if (!context)
        return KEEL_E_MEMORY;
    *whole = ZSTD_decompressDCtx(ZSTD_initStaticDCtx(context, bytes), out->image, out->size,
                                 in.bytes, in.size) == out->size;
    return KEEL_OK;
}

static keel_status undo_deltas(struct decoded *out, const struct shape *shape, uint32_t rows,
                               struct scratch *scratch)
{
    struct ascending_arrays arrays;
    delta_list(&arrays, shape, (const struct column *)out->image, out->size, rows);
    for (const struct ascending_array *array = arrays.items; array < arrays.items + arrays.count;
         array++) {
        size_t bytes = (size_t)array->cells * array->width;
        char *cells = (char *)out->image + array->at;
        void *copy = scratch_take(scratch, bytes);
        if (!copy)
            return KEEL_E_MEMORY;
        delta_decode(cells, memcpy(copy, cells, bytes), *array);
    }
    return KEEL_OK;
}

/* The keys' offsets must have been restored. */
static keel_status undo_key_planes(bool *whole, struct decoded *out, uint32_t rows,
                                   struct scratch *scratch)
{
    struct key_bytes keys;
    *whole = key_bytes_find(&keys, (const struct column *)out->image, out->size, rows);
    if (!*whole)
        return KEEL_OK;
    uint8_t *bytes = scratch_take(scratch, keys.bytes);
    if (!bytes)
        return KEEL_E_MEMORY;
    key_planes_decode(bytes, &keys);
    memcpy((char *)out->image + keys.at, bytes, keys.bytes);
    return KEEL_OK;
}

keel_status codec_decompress(bool *whole, struct decoded *out, const struct shape *shape,
                             uint32_t rows, struct stored_image in)
{
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){out->block.account, BLOCK_SETTLED}, NULL, 0);
    keel_status status = decompress(whole, out, in, &scratch);
    if (status == KEEL_OK && *whole && in.compression.transforms & TRANSFORM_DELTAS)
        status = undo_deltas(out, shape, rows, &scratch);
    if (status == KEEL_OK && *whole && in.compression.transforms & TRANSFORM_KEY_PLANES)
        status = undo_key_planes(whole, out, rows, &scratch);
    scratch_clear(&scratch);
    return status;
}
