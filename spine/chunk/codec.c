#include "spine/chunk/codec.h"

#include "alloc/seam.h"

#include <lz4.h>
#include <string.h>
/* For contexts in memory that the ledger sees. These calls take only sizes and pointers, so they
 * are safe with a shared library. */
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    ZSTD_LEVEL = 1,
    SAVED_SHARE = 8, /* To save less of an image is not worth decoding it. */
};

#define MIN_IMAGE_BYTES ((size_t)SEAM_LIMIT(chunk_rows, 512))

/* Leaves the scratch empty if it fails. */
static void *take_context(struct scratch *scratch, size_t bytes)
{
    void *context = scratch_expect(scratch, bytes) == KEEL_OK ? scratch_take(scratch, bytes) : NULL;
    if (!context)
        scratch_clear(scratch);
    return context;
}

/* Sets `*size` to 0 if there is no room. */
static keel_status compress_zstd(size_t *size, void *out, size_t room, keel_datum image,
                                 struct payer payer)
{
    struct scratch scratch;
    scratch_init(&scratch, payer, NULL, 0);
    size_t bytes = ZSTD_estimateCCtxSize(ZSTD_LEVEL);
    void *context = take_context(&scratch, bytes);
    if (!context)
        return KEEL_E_MEMORY;
    size_t result = ZSTD_compressCCtx(ZSTD_initStaticCCtx(context, bytes), out, room, image.data,
                                      image.size, ZSTD_LEVEL);
    *size = ZSTD_isError(result) ? 0 : result;
    scratch_clear(&scratch);
    return KEEL_OK;
}

keel_status codec_compress(keel_datum *out, unsigned codec, keel_datum image,
                           struct scratch *scratch)
{
    *out = (keel_datum){0};
    if (image.size < MIN_IMAGE_BYTES || image.size > MAX_COMPRESSED_IMAGE_BYTES)
        return KEEL_OK;
    char *bytes = scratch_take(scratch, image.size);
    if (!bytes)
        return KEEL_E_MEMORY;
    size_t room = image.size - image.size / SAVED_SHARE;
    size_t size = 0;
    if (codec == KEEL_COMPRESSION_ZSTD)
        TRY(compress_zstd(&size, bytes, room, image, scratch->payer));
    else
        size = (size_t)LZ4_compress_default(image.data, bytes, (int)image.size, (int)room);
    memset(bytes + size, 0, round_up(size, sizeof(uint64_t)) - size);
    if (size != 0)
        *out = (keel_datum){.data = bytes, .size = size};
    return KEEL_OK;
}

keel_status codec_decompress(bool *whole, void *out, size_t size, unsigned codec, keel_datum in,
                             struct payer payer)
{
    if (codec == KEEL_COMPRESSION_LZ4) {
        *whole = LZ4_decompress_safe(in.data, out, (int)in.size, (int)size) == (int)size;
        return KEEL_OK;
    }
    struct scratch scratch;
    scratch_init(&scratch, payer, NULL, 0);
    size_t bytes = ZSTD_estimateDCtxSize();
    void *context = take_context(&scratch, bytes);
    if (!context)
        return KEEL_E_MEMORY;
    *whole = ZSTD_decompressDCtx(ZSTD_initStaticDCtx(context, bytes), out, size, in.data,
                                 in.size) == size;
    scratch_clear(&scratch);
    return KEEL_OK;
}
