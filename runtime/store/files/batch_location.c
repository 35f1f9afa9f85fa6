#include "runtime/store/files/batch_location.h"

#include "alloc/seam.h"
#include "runtime/store/files/read_back.h"

#include <stdlib.h>

static void release_files(const struct batch_location *location)
{
    for (size_t i = 0; i < location_file_count(location); i++)
        disk_release(location_file(location, i));
}

static void take_location(struct location_record *record, const struct batch_location *location)
{
    record->location = *location;
    record->location.links = record->links;
    disk_retain(location->disk);
    for (size_t i = 0; i < location->link_count; i++)
        record->links[i] = disk_retain(location->links[i]);
}

static void destroy(struct file *base)
{
    release_files(&((struct location_record *)base)->location);
    tenant_free(&((struct location_record *)base)->tenant);
}

struct location_record *location_record_new(struct directory *directory,
                                            const struct batch_location *location)
{
    static const struct file_ops ops = {.destroy = destroy};
    struct location_record *record =
        block_new(directory_payer(directory, BLOCK_SETTLED),
                  sizeof *record + location->link_count * sizeof(struct disk_file *));
    if (!record)
        return NULL;
    record->base.ops = &ops;
    record->tenant = (struct tenant){.block = &record->base.block};
    take_location(record, location);
    return record;
}

/* The lock orders these accesses, and the batch's last owner is ordered by its count of references.
 */
void batch_set_location(keel_batch *batch, struct location_record *record)
{
    file_release(batch->file);
    batch->file = &record->base;
    tenants_add(&record->location.disk->tenants, &record->tenant);
}

struct batch_location batch_location_of(const keel_batch *batch)
{
    return batch->file ? ((const struct location_record *)batch->file)->location
                       : (struct batch_location){0};
}

static int compare_from(const void *at, const void *move)
{
    return compare_u64(*(const uint64_t *)at, ((const struct relocation *)move)->from);
}

void batches_relocate(struct disk_file *disk, const struct relocation *moves, size_t count)
{
    struct tenants tenants = disk->tenants;
    disk->tenants = (struct tenants){0};
    for (struct tenant *tenant = NULL; (tenant = tenants_take(&tenants));) {
        struct location_record *record = CONTAINER_OF(tenant, struct location_record, tenant);
        struct batch_location *location = &record->location;
        const struct relocation *move =
            bsearch(&location->at, moves, count, sizeof *moves, compare_from);
        if (move) {
            assert(move->to.link_count <= location->link_count);
            release_files(location);
            take_location(record, &move->to);
        }
        tenants_add(&location->disk->tenants, tenant);
        file_release(&record->base);
    }
}

static keel_status open_files(struct chunk_file *files, size_t *opened,
                              const struct batch_location *location)
{
    for (; *opened < location_file_count(location); ++*opened) {
        struct disk_file *disk = location_file(location, *opened);
        struct footer footer;
        TRY(read_back(&footer, disk));
        files[*opened] = (struct chunk_file){batch_file_open(disk, footer.offset), disk->id,
                                             footer.offset, footer.indexes};
        if (!files[*opened].file)
            return KEEL_E_MEMORY;
    }
    return KEEL_OK;
}

keel_status batch_load(keel_batch **batch, struct account *account, const struct shape *shape,
                       const struct batch_location *location)
{
    uint64_t buffer[64];
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){account, BLOCK_WORKSPACE}, buffer, sizeof buffer);
    struct chunk_file *files =
        scratch_take(&scratch, location_file_count(location) * sizeof *files);
    struct location_record *record =
        files ? location_record_new(location->disk->directory, location) : NULL;
    size_t opened = 0;
    keel_status status = record ? open_files(files, &opened, location) : KEEL_E_MEMORY;
    if (status == KEEL_OK)
        status = footer_load_batch(batch, &location->disk->footer, location->at, account, shape,
                                   files, opened);
    SEAM_COUNT(links_loaded, status == KEEL_OK ? location->link_count : 0);
    if (status == KEEL_OK)
        batch_set_location(*batch, record);
    else if (record)
        file_release(&record->base);
    while (opened > 0)
        file_release(files[--opened].file);
    scratch_clear(&scratch);
    return status;
}
