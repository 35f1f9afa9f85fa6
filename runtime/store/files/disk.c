#include "runtime/store/files/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#define END_FIXED ((uint64_t)1 << 63)

struct mapping {
    struct block block;
    struct mapping *smaller;
    char *base;
    size_t size;
};

const char *disk_name(const struct disk_file *disk)
{
    return RELAXED_LOAD(&disk->complete) ? disk->final_name : disk->temporary_name;
}

static struct disk_file *disk_new(struct directory *directory, uint64_t id)
{
    struct disk_file *disk = block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *disk);
    if (!disk)
        return NULL;
    memset((char *)disk + sizeof disk->block, 0, sizeof *disk - sizeof disk->block);
    disk->directory = directory;
    disk->id = id;
    file_name_format(disk->temporary_name, (struct file_name){directory->identity, id, false});
    file_name_format(disk->final_name, (struct file_name){directory->identity, id, true});
    return disk;
}

static struct io_file descriptor_of(const struct disk_file *disk)
{
    return (struct io_file){disk->fd, disk_name(disk)};
}

static void unmap(struct mapping *mapping)
{
    (void)munmap(mapping->base, mapping->size);
    block_free(&mapping->block);
}

/* Unmaps and frees a file, and leaves the directory alone. */
static void disk_free(struct disk_file *disk)
{
    if (!use_count_is_zero(&disk->fd_users))
        io_discard(descriptor_of(disk));
    for (struct mapping *mapping = RELAXED_LOAD(&disk->mappings); mapping;) {
        struct mapping *smaller = mapping->smaller;
        unmap(mapping);
        mapping = smaller;
    }
    block_free(&disk->block);
}

keel_status disk_create(struct disk_file **out, struct directory *directory, uint64_t id)
{
    struct disk_file *disk = disk_new(directory, id);
    if (!disk)
        return KEEL_E_MEMORY;
    struct io_file file;
    keel_status status =
        io_open(&file, directory->io, disk->temporary_name, O_RDWR | O_CREAT | O_EXCL);
    if (status != KEEL_OK) {
        disk_free(disk);
        return health_note(&directory->health, status);
    }
    disk->fd = file.fd;
    RELAXED_STORE(&disk->fd_users.users, 1);
    RELAXED_STORE(&disk->end, sizeof(struct file_header));
    *out = disk;
    return KEEL_OK;
}

struct disk_file *disk_listed(struct directory *directory, uint64_t id, uint64_t bytes,
                              uint64_t checksum)
{
    struct disk_file *disk = disk_new(directory, id);
    if (disk) {
        disk->bytes = bytes;
        disk->checksum = checksum;
        RELAXED_STORE(&disk->complete, true);
    }
    return disk;
}

/* Ends a use of the descriptor that came to `status`. */
static keel_status leave_descriptor(struct disk_file *disk, keel_status status)
{
    if (!use_count_leave(&disk->fd_users))
        return status;
    if (status == KEEL_OK)
        return health_note(&disk->directory->health, io_apply(IO_CLOSE, descriptor_of(disk)));
    io_discard(descriptor_of(disk));
    return status;
}

uint64_t disk_end(const struct disk_file *disk)
{
    return RELAXED_LOAD(&disk->end) & ~END_FIXED;
}

/* An extent is either below the end that disk_finish() fixes or refused, so a thread that has lost
 * a race can never write over the footer, however late it is. */
static bool reserve_extent(uint64_t *offset, struct disk_file *disk, size_t size)
{
    *offset = RELAXED_LOAD(&disk->end);
    while (!(*offset & END_FIXED))
        if (atomic_compare_exchange_weak_explicit(&disk->end, offset,
                                                  *offset + round_up(size, WORD_BYTES),
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

keel_status disk_append(struct extent *extent, struct disk_file *disk, const void *image,
                        size_t size)
{
    TRY(health_check(&disk->directory->health));
    if (!reserve_extent(&extent->offset, disk, size) || !use_count_enter(&disk->fd_users))
        return FAIL(KEEL_E_CLOSED, "%s takes no more chunks", disk_name(disk));
    extent->checksum = format_checksum(image, size);
    keel_status status = io_write(descriptor_of(disk), image, size, extent->offset);
    return leave_descriptor(disk, health_note(&disk->directory->health, status));
}

/* The file's first `size` bytes, or NULL if they are not all mapped. */
static const char *mapped(const struct disk_file *disk, uint64_t size)
{
    /* Acquire: pairs with the release in map_at_least(). */
    const struct mapping *mapping = atomic_load_explicit(&disk->mappings, memory_order_acquire);
    return mapping && mapping->size >= size ? mapping->base : NULL;
}

static keel_status map_at_least(struct disk_file *disk, struct io_file file, uint64_t size)
{
    if (mapped(disk, size))
        return KEEL_OK;
    struct mapping *mapping =
        block_new(directory_payer(disk->directory, BLOCK_SETTLED), sizeof *mapping);
    if (!mapping)
        return KEEL_E_MEMORY;
    int64_t address = 0;
    if (io_run(&address, &(struct io_call){IO_MAP, file.fd, .name = file.name, .size = size})) {
        block_free(&mapping->block);
        return KEEL_E_IO;
    }
    mapping->base = (char *)(intptr_t)address;
    mapping->size = size;
    mapping->smaller = NULL;
    /* Release: pairs with the acquire in mapped(), and with the one here that reads `size`. */
    while (!atomic_compare_exchange_weak_explicit(&disk->mappings, &mapping->smaller, mapping,
                                                  memory_order_acq_rel, memory_order_acquire)) {
        if (mapping->smaller && mapping->smaller->size >= size) {
            unmap(mapping);
            break;
        }
    }
    return KEEL_OK;
}

/* Maps a file that still has its descriptor. Without one, it is mapped already. */
static keel_status map_growing(struct disk_file *disk, uint64_t size)
{
    if (arena_is_inherited(disk->directory->account->arena))
        return FAIL(KEEL_E_CLOSED, "%s is being written by another process", disk_name(disk));
    if (!use_count_enter(&disk->fd_users))
        return KEEL_OK;
    keel_status status = map_at_least(disk, descriptor_of(disk), size);
    return leave_descriptor(
        disk, status == KEEL_E_IO ? health_note(&disk->directory->health, status) : status);
}

keel_status disk_finish(struct disk_file *disk, bool map)
{
    atomic_fetch_or_explicit(&disk->end, END_FIXED, memory_order_relaxed);
    if (map)
        TRY(map_growing(disk, disk_end(disk)));
    if (atomic_exchange_explicit(&disk->finished, true, memory_order_relaxed))
        return KEEL_OK;
    return leave_descriptor(disk, KEEL_OK);
}

keel_status disk_load(const void **image, struct disk_file *disk, struct extent extent, size_t size)
{
    uint64_t end = extent.offset + size;
    if (!mapped(disk, end)) /* Twice the size, so that a growing file is mapped few times. */
        TRY(map_growing(disk, 2 * max_u64(end, disk_end(disk))));
    const char *base = mapped(disk, end);
    if (!base)
        return FAIL(KEEL_E_CORRUPT, "%s has no chunk at byte %" PRIu64, disk_name(disk),
                    extent.offset);
    TRY(io_touch(base + extent.offset, size, disk_name(disk)));
    if (format_checksum(base + extent.offset, size) != extent.checksum)
        return FAIL(KEEL_E_CORRUPT,
                    "%s is damaged: the chunk at byte %" PRIu64 " does not match its checksum",
                    disk_name(disk), extent.offset);
    *image = base + extent.offset;
    return KEEL_OK;
}

static keel_status map_complete(struct disk_file *disk)
{
    struct io_file file;
    TRY(io_open(&file, disk->directory->io, disk->final_name, O_RDONLY));
    if (file.fd < 0)
        return FAIL(KEEL_E_CORRUPT, "%s is missing", file.name);
    uint64_t size = 0;
    keel_status status = io_size(&size, file);
    if (status == KEEL_OK &&
        (size != disk->bytes || size < sizeof(struct file_header) + sizeof(struct file_trailer)))
        status = FAIL(KEEL_E_CORRUPT,
                      "%s is damaged: it has %" PRIu64 " bytes, and was written with %" PRIu64,
                      file.name, size, disk->bytes);
    if (status == KEEL_OK)
        status = map_at_least(disk, file, size);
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

keel_status disk_read_footer(struct footer *footer, struct disk_file *disk)
{
    if (!disk->footer.sections) {
        TRY(map_complete(disk));
        const char *base = mapped(disk, disk->bytes);
        TRY(touch_metadata(base, disk->bytes, disk->final_name));
        TRY(footer_open(footer, disk->final_name, base, disk->bytes));
        if (footer->header.store != disk->directory->identity || footer->header.file != disk->id ||
            footer->checksum != disk->checksum)
            return FAIL(KEEL_E_CORRUPT, "%s is damaged: it is not the file that the catalog lists",
                        disk->final_name);
        disk->footer = *footer;
    }
    *footer = disk->footer;
    return KEEL_OK;
}

void disk_release(struct disk_file *disk)
{
    if (!disk || !block_drop(&disk->block))
        return;
    struct directory *directory = disk->directory;
    if (arena_is_inherited(directory->account->arena))
        return; /* The file is the parent's, and its descriptor's number may be in other use. */
    if (!use_count_enter(&directory->visitors)) {
        disk_free(disk);
        return;
    }
    sweeper_push(&directory->sweeper, &disk->unneeded);
    use_count_leave(&directory->visitors);
}

/* After a commit fails, the catalog may or may not list its files, so all complete ones stay. */
void disk_delete(struct stack_entry *unneeded)
{
    struct disk_file *disk = CONTAINER_OF(unneeded, struct disk_file, unneeded);
    struct directory *directory = disk->directory;
    if (!RELAXED_LOAD(&disk->complete) || !health_is_poisoned(&directory->health))
        (void)health_note(&directory->health, io_unlink(directory->io, disk_name(disk)));
    disk_free(disk);
}
