#include "spine/chunk/chunk.h"

#include "alloc/seam.h"
#include "spine/chunk/codec.h"
#include "spine/chunk/image_valid.h"

#include <inttypes.h>

enum {
    BUFFER_WORDS = 1024,
    MAX_LEAVES_APART = 3,
};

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

struct chunk *chunk_in_file(struct payer payer, const struct chunk_summary *summary,
                            struct file *file, struct extent extent, const struct key_index *index)
{
    size_t bytes = sizeof(struct file_tail) + (index ? key_index_bytes(index) : 0);
    bool paged = index && index->root_bytes != 0 && extent.compression.codec == 0;
    size_t leaves = paged ? leaves_of(key_index_root(index))->count : 0;
    struct chunk *chunk = allocate(payer, summary, bytes + leaves * sizeof(leaf_address));
    if (!chunk)
        return NULL;
    chunk->file = file_retain(file);
    atomic_init(&chunk->borrowed_parts, 0);
    chunk->has_index = index != NULL;
    chunk->root_at = paged ? (uint16_t)(bytes - index->root_bytes) : 0;
    chunk_file_tail(chunk)->extent = extent;
    atomic_init(&chunk_file_tail(chunk)->ticket, 0);
    if (index)
        memcpy(chunk_file_tail(chunk) + 1, index, key_index_bytes(index));
    for (size_t leaf = 0; leaf < leaves; leaf++)
        atomic_init(&leaf_addresses(chunk_root(chunk))[leaf], NULL);
    return chunk;
}

keel_status chunk_index_for(const struct key_index **index, struct scratch *scratch,
                            const struct shape *shape, struct chunk *chunk, struct extent extent,
                            bool minor)
{
    if ((*index = chunk_key_index(chunk)))
        return KEEL_OK;
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open(&image, &loans, shape, chunk));
    return key_index_make(
        index, scratch,
        (struct indexed_image){shape, image, chunk->summary.rows, chunk->summary.image_bytes},
        stored_bytes(extent.compression, chunk->summary.image_bytes), minor);
}

/* A chunk for the bytes of `chunk` at `extent`, with a key index. */
static keel_status with_index(struct chunk **copy, struct payer payer, const struct shape *shape,
                              struct chunk *chunk, struct file *file, struct extent extent)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, payer, buffer, sizeof buffer);
    const struct key_index *index = NULL;
    keel_status status = chunk_index_for(&index, &scratch, shape, chunk, extent, file->is_minor);
    if (status == KEEL_OK && !(*copy = chunk_in_file(payer, &chunk->summary, file, extent, index)))
        status = KEEL_E_MEMORY;
    scratch_clear(&scratch);
    return status;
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
    *stored = stored_as_it_is(image, stored->size);
    return shape->compression != KEEL_COMPRESSION_NONE
               ? codec_compress(stored, shape, chunk->summary.rows, scratch)
               : KEEL_OK;
}

static keel_status append(struct extent *extent, struct file *file, const struct shape *shape,
                          struct chunk *chunk, struct scratch *scratch)
{
    struct stored_image stored;
    TRY(chunk_store(&stored, shape, chunk, scratch));
    return file->ops->append(extent, file, stored);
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
        return status == KEEL_OK ? with_index(copy, payer, shape, chunk, file, extent) : status;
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

keel_status chunk_add_index(struct chunk **copy, struct payer payer, const struct shape *shape,
                            struct chunk *chunk)
{
    return with_index(copy, payer, shape, chunk, chunk->file, chunk_extent(chunk));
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

static keel_status refuse(const struct chunk *chunk, const char *fault)
{
    return FAIL(KEEL_E_CORRUPT, "%s: the chunk at offset %" PRIu64 " %s",
                chunk->file->ops->name(chunk->file), chunk_extent(chunk).offset, fault);
}

static keel_status validate(const struct shape *shape, const struct chunk *chunk, const void *image)
{
    const struct chunk_summary *summary = &chunk->summary;
    const struct column *root = chunk_root(chunk);
    bool valid = summary->rows - 1 < CHUNK_MAX_ROWS &&
                 image_valid(shape, image, summary->image_bytes, summary->rows) &&
                 (!root || key_index_copies_root(root, shape, image));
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
    TRY(codec_decompress(
        &whole, decoded, shape, chunk->summary.rows,
        (struct stored_image){bytes, compression.bytes, .compression = compression}));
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

static keel_status load_whole(const void **bytes, const struct shape *shape, struct chunk *chunk)
{
    SEAM_COUNT(chunks_loaded, 1);
    TRY(load_stored(bytes, chunk));
    TRY(validate(shape, chunk, *bytes));
    const struct column *root = chunk_root(chunk);
    /* Racing threads may store different mappings of the same bytes; each lasts as long as the
     * file. Release: pairs with the acquires in leaf_image() and chunk_peek(). */
    for (uint32_t leaf = 0; root && leaf < leaves_of(root)->count; leaf++)
        atomic_store_explicit(&leaf_addresses(root)[leaf], leaf_image(*bytes, leaf),
                              memory_order_release);
    atomic_store_explicit(&chunk->image, root ? root : *bytes, memory_order_release);
    return KEEL_OK;
}

keel_status chunk_load(const struct column **image, struct loans *loans, const struct shape *shape,
                       struct chunk *chunk)
{
    if (chunk_is_compressed(chunk))
        return borrow_decoded(image, loans, shape, chunk);
    TRY(load_whole(&(const void *){NULL}, shape, chunk));
    *image = chunk_peek(chunk);
    return KEEL_OK;
}

static keel_status load_leaf(const struct shape *shape, struct chunk *chunk, uint32_t leaf)
{
    const struct column *root = chunk_root(chunk);
    struct row_range rows = leaf_rows(leaves_of(root), leaf);
    size_t size = 0;
    struct extent extent = chunk_leaves_extent(&size, chunk, (struct row_range){leaf, leaf + 1});
    const void *bytes = NULL;
    SEAM_COUNT(leaves_loaded, 1);
    TRY(chunk->file->ops->load(&bytes, chunk->file, extent, size));
    if (!leaf_valid(shape, bytes, size, rows.end - rows.first))
        return refuse(chunk, "is malformed");
    /* Release: as in load_whole(). */
    atomic_store_explicit(&leaf_addresses(root)[leaf], bytes, memory_order_release);
    return KEEL_OK;
}

/* One read of the whole image costs less than a few of its leaves do. */
static keel_status load_leaves(const struct column **image, struct loans *loans,
                               const struct shape *shape, struct chunk *chunk,
                               struct row_range leaves)
{
    if (leaves.end > leaves.first + MAX_LEAVES_APART)
        return chunk_load(image, loans, shape, chunk);
    *image = chunk_root(chunk);
    for (uint32_t leaf = leaves.first; leaf < leaves.end; leaf++)
        if (!leaf_image(*image, leaf))
            TRY(load_leaf(shape, chunk, leaf));
    return KEEL_OK;
}

keel_status chunk_load_rows(const struct column **image, struct loans *loans,
                            const struct shape *shape, struct chunk *chunk, struct row_range rows)
{
    const struct column *root = chunk_root(chunk);
    if (!root)
        return chunk_load(image, loans, shape, chunk);
    struct row_range leaves = {0, 0};
    if (rows.first < rows.end)
        leaves = (struct row_range){leaf_of_row(leaves_of(root), rows.first),
                                    leaf_of_row(leaves_of(root), rows.end - 1) + 1};
    return load_leaves(image, loans, shape, chunk, leaves);
}

keel_status chunk_load_key(const struct column **image, struct loans *loans,
                           const struct shape *shape, struct chunk *chunk, keel_datum key)
{
    const struct column *root = chunk_root(chunk);
    return root ? load_leaves(image, loans, shape, chunk,
                              leaves_for_key(leaves_of(root), shape, key))
                : chunk_load(image, loans, shape, chunk);
}

keel_status chunk_open_verified(const struct column **image, struct loans *loans,
                                const struct shape *shape, struct chunk *chunk)
{
    if (!chunk->file || chunk_is_compressed(chunk))
        return chunk_open(image, loans, shape, chunk);
    const void *bytes = NULL;
    TRY(chunk_peek(chunk) ? load_stored(&bytes, chunk) : load_whole(&bytes, shape, chunk));
    *image = bytes;
    return KEEL_OK;
}

void fence_of(uint64_t fence[FENCE_WORDS], const struct shape *shape, keel_datum key)
{
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    for (size_t i = 0; i < FENCE_WORDS; i++)
        fence[i] = bytes ? bytes_head(key, i * sizeof *fence) : (i == 0 ? key.u64 : 0);
}
