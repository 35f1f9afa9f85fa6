#include "spine/chunk/codec.h"

#include "alloc/seam.h"
#include "spine/chunk/delta.h"

#include <lz4.h>
#include <string.h>
/* For contexts in memory that the ledger sees. These calls take only sizes, pointers and a struct
 * that has not changed since 1.3, so they are safe with a shared library. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    ZSTD_LEVEL = 1,
    ZSTD_TABLE_BITS = 15,
    SAVED_SHARE = 8, /* To save less of an image is not worth decoding it. */
    MIN_FRAME_BYTES = 512,
};

#define MIN_IMAGE_BYTES ((size_t)SEAM_LIMIT(chunk_rows, 512))

static void *take_context(struct scratch *scratch, size_t bytes)
{
    return scratch_expect(scratch, bytes) == KEEL_OK ? scratch_take(scratch, bytes) : NULL;
}

/* Where the frame that starts at `at` ends. Differences and cells have little in common, so each
 * gets a frame, and with it a code, of its own. */
static size_t frame_end(const struct ascending_arrays *arrays, size_t at, size_t size)
{
    for (const struct ascending_array *array = arrays->items; array < arrays->items + arrays->count;
         array++) {
        const size_t bounds[] = {array->at, array->at + (size_t)array->cells * array->width};
        for (size_t i = 0; i < COUNT_OF(bounds); i++)
            if (bounds[i] >= at + MIN_FRAME_BYTES && bounds[i] + MIN_FRAME_BYTES <= size)
                return bounds[i];
    }
    return size;
}

/* Sets `*size` to 0 if there is no room. */
static keel_status compress_zstd(size_t *size, char *out, size_t room, keel_datum image,
                                 const struct ascending_arrays *arrays, struct scratch *scratch)
{
    ZSTD_compressionParameters largest = ZSTD_getCParams(ZSTD_LEVEL, ZSTD_CONTENTSIZE_UNKNOWN, 0);
    largest.hashLog = ZSTD_TABLE_BITS;
    size_t bytes = ZSTD_estimateCCtxSize_usingCParams(largest);
    void *memory = take_context(scratch, bytes);
    if (!memory)
        return KEEL_E_MEMORY;
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(memory, bytes);
    (void)ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    (void)ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_TABLE_BITS);
    *size = 0;
    for (size_t at = 0, end = 0; at < image.size; at = end) {
        end = frame_end(arrays, at, image.size);
        size_t result = ZSTD_compress2(context, out + *size, room - *size,
                                       (const char *)image.data + at, end - at);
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
    struct ascending_arrays arrays;
    delta_list(&arrays, shape, image.data, image.size, rows);
    if (arrays.count != 0) {
        TRY(scratch_expect(scratch, FRAME_BYTES + image.size));
        char *copy = scratch_take(scratch, image.size);
        if (!copy)
            return KEEL_E_MEMORY;
        memcpy(copy, image.data, image.size);
        for (const struct ascending_array *array = arrays.items;
             array < arrays.items + arrays.count; array++)
            delta_encode(copy + array->at, image_at(image.data, array->at), *array);
        image.data = copy;
    }
    size_t room = image.size - image.size / SAVED_SHARE;
    size_t size = 0;
    if (shape->compression == KEEL_COMPRESSION_ZSTD)
        TRY(compress_zstd(&size, out, room, image, &arrays, scratch));
    else
        size = (size_t)LZ4_compress_default(image.data, out, (int)image.size, (int)room);
    *compression = (struct compression){(uint32_t)size, shape->compression, arrays.count != 0};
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

keel_status codec_decompress(bool *whole, struct decoded *out, const struct shape *shape,
                             uint32_t rows, struct stored_image in)
{
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){out->block.account, BLOCK_SETTLED}, NULL, 0);
    keel_status status = decompress(whole, out, in, &scratch);
    if (status == KEEL_OK && *whole && in.compression.deltas)
        status = undo_deltas(out, shape, rows, &scratch);
    scratch_clear(&scratch);
    return status;
}
