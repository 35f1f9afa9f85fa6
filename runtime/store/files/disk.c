#include "runtime/store/files/disk.h"

#include "alloc/rcu.h"
#include "alloc/seam.h"

#include <fcntl.h>
#include <inttypes.h>

#define END_FIXED ((uint64_t)1 << 63)

const char *disk_name(const struct disk_file *disk)
{
    return RELAXED_LOAD(&disk->complete) ? disk->final_name : disk->temporary_name;
}

uint64_t disk_end(const struct disk_file *disk)
{
    return RELAXED_LOAD(&disk->end) & ~END_FIXED;
}

static struct io_file descriptor_of(const struct disk_file *disk)
{
    return (struct io_file){disk->fd, disk_name(disk)};
}

/* In the child of a fork, the file is the parent's, and its descriptor's number may be in other
 * use. */
static bool is_inherited(const struct disk_file *disk)
{
    return arena_is_inherited(disk->directory->account->arena);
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

static void uncharge_descriptor(const struct disk_file *disk)
{
    if (disk->use != DISK_PUBLICATION)
        budget_return(&disk->directory->descriptors, 1);
}

/* Shared files all start under one name, which each gives up at once. */
static keel_status open_nameless(struct io_file *file, struct io_file directory, const char *name)
{
    TRY(io_open(file, directory, name, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW));
    keel_status status = io_unlink(directory, name);
    if (status != KEEL_OK)
        io_discard(*file);
    return status;
}

static keel_status open_growing(struct io_file *file, const struct disk_file *disk)
{
    struct directory *directory = disk->directory;
    int flags = O_RDWR | O_CREAT | O_EXCL;
    if (disk->use == DISK_PUBLICATION)
        return directory_open_file(file, directory, disk->temporary_name, flags);
    /* Files of one spill leave a descriptor for the next shared file. */
    if (!budget_take(&directory->descriptors, disk->use == DISK_SPILL))
        return FAIL(KEEL_E_LIMIT, "the store is at its limit of descriptors");
    keel_status status = disk->use == DISK_SHARED
                             ? open_nameless(file, directory->io, disk->temporary_name)
                             : io_open(file, directory->io, disk->temporary_name, flags);
    if (status != KEEL_OK)
        uncharge_descriptor(disk);
    return status;
}

keel_status disk_create(struct disk_file **out, struct directory *directory, uint64_t id,
                        enum disk_use use)
{
    struct disk_file *disk = disk_new(directory, id);
    if (!disk)
        return KEEL_E_MEMORY;
    disk->use = use;
    struct io_file file = {.fd = -1};
    keel_status status = open_growing(&file, disk);
    if (status != KEEL_OK) {
        block_free(&disk->block);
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

static struct mapping *largest_mapping(const struct disk_file *disk)
{
    /* Acquire: pairs with the release in disk_add_mapping(). */
    return atomic_load_explicit(&disk->mappings, memory_order_acquire);
}

bool disk_join(struct disk_file *disk)
{
    return use_count_enter(&disk->fd_users);
}

keel_status disk_leave(struct disk_file *disk, keel_status status)
{
    if (is_inherited(disk) || !use_count_leave(&disk->fd_users))
        return status;
    if (disk->use == DISK_SHARED && largest_mapping(disk))
        mapping_trim(largest_mapping(disk), disk_end(disk));
    if (status == KEEL_OK)
        status = health_note(&disk->directory->health, io_apply(IO_CLOSE, descriptor_of(disk)));
    else
        io_discard(descriptor_of(disk));
    uncharge_descriptor(disk);
    return status;
}

void disk_add_live(struct disk_file *disk, uint64_t bytes)
{
    RELAXED_ADD(&disk->live_bytes, bytes);
    RELAXED_ADD(&disk->directory->shared.live_bytes, bytes);
}

void disk_drop_live(struct disk_file *disk, uint64_t bytes)
{
    RELAXED_SUB(&disk->live_bytes, bytes);
    RELAXED_SUB(&disk->directory->shared.live_bytes, bytes);
}

/* Leaves fill pages only if their image starts on one. That is not worth much of a small image. */
static uint64_t start_of_extent(uint64_t end, size_t size, bool is_paged)
{
    uint64_t page = round_up(end, LEAF_BYTES);
    return is_paged && size > LEAF_BYTES && (page - end <= size / 4 || end < LEAF_BYTES) ? page
                                                                                         : end;
}

/* An extent is either below the end that disk_finish() fixes or refused, so a thread that has lost
 * a race can never write over the footer, however late it is. */
static bool reserve_extent(uint64_t *offset, struct disk_file *disk, size_t size, bool is_paged)
{
    size = round_up(size, WORD_BYTES);
    uint64_t end = RELAXED_LOAD(&disk->end);
    SEAM_PAUSE(PAUSE_EXTENT_LOADED);
    do {
        if (end & END_FIXED)
            return false;
        *offset = start_of_extent(end, size, is_paged);
    } while (!atomic_compare_exchange_weak_explicit(&disk->end, &end, *offset + size,
                                                    memory_order_relaxed, memory_order_relaxed));
    if (disk->use == DISK_SHARED)
        RELAXED_ADD(&disk->directory->shared.bytes, *offset + size - end);
    return true;
}

static keel_status refuse_append(const struct disk_file *disk)
{
    return FAIL(KEEL_E_CLOSED, "%s takes no more chunks", disk_name(disk));
}

keel_status disk_append(struct extent *extent, struct disk_file *disk, struct stored_image image)
{
    struct health *health = &disk->directory->health;
    TRY(health_check(health));
    if (!disk_join(disk))
        return refuse_append(disk);
    if (!reserve_extent(&extent->offset, disk, image.size, image.is_paged))
        return disk_leave(disk, refuse_append(disk));
    extent->checksum = format_checksum(image.bytes, image.size);
    extent->compression = image.compression;
    return disk_leave(disk, health_note(health, io_write(descriptor_of(disk), image.bytes,
                                                         image.size, extent->offset)));
}

keel_status disk_append_file(const char **copy, struct disk_file *disk, struct io_file from,
                             uint64_t size)
{
    uint64_t offset = 0;
    if (!reserve_extent(&offset, disk, size, true))
        return refuse_append(disk);
    TRY(io_public_status(io_copy(descriptor_of(disk), offset, from, size)));
    TRY(disk_map_extents(disk));
    *copy = disk_mapped(disk, offset + size) + offset;
    return KEEL_OK;
}

const char *disk_mapped(const struct disk_file *disk, uint64_t size)
{
    const struct mapping *mapping = largest_mapping(disk);
    return mapping && mapping->size >= size ? mapping->base : NULL;
}

void disk_add_mapping(struct disk_file *disk, struct mapping *mapping)
{
    /* Release: pairs with the acquire in largest_mapping(), and with the one here that reads
     * `size`. */
    while (!atomic_compare_exchange_weak_explicit(&disk->mappings, &mapping->smaller, mapping,
                                                  memory_order_acq_rel, memory_order_acquire)) {
        if (mapping->smaller && mapping->smaller->size >= mapping->size) {
            mapping_free(mapping, disk->directory);
            return;
        }
    }
}

/* A file that has lost its descriptor is mapped already. */
keel_status disk_map(struct disk_file *disk, uint64_t size)
{
    if (is_inherited(disk))
        return FAIL(KEEL_E_CLOSED, "%s is being written by another process", disk_name(disk));
    if (!disk_join(disk))
        return KEEL_OK;
    struct mapping *mapping = NULL;
    keel_status status = mapping_new(&mapping, disk->directory, descriptor_of(disk), size);
    if (status == KEEL_OK)
        disk_add_mapping(disk, mapping);
    return disk_leave(disk, health_note(&disk->directory->health, status));
}

/* A file that may grow is mapped at twice its size, so that it is mapped few times. */
keel_status disk_map_extents(struct disk_file *disk)
{
    uint64_t end = RELAXED_LOAD(&disk->end);
    uint64_t size = end & ~END_FIXED;
    return disk_mapped(disk, size) ? KEEL_OK : disk_map(disk, end & END_FIXED ? size : 2 * size);
}

keel_status disk_finish(struct disk_file *disk, bool map)
{
    atomic_fetch_or_explicit(&disk->end, END_FIXED, memory_order_relaxed);
    if (map)
        TRY(disk_map_extents(disk));
    if (atomic_exchange_explicit(&disk->finished, true, memory_order_relaxed))
        return KEEL_OK;
    return disk_leave(disk, KEEL_OK);
}

keel_status disk_load(const void **image, struct disk_file *disk, struct extent extent, size_t size)
{
    uint64_t end = extent.offset + size;
    if (!disk_mapped(disk, end))
        TRY(disk_map_extents(disk));
    const char *base = disk_mapped(disk, end);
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

void disk_unmap(struct disk_file *disk)
{
    for (struct mapping *mapping = RELAXED_LOAD(&disk->mappings); mapping;) {
        struct mapping *smaller = mapping->smaller;
        mapping_free(mapping, disk->directory);
        mapping = smaller;
    }
    RELAXED_STORE(&disk->mappings, NULL);
    disk->footer = (struct footer){0};
}

static void free_one(struct disk_file *disk)
{
    if (!use_count_is_zero(&disk->fd_users)) {
        io_discard(descriptor_of(disk));
        uncharge_descriptor(disk);
    }
    disk_unmap(disk);
    if (disk->use != DISK_SHARED) {
        block_free(&disk->block);
        return;
    }
    RELAXED_SUB(&disk->directory->shared.bytes, disk_end(disk) - sizeof(struct file_header));
    rcu_free(&disk->block); /* Spills find a shared file inside a read section. */
}

/* Unmaps and frees a file, and leaves the directory alone. */
static void disk_free(struct disk_file *disk)
{
    tenants_clear(&disk->tenants);
    struct disk_file *copy = disk->copy;
    if (copy)
        disk_drop_live(copy, disk->bytes);
    free_one(disk);
    if (copy && block_drop(&copy->block))
        free_one(copy);
}

void disk_release(struct disk_file *disk)
{
    if (!disk || !block_drop(&disk->block) || is_inherited(disk))
        return;
    struct directory *directory = disk->directory;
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
    bool stays = RELAXED_LOAD(&disk->complete) && health_is_poisoned(&directory->health);
    if (disk->use != DISK_SHARED && !stays)
        (void)health_note(&directory->health, io_unlink(directory->io, disk_name(disk)));
    disk_free(disk);
}
