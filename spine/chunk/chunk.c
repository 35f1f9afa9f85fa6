#include "spine/chunk/chunk.h"

#include "alloc/seam.h"
#include "spine/chunk/codec.h"
#include "spine/chunk/index.h"

#include <inttypes.h>

static struct chunk *allocate(struct payer payer, const struct chunk_summary *summary,
                              size_t tail_bytes)
{
    struct chunk *chunk = block_new_bulk(payer, sizeof *chunk + tail_bytes);
    if (chunk) {
        atomic_init(&chunk->image, NULL);
        chunk->file = NULL;
        chunk->summary = *summary;
    }
    return chunk;
}

struct chunk *chunk_new(struct payer payer, const struct chunk_summary *summary)
{
    struct chunk *chunk = allocate(payer, summary, summary->image_bytes);
    if (chunk)
        chunk_init(chunk);
    return chunk;
}

/* Copies only the header of `filter`. */
static struct chunk *allocate_in_file(struct payer payer, const struct chunk_summary *summary,
                                      struct file *file, struct extent extent,
                                      const struct key_filter *filter)
{
    struct chunk *chunk = allocate(
        payer, summary, sizeof(struct file_tail) + (filter ? key_filter_bytes(filter) : 0));
    if (!chunk)
        return NULL;
    chunk->file = file_retain(file);
    atomic_init(&chunk->borrowed_parts, 0);
    chunk->filter_blocks = filter ? filter->blocks : 0;
    chunk_file_tail(chunk)->extent = extent;
    atomic_init(&chunk_file_tail(chunk)->ticket, 0);
    if (filter)
        memcpy(chunk_file_tail(chunk) + 1, filter, sizeof *filter);
    return chunk;
}

struct chunk *chunk_in_file(struct payer payer, const struct chunk_summary *summary,
                            struct file *file, struct extent extent,
                            const struct key_filter *filter)
{
    struct chunk *chunk = allocate_in_file(payer, summary, file, extent, filter);
    if (chunk && filter)
        memcpy(chunk_file_tail(chunk) + 1, filter, key_filter_bytes(filter));
    return chunk;
}

/* A chunk for the bytes of `chunk` at `extent`, with a key filter. */
static keel_status with_filter(struct chunk **copy, struct payer payer, const struct shape *shape,
                               struct chunk *chunk, struct file *file, struct extent extent)
{
    const struct chunk_summary *summary = &chunk->summary;
    if (chunk_filter(chunk)) {
        *copy = chunk_in_file(payer, summary, file, extent, chunk_filter(chunk));
        return *copy ? KEEL_OK : KEEL_E_MEMORY;
    }
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open(&image, &loans, shape, chunk));
    struct key_filter plan;
    key_filter_plan(&plan, shape, image, summary->rows, summary->image_bytes, file->is_minor);
    if (!(*copy = allocate_in_file(payer, summary, file, extent, &plan)))
        return KEEL_E_MEMORY;
    key_filter_fill((void *)(chunk_file_tail(*copy) + 1), shape, image, summary->rows);
    return KEEL_OK;
}

static keel_status load_stored(const void **bytes, const struct chunk *chunk)
{
    struct file *file = chunk->file;
    return file->ops->load(bytes, file, chunk_extent(chunk), chunk_stored_bytes(chunk));
}

keel_status chunk_store(struct stored_image *stored, const struct shape *shape, struct chunk *chunk,
                        struct scratch *scratch)
{
    *stored = (struct stored_image){.size = chunk_stored_bytes(chunk)};
    if (chunk_is_compressed(chunk)) {
        stored->compression = chunk_extent(chunk).compression;
        return load_stored(&stored->bytes, chunk);
    }
    SCOPED_LOANS(none);
    const struct column *image = NULL;
    TRY(chunk_open_verified(&image, &none, shape, chunk));
    stored->bytes = image;
    keel_datum packed = {0};
    if (shape->compression != KEEL_COMPRESSION_NONE)
        TRY(codec_compress(&packed, shape->compression, datum_bytes(image, stored->size), scratch));
    if (packed.data) {
        struct compression compression = {(uint32_t)packed.size, shape->compression};
        *stored = (struct stored_image){packed.data, stored_bytes(compression, 0), compression};
    }
    return KEEL_OK;
}

static keel_status append(struct extent *extent, struct file *file, const struct shape *shape,
                          struct chunk *chunk, struct scratch *scratch)
{
    struct stored_image stored;
    TRY(chunk_store(&stored, shape, chunk, scratch));
    extent->compression = stored.compression;
    return file->ops->append(extent, file, stored.bytes, stored.size);
}

keel_status chunk_copy(struct chunk **copy, struct payer payer, const struct shape *shape,
                       struct chunk *chunk, struct file *file)
{
    if (file) {
        struct scratch scratch;
        scratch_init(&scratch, payer, NULL, 0);
        struct extent extent;
        keel_status status = append(&extent, file, shape, chunk, &scratch);
        scratch_clear(&scratch);
        return status == KEEL_OK ? with_filter(copy, payer, shape, chunk, file, extent) : status;
    }
    SCOPED_LOANS(loans);
    loans.is_pass = true;
    const struct column *image = NULL;
    TRY(chunk_open_verified(&image, &loans, shape, chunk));
    if (!(*copy = chunk_new(payer, &chunk->summary)))
        return KEEL_E_MEMORY;
    memcpy((*copy)->tail, image, chunk->summary.image_bytes);
    return KEEL_OK;
}

keel_status chunk_add_filter(struct chunk **copy, struct payer payer, const struct shape *shape,
                             struct chunk *chunk)
{
    return with_filter(copy, payer, shape, chunk, chunk->file, chunk_extent(chunk));
}

bool chunk_drop(struct chunk *chunk)
{
    if (!block_drop(&chunk->block))
        return false;
    if (chunk->file) {
        uint64_t ticket = RELAXED_LOAD(&chunk_file_tail(chunk)->ticket);
        if (ticket != 0)
            chunk_cache_drop(chunk->file->cache, ticket);
        file_release(chunk->file);
    }
    return true;
}

void chunk_release(struct chunk *chunk)
{
    if (chunk && chunk_drop(chunk))
        block_free(&chunk->block);
}

static bool field_valid(const struct shape *shape, const struct column *image, unsigned field,
                        const struct chunk_summary *summary)
{
    if (!column_valid(image, summary->image_bytes, &image[field], shape_is_bytes(shape, field),
                      summary->rows))
        return false;
    size_t fixed = shape_fixed_size(shape, field);
    uint32_t rows = image[field].form == FORM_STRIDED ? 1 : summary->rows;
    for (uint32_t row = 0; fixed != 0 && row < rows; row++)
        if (image_cell(image, field, row).size != fixed)
            return false;
    return true;
}

static keel_status refuse(const struct chunk *chunk, const char *fault)
{
    return FAIL(KEEL_E_CORRUPT, "%s: the chunk at offset %" PRIu64 " %s",
                chunk->file->ops->name(chunk->file), chunk_extent(chunk).offset, fault);
}

static keel_status validate(const struct shape *shape, const struct chunk *chunk, const void *image)
{
    const struct chunk_summary *summary = &chunk->summary;
    bool valid = summary->rows - 1 < CHUNK_MAX_ROWS &&
                 shape->fields * sizeof(struct column) <= summary->image_bytes;
    for (unsigned field = 0; valid && field < shape->fields; field++)
        valid = field_valid(shape, image, field, summary);
    valid = valid && index_valid(shape, image, summary->image_bytes, summary->rows);
    return valid ? KEEL_OK : refuse(chunk, "is malformed");
}

static keel_status decode(struct decoded *decoded, const struct shape *shape,
                          const struct chunk *chunk)
{
    struct compression compression = chunk_extent(chunk).compression;
    const void *bytes = NULL;
    TRY(load_stored(&bytes, chunk));
    bool whole = false;
    SEAM_COUNT(chunks_decoded, 1);
    TRY(codec_decompress(&whole, decoded->image, decoded->size, compression.codec,
                         datum_bytes(bytes, compression.bytes),
                         (struct payer){decoded->block.account, BLOCK_SETTLED}));
    return whole ? validate(shape, chunk, decoded->image)
                 : refuse(chunk, "does not decompress to the size that is recorded");
}

static keel_status borrow_decoded(const struct column **image, struct loans *loans,
                                  const struct shape *shape, struct chunk *chunk)
{
    if ((*image = loans_find(loans, chunk)))
        return KEEL_OK;
    struct chunk_cache *cache = chunk->file->cache;
    _Atomic uint64_t *ticket = &chunk_file_tail(chunk)->ticket;
    struct decoded *decoded = chunk_cache_find(cache, RELAXED_LOAD(ticket), loans->is_pass);
    if (!decoded) {
        if (!(decoded = decoded_new(cache, chunk->summary.image_bytes)))
            return KEEL_E_MEMORY;
        keel_status status = decode(decoded, shape, chunk);
        if (status != KEEL_OK) {
            decoded_release(decoded);
            return status;
        }
        if (!loans->is_pass)
            RELAXED_STORE(ticket, chunk_cache_add(cache, decoded));
    }
    *image = (const struct column *)decoded->image;
    return loans_add(loans, chunk, decoded);
}

keel_status chunk_load(const struct column **image, struct loans *loans, const struct shape *shape,
                       struct chunk *chunk)
{
    if (chunk_is_compressed(chunk))
        return borrow_decoded(image, loans, shape, chunk);
    const void *bytes = NULL;
    SEAM_COUNT(chunks_loaded, 1);
    TRY(load_stored(&bytes, chunk));
    TRY(validate(shape, chunk, bytes));
    /* Racing threads may store different mappings of the same bytes; each lasts as long as the
     * file. Release: pairs with the acquire in chunk_peek(). */
    atomic_store_explicit(&chunk->image, bytes, memory_order_release);
    *image = bytes;
    return KEEL_OK;
}

keel_status chunk_open_verified(const struct column **image, struct loans *loans,
                                const struct shape *shape, struct chunk *chunk)
{
    *image = chunk_peek(chunk);
    if (!*image)
        return chunk_load(image, loans, shape, chunk);
    return chunk->file ? load_stored(&(const void *){NULL}, chunk) : KEEL_OK;
}

void fence_of(uint64_t fence[FENCE_WORDS], const struct shape *shape, keel_datum key)
{
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    for (size_t i = 0; i < FENCE_WORDS; i++)
        fence[i] = bytes ? bytes_head(key, i * sizeof *fence) : (i == 0 ? key.u64 : 0);
}
