#include "spine/chunk/chunk.h"

#include "alloc/seam.h"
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
    struct chunk *chunk =
        allocate(payer, summary, sizeof extent + (filter ? key_filter_bytes(filter) : 0));
    if (!chunk)
        return NULL;
    chunk->file = file_retain(file);
    atomic_init(&chunk->borrowed_parts, 0);
    chunk->filter_blocks = filter ? filter->blocks : 0;
    memcpy(chunk->tail, &extent, sizeof extent);
    if (filter)
        memcpy((char *)chunk->tail + sizeof extent, filter, sizeof *filter);
    return chunk;
}

struct chunk *chunk_in_file(struct payer payer, const struct chunk_summary *summary,
                            struct file *file, struct extent extent,
                            const struct key_filter *filter)
{
    struct chunk *chunk = allocate_in_file(payer, summary, file, extent, filter);
    if (chunk && filter)
        memcpy((char *)chunk->tail + sizeof extent, filter, key_filter_bytes(filter));
    return chunk;
}

/* A chunk for a copy of `image` at `extent`. */
static struct chunk *with_new_filter(struct payer payer, const struct shape *shape,
                                     const struct chunk_summary *summary,
                                     const struct column *image, struct file *file,
                                     struct extent extent)
{
    struct key_filter plan;
    key_filter_plan(&plan, shape, image, summary->rows, summary->image_bytes);
    struct chunk *chunk = allocate_in_file(payer, summary, file, extent, &plan);
    if (chunk)
        key_filter_fill((void *)((char *)chunk->tail + sizeof extent), shape, image, summary->rows);
    return chunk;
}

struct extent chunk_extent(const struct chunk *chunk)
{
    struct extent extent;
    memcpy(&extent, chunk->tail, sizeof extent);
    return extent;
}

keel_status chunk_copy(struct chunk **copy, struct payer payer, const struct shape *shape,
                       struct chunk *chunk, struct file *file)
{
    const struct column *image = NULL;
    TRY(chunk_open_verified(&image, shape, chunk));
    if (file) {
        struct extent extent;
        TRY(file->ops->append(&extent, file, image, chunk->summary.image_bytes));
        *copy = with_new_filter(payer, shape, &chunk->summary, image, file, extent);
    } else if ((*copy = chunk_new(payer, &chunk->summary))) {
        memcpy((*copy)->tail, image, chunk->summary.image_bytes);
    }
    return *copy ? KEEL_OK : KEEL_E_MEMORY;
}

keel_status chunk_add_filter(struct chunk **copy, struct payer payer, const struct shape *shape,
                             struct chunk *chunk)
{
    const struct column *image = NULL;
    TRY(chunk_open(&image, shape, chunk));
    *copy = with_new_filter(payer, shape, &chunk->summary, image, chunk->file, chunk_extent(chunk));
    return *copy ? KEEL_OK : KEEL_E_MEMORY;
}

void chunk_release(struct chunk *chunk)
{
    if (!chunk || !block_drop(&chunk->block))
        return;
    file_release(chunk->file);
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

keel_status chunk_load(const struct column **image, const struct shape *shape, struct chunk *chunk)
{
    const struct chunk_summary *summary = &chunk->summary;
    struct file *file = chunk->file;
    const void *bytes = NULL;
    SEAM_COUNT(chunks_loaded, 1);
    TRY(file->ops->load(&bytes, file, chunk_extent(chunk), summary->image_bytes));
    bool valid = summary->rows - 1 < CHUNK_MAX_ROWS &&
                 shape->fields * sizeof(struct column) <= summary->image_bytes;
    for (unsigned field = 0; valid && field < shape->fields; field++)
        valid = field_valid(shape, bytes, field, summary);
    valid = valid && index_valid(shape, bytes, summary->image_bytes, summary->rows);
    if (!valid)
        return FAIL(KEEL_E_CORRUPT, "%s: the chunk at offset %" PRIu64 " is malformed",
                    file->ops->name(file), chunk_extent(chunk).offset);
    /* Racing threads may store different mappings of the same bytes; each lasts as long as the
     * file. Release: pairs with the acquire in chunk_peek(). */
    atomic_store_explicit(&chunk->image, bytes, memory_order_release);
    *image = bytes;
    return KEEL_OK;
}

keel_status chunk_open_verified(const struct column **image, const struct shape *shape,
                                struct chunk *chunk)
{
    *image = chunk_peek(chunk);
    if (!*image)
        return chunk_load(image, shape, chunk);
    struct file *file = chunk->file;
    const void *bytes = NULL;
    return file ? file->ops->load(&bytes, file, chunk_extent(chunk), chunk->summary.image_bytes)
                : KEEL_OK;
}

void fence_of(uint64_t fence[FENCE_WORDS], const struct shape *shape, keel_datum key)
{
    bool bytes = shape_is_bytes(shape, FIELD_KEY);
    for (size_t i = 0; i < FENCE_WORDS; i++)
        fence[i] = bytes ? bytes_head(key, i * sizeof *fence) : (i == 0 ? key.u64 : 0);
}
