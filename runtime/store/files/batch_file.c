#include "runtime/store/files/batch_file.h"

static struct disk_file *chunks_of(const struct file *file)
{
    return ((const struct batch_file *)file)->chunks;
}

static keel_status append(struct extent *extent, struct file *file, const void *image, size_t size)
{
    return disk_append(extent, chunks_of(file), image, size);
}

/* Most spills are merged again before anything needs them to last, so the footer and the barriers
 * wait for a publication or a receipt. */
static keel_status finish(struct file *file)
{
    return disk_finish(chunks_of(file), true);
}

static keel_status load(const void **image, struct file *file, struct extent extent, size_t size)
{
    return disk_load(image, chunks_of(file), extent, size);
}

static const char *name(const struct file *file)
{
    return chunks_of(file) ? disk_name(chunks_of(file)) : "memory";
}

static void destroy(struct file *base)
{
    struct batch_file *file = (struct batch_file *)base;
    disk_release(file->chunks);
    disk_release(file->location.disk);
    block_free(&base->block);
}

struct batch_file *batch_file_new(struct directory *directory)
{
    static const struct file_ops ops = {
        .append = append, .finish = finish, .load = load, .name = name, .destroy = destroy};
    struct batch_file *file = block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *file);
    if (file) {
        file->base.ops = &ops;
        file->chunks = NULL;
        file->location = (struct batch_location){0};
    }
    return file;
}

keel_status batch_file_create(struct file **out, struct directory *directory, uint64_t id)
{
    struct batch_file *file = batch_file_new(directory);
    if (!file)
        return KEEL_E_MEMORY;
    keel_status status = disk_create(&file->chunks, directory, id);
    if (status == KEEL_OK)
        *out = &file->base;
    else
        file_release(&file->base);
    return status;
}

keel_status batch_file_load(keel_batch **batch, struct account *account, const struct shape *shape,
                            struct batch_location location)
{
    struct footer footer;
    TRY(disk_read_footer(&footer, location.disk));
    struct batch_file *file = batch_file_new(location.disk->directory);
    if (!file)
        return KEEL_E_MEMORY;
    file->chunks = disk_retain(location.disk);
    file->location = (struct batch_location){disk_retain(location.disk), location.at};
    keel_status status =
        footer_load_batch(batch, &footer, location.at, account, shape, &file->base);
    file_release(&file->base);
    return status;
}
