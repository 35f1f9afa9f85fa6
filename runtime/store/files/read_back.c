#include "runtime/store/files/read_back.h"

#include "runtime/store/files/shared_spill.h"

#include <fcntl.h>
#include <inttypes.h>

enum {
    TINY_FILE_BYTES = 4096 /* A mapping would take as much memory. */
};

static keel_status copy_to_shared(struct mapping **mapping, struct disk_file *disk,
                                  struct io_file file)
{
    shared_spill_renew(disk->directory);
    struct disk_file *shared = shared_spill_join(disk->directory, disk->bytes);
    const char *copy = NULL;
    keel_status status = disk_leave(shared, disk_append_file(&copy, shared, file, disk->bytes));
    if (status == KEEL_OK)
        status = mapping_borrow(mapping, disk->directory, copy, disk->bytes);
    if (status != KEEL_OK) {
        disk_release(shared);
        return status;
    }
    disk_add_live(shared, disk->bytes);
    disk->copy = shared;
    return KEEL_OK;
}

/* While `opening`, leaves `*mapping` NULL for a file that has to go to a shared one. */
static keel_status map_or_copy(struct mapping **mapping, struct disk_file *disk,
                               struct io_file file, bool opening)
{
    struct directory *directory = disk->directory;
    bool tiny = disk->bytes <= TINY_FILE_BYTES;
    if (disk->bytes >= mapping_threshold(directory) &&
        (!tiny || RELAXED_LOAD(&directory->mappings.used) < FEW_MAPPINGS)) {
        keel_status status = mapping_new(mapping, directory, file, disk->bytes);
        if (status != KEEL_E_MEMORY || opening)
            return status;
    }
    if (opening && !tiny)
        return KEEL_OK;
    bool may_write =
        !use_count_is_zero(&directory->visitors) && !health_is_poisoned(&directory->health);
    return tiny || !may_write ? mapping_read(mapping, directory, file, disk->bytes)
                              : copy_to_shared(mapping, disk, file);
}

static keel_status bring_in(struct disk_file *disk, bool opening)
{
    struct io_file file;
    TRY(directory_open_file(&file, disk->directory, disk->final_name, O_RDONLY));
    if (file.fd < 0)
        return FAIL(KEEL_E_CORRUPT, "%s is missing", file.name);
    uint64_t size = 0;
    keel_status status = io_size(&size, file);
    if (status == KEEL_OK &&
        (size != disk->bytes || size < sizeof(struct file_header) + sizeof(struct file_trailer)))
        status = FAIL(KEEL_E_CORRUPT,
                      "%s is damaged: it has %" PRIu64 " bytes, and was written with %" PRIu64,
                      file.name, size, disk->bytes);
    struct mapping *mapping = NULL;
    if (status == KEEL_OK && !disk_mapped(disk, size))
        status = map_or_copy(&mapping, disk, file, opening);
    if (mapping)
        disk_add_mapping(disk, mapping);
    io_discard(file);
    return status;
}

/* Faults in what footer_open() will read. */
static keel_status touch_metadata(const char *base, size_t size, const char *name)
{
    struct file_trailer trailer;
    TRY(io_touch(base, sizeof(struct file_header), name));
    TRY(io_touch(base + size - sizeof trailer, sizeof trailer, name));
    memcpy(&trailer, base + size - sizeof trailer, sizeof trailer);
    uint64_t start = trailer.footer_offset;
    return start < size ? io_touch(base + start, size - start, name) : KEEL_OK;
}

static keel_status read_footer(struct disk_file *disk, bool opening)
{
    if (disk->footer.sections)
        return KEEL_OK;
    TRY(io_public_status(bring_in(disk, opening)));
    const char *base = disk_mapped(disk, disk->bytes);
    if (!base)
        return KEEL_OK;
    struct footer footer;
    TRY(touch_metadata(base, disk->bytes, disk->final_name));
    TRY(footer_open(&footer, disk->final_name, base, disk->bytes));
    if (footer.header.store != disk->directory->identity || footer.header.file != disk->id ||
        footer.checksum != disk->checksum)
        return FAIL(KEEL_E_CORRUPT, "%s is damaged: it is not the file that the catalog lists",
                    disk->final_name);
    disk->footer = footer;
    return KEEL_OK;
}

keel_status read_back(struct footer *footer, struct disk_file *disk)
{
    TRY(read_footer(disk, false));
    *footer = disk->footer;
    return KEEL_OK;
}

keel_status read_back_check(struct disk_file *disk)
{
    return read_footer(disk, true);
}
