#include "runtime/store/files/batch_file.h"

#include "runtime/store/files/page_cache.h"
#include "runtime/store/files/shared_spill.h"

static keel_status append(struct extent *extent, struct file *base, struct stored_image image)
{
    struct batch_file *file = (struct batch_file *)base;
    TRY(disk_append(extent, file->chunks, image));
    RELAXED_ADD(&base->bytes, image.size);
    if (file->chunks->use == DISK_SHARED)
        disk_add_live(file->chunks, image.size);
    return KEEL_OK;
}

static keel_status leave_shared(struct batch_file *file)
{
    return atomic_exchange_explicit(&file->joined, false, memory_order_relaxed)
               ? disk_leave(file->chunks, KEEL_OK)
               : KEEL_OK;
}

/* Most spills are merged again before anything needs them to last, so the footer and the barriers
 * wait for a publication or a receipt. */
static keel_status finish(struct file *base)
{
    struct batch_file *file = (struct batch_file *)base;
    if (file->chunks->use != DISK_SHARED)
        return disk_finish(file->chunks, true);
    TRY(disk_map_extents(file->chunks));
    return leave_shared(file);
}

static keel_status load(const void **image, struct file *file, struct extent extent, size_t size)
{
    return disk_load(image, batch_file_disk(file), extent, size);
}

/* An image that is not mapped yet has only just been written. */
static uint32_t fetch(struct file *file, struct extent extent, size_t size)
{
    const char *base = disk_mapped(batch_file_disk(file), extent.offset + size);
    return base ? page_cache_fetch(base + extent.offset, size) : 0;
}

static void request(struct file *file, struct extent extent, size_t size)
{
    const char *base = disk_mapped(batch_file_disk(file), extent.offset + size);
    if (base)
        page_cache_request(base + extent.offset, size);
}

static void evict(struct file *file, struct extent extent, size_t size, uint32_t parts)
{
    const char *base = disk_mapped(batch_file_disk(file), extent.offset + size);
    if (base)
        page_cache_evict(base + extent.offset, size, parts);
}

static const char *name(const struct file *file)
{
    return disk_name(batch_file_disk(file));
}

static void destroy(struct file *base)
{
    struct batch_file *file = (struct batch_file *)base;
    if (file->chunks && file->chunks->use == DISK_SHARED) {
        (void)leave_shared(file);
        disk_drop_live(file->chunks, RELAXED_LOAD(&base->bytes));
    }
    disk_release(file->chunks);
    chunk_cache_release(base->cache);
    block_free(&base->block);
}

static struct batch_file *batch_file_new(struct directory *directory)
{
    static const struct file_ops ops = {.append = append,
                                        .finish = finish,
                                        .load = load,
                                        .fetch = fetch,
                                        .request = request,
                                        .evict = evict,
                                        .name = name,
                                        .destroy = destroy};
    struct batch_file *file = block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *file);
    if (file) {
        file->base.ops = &ops;
        file->base.cache = directory->cache;
        block_retain(&directory->cache->block);
        file->base.is_minor = false;
        file->chunks = NULL;
        atomic_init(&file->base.bytes, 0);
        atomic_init(&file->joined, false);
    }
    return file;
}

/* The file is mapped at once, with room for its footer, so that a shortage shows while the spill
 * can still go elsewhere. */
static keel_status create_own(struct disk_file **out, struct directory *directory, uint64_t id,
                              uint64_t bytes)
{
    struct disk_file *disk = NULL;
    TRY(disk_create(&disk, directory, id, DISK_SPILL));
    keel_status status = disk_map(disk, 2 * bytes + SMALL_SPILL_BYTES);
    if (status == KEEL_OK)
        *out = disk;
    else
        disk_release(disk);
    return status;
}

keel_status batch_file_create(struct file **out, struct directory *directory, uint64_t id,
                              uint64_t bytes)
{
    struct batch_file *file = batch_file_new(directory);
    if (!file)
        return KEEL_E_MEMORY;
    shared_spill_renew(directory);
    keel_status status = shared_spill_is_better(directory, bytes)
                             ? KEEL_E_LIMIT
                             : create_own(&file->chunks, directory, id, bytes);
    if (status == KEEL_E_LIMIT || status == KEEL_E_MEMORY) {
        file->chunks = shared_spill_join(directory, bytes);
        RELAXED_STORE(&file->joined, true);
        status = KEEL_OK;
    }
    if (status == KEEL_OK)
        *out = &file->base;
    else
        file_release(&file->base);
    return status;
}

struct file *batch_file_open(struct disk_file *disk, uint64_t images_end)
{
    struct batch_file *file = batch_file_new(disk->directory);
    if (!file)
        return NULL;
    file->chunks = disk_retain(disk);
    atomic_init(&file->base.bytes, images_end);
    return &file->base;
}
