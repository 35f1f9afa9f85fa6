/* One file in a store's directory. It goes through three states:
 *
 *     growing    NAME.tmp, with a descriptor. Any thread may append and load.
 *     finished   Its extents are fixed and mapped, and the descriptor is closed.
 *     complete   It has a header and a footer, is synced, and is NAME.keel.
 *
 * Batches and publications hold references to it, and it is deleted after the last. */
#ifndef KEEL_RUNTIME_STORE_FILES_DISK_H
#define KEEL_RUNTIME_STORE_FILES_DISK_H

#include "runtime/store/files/directory.h"
#include "runtime/store/files/file_name.h"
#include "runtime/store/files/footer_read.h"

struct disk_file {
    struct block block;
    struct directory *directory;
    uint64_t id;
    _Atomic uint64_t end; /* Of the extents, and whether it is fixed. */
    int fd;
    struct use_count fd_users;
    atomic_bool finished;
    atomic_bool complete;
    /* The largest first. An outgrown one stays, since images are lent from it. */
    _Atomic(struct mapping *) mappings;
    uint64_t bytes;       /* Once complete: its size, */
    uint64_t checksum;    /* and its footer's checksum. */
    struct footer footer; /* Once it has been read back. */
    struct stack_entry unneeded;
    char temporary_name[FILE_NAME_BYTES];
    char final_name[FILE_NAME_BYTES];
};

/* Starts a growing file. Here and below, a failure to write poisons the store. */
keel_status disk_create(struct disk_file **out, struct directory *directory, uint64_t id);

/* Stands for a complete file that the catalog lists, without touching it. NULL if memory is short.
 */
struct disk_file *disk_listed(struct directory *directory, uint64_t id, uint64_t bytes,
                              uint64_t checksum);

/* As in `struct file_ops`. */
keel_status disk_append(struct extent *extent, struct disk_file *disk, const void *image,
                        size_t size);
keel_status disk_load(const void **image, struct disk_file *disk, struct extent extent,
                      size_t size);

/* Ends a growing file; racing threads may each call this. Without `map`, nothing can be loaded
 * until disk_read_footer(). */
keel_status disk_finish(struct disk_file *disk, bool map);

/* Where the extents end. */
uint64_t disk_end(const struct disk_file *disk);

/* Maps a complete file and checks that it is the one that was written. The footer lasts as long as
 * `disk`. Under the store's lock. */
keel_status disk_read_footer(struct footer *footer, struct disk_file *disk);

const char *disk_name(const struct disk_file *disk);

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
