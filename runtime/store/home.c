#include "runtime/store/home.h"

#include "runtime/store/store.h"

static struct disk_file *chunks_of(const struct file *file)
{
    return ((const struct home *)file)->chunks;
}

static keel_status append(struct extent *extent, struct file *file, const void *image, size_t size)
{
    return disk_append(extent, chunks_of(file), image, size);
}

/* Most spills are merged again before anything needs them to last, so the footer and the barriers
 * wait for a publication or a receipt. */
static keel_status complete(struct file *file, const keel_batch *batch)
{
    (void)batch;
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

static void destroy(struct file *file)
{
    struct home *home = (struct home *)file;
    disk_release(home->chunks);
    disk_release(home->seal.disk);
    block_free(&file->block);
}

struct home *home_new(struct store *store)
{
    static const struct file_ops ops = {
        .append = append, .complete = complete, .load = load, .name = name, .destroy = destroy};
    struct home *home = block_new(store_payer(store, BLOCK_SETTLED), sizeof *home);
    if (home) {
        home->file.ops = &ops;
        home->chunks = NULL;
        home->seal = (struct seal){0};
    }
    return home;
}

static keel_status start_spill(struct file **file, struct store *store)
{
    TRY(store_health(store));
    sweeper_help(store);
    uint64_t id = 0;
    TRY(store_identify(&id, store));
    struct home *home = home_new(store);
    if (!home)
        return KEEL_E_MEMORY;
    keel_status status = disk_create(&home->chunks, store, id);
    if (status == KEEL_OK)
        *file = &home->file;
    else
        file_release(&home->file);
    return status;
}

keel_status home_create(struct file **file, struct sink *sink)
{
    struct store *store = CONTAINER_OF(sink, struct store, sink);
    if (!latch_enter(&store->visitors))
        return FAIL(KEEL_E_CLOSED, "the runtime is closed");
    keel_status status = start_spill(file, store);
    latch_leave(&store->visitors);
    return status;
}

keel_status home_load_batch(keel_batch **batch, keel_spine *spine, struct seal seal)
{
    struct footer footer;
    TRY(disk_read_footer(&footer, seal.disk));
    struct home *home = home_new(seal.disk->store);
    if (!home)
        return KEEL_E_MEMORY;
    home->chunks = disk_retain(seal.disk);
    home->seal = (struct seal){disk_retain(seal.disk), seal.at};
    keel_status status = footer_load_batch(batch, &footer, seal.at, spine, &home->file);
    file_release(&home->file);
    return status;
}
