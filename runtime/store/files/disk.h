/* One file in a store's directory. It goes through three states:
 *
 *     growing    NAME.tmp, with a descriptor. Any thread may append and load.
 *     finished   Its extents are fixed and mapped, and the descriptor is closed.
 *     complete   It has a header and a footer, is synced, and is NAME.keel.
 *
 * Batches and publications hold references to it, and it is deleted after the last. */
#ifndef KEEL_RUNTIME_STORE_FILES_DISK_H
#define KEEL_RUNTIME_STORE_FILES_DISK_H

#include "runtime/store/files/file_name.h"
#include "runtime/store/files/footer_read.h"
#include "runtime/store/files/mapping.h"
#include "runtime/store/files/tenants.h"

enum disk_use {
    DISK_PUBLICATION, /* Made by the holder of the store's lock, or listed in the catalog. */
    DISK_SPILL,       /* One merge's output. */
    DISK_SHARED,      /* Many spills. It has no name, and is never completed. */
};

struct disk_file {
    struct block block;
    struct directory *directory;
    uint64_t id;
    enum disk_use use;
    int fd;
    _Atomic uint64_t end; /* Of the extents, and whether it is fixed. */
    struct use_count fd_users;
    atomic_bool finished;
    atomic_bool complete;
    /* The largest first. An outgrown one stays, since images are lent from it. */
    _Atomic(struct mapping *) mappings;
    _Atomic uint64_t live_bytes; /* In a shared file, what is still in use. */
    struct stack_entry unneeded;
    char temporary_name[FILE_NAME_BYTES];
    char final_name[FILE_NAME_BYTES];

    /* Of a complete file, under the store's lock. */
    uint64_t bytes;
    uint64_t checksum;      /* The footer's. */
    struct footer footer;   /* Once it has been read back. */
    struct disk_file *copy; /* The shared file that it is read from, for want of a mapping. */
    struct tenants tenants; /* The records of the batches that its footer describes. */
    uint64_t needed_bytes;  /* By the publication that is being made. */
    bool stays_whole;       /* It is not to be repacked: it is damaged, or a receipt names it. */
};

/* Starts a growing file. A spill's is refused with KEEL_E_LIMIT if descriptors are short. Here and
 * below, a failure to write goes through health_note(). */
keel_status disk_create(struct disk_file **out, struct directory *directory, uint64_t id,
                        enum disk_use use);

/* Stands for a complete file that the catalog lists, without touching it. NULL if memory is short.
 */
struct disk_file *disk_listed(struct directory *directory, uint64_t id, uint64_t bytes,
                              uint64_t checksum);

/* As in `struct file_ops`. */
keel_status disk_append(struct extent *extent, struct disk_file *disk, struct stored_image image);
keel_status disk_load(const void **image, struct disk_file *disk, struct extent extent,
                      size_t size);

/* Appends the first `size` bytes of `from` to a file that the caller has joined, and lends them. */
keel_status disk_append_file(const char **copy, struct disk_file *disk, struct io_file from,
                             uint64_t size);

/* Maps at least `size` bytes of a growing file. */
keel_status disk_map(struct disk_file *disk, uint64_t size);

/* Maps all that has been appended. */
keel_status disk_map_extents(struct disk_file *disk);

/* Ends a growing file; racing threads may each call this. Without `map`, nothing can be loaded
 * until the file is complete and has been read back. */
keel_status disk_finish(struct disk_file *disk, bool map);

/* Keeps a growing file's descriptor open until disk_leave(). Fails if it is closed already. The
 * maker of a shared file has joined it. */
bool disk_join(struct disk_file *disk);

/* Takes and returns the outcome of using the descriptor, to which closing it may add a failure. */
keel_status disk_leave(struct disk_file *disk, keel_status status);

/* Count bytes of a shared file as in use, and as no longer so. */
void disk_add_live(struct disk_file *disk, uint64_t bytes);
void disk_drop_live(struct disk_file *disk, uint64_t bytes);

/* Where the extents end. */
uint64_t disk_end(const struct disk_file *disk);

/* The file's first `size` bytes, or NULL if they are not all mapped. */
const char *disk_mapped(const struct disk_file *disk, uint64_t size);

/* Takes over a mapping of the file. */
void disk_add_mapping(struct disk_file *disk, struct mapping *mapping);

/* Frees the mappings of a file from which nothing is borrowed. */
void disk_unmap(struct disk_file *disk);

const char *disk_name(const struct disk_file *disk);

/* For bsearch() of an identity among pointers to files. */
static inline int disk_compare_id(const void *id, const void *disk)
{
    return compare_u64(*(const uint64_t *)id, (*(struct disk_file *const *)disk)->id);
}

static inline struct disk_file *disk_retain(struct disk_file *disk)
{
    block_retain(&disk->block);
    return disk;
}

/* Takes no lock and waits for nothing: the last reference goes to the sweeper. If the store is
 * closed, the file is only unmapped. */
void disk_release(struct disk_file *disk);

/* For the sweeper: deletes and frees a file that has no references. */
void disk_delete(struct stack_entry *unneeded);

#endif
