/* Where a batch's durable copy is, and making a batch from that.
 *
 * One file's footer describes the batch. Its chunks are in that file, or in others that it links. A
 * link is to a file's images alone, so nothing that the linked file's own footer names is kept. */
#ifndef KEEL_RUNTIME_STORE_FILES_BATCH_LOCATION_H
#define KEEL_RUNTIME_STORE_FILES_BATCH_LOCATION_H

#include "runtime/store/files/batch_file.h"

/* All these files are complete. */
struct batch_location {
    struct disk_file *disk;
    uint64_t at; /* Where the batch's sections begin in the footer. */
    struct disk_file **links;
    size_t link_count;
    uint64_t bytes; /* What it takes of `disk`, or 0 if that is not known yet. */
};

/* The footer's file, and then each link. */
static inline size_t location_file_count(const struct batch_location *location)
{
    return (location->disk != NULL) + location->link_count;
}

static inline struct disk_file *location_file(const struct batch_location *location, size_t index)
{
    return index == 0 ? location->disk : location->links[index - 1];
}

/* A batch's `file`. It holds a reference to each file of its location. */
struct location_record {
    struct file base;
    struct tenant tenant;
    struct batch_location location;
    struct disk_file *links[];
};

/* NULL if memory is short. */
struct location_record *location_record_new(struct directory *directory,
                                            const struct batch_location *location);

/* Gives a batch a record, in place of any that it had. Takes over the reference. This and all that
 * follow are under the store's lock. */
void batch_set_location(keel_batch *batch, struct location_record *record);

/* All zero for a batch that has no rows, or no durable copy yet. */
struct batch_location batch_location_of(const keel_batch *batch);

/* A batch that has been copied to another file. It has no more links there. */
struct relocation {
    uint64_t from; /* Where its sections began. */
    struct batch_location to;
};

/* Applies `moves`, which are in the order of `from`, to the batches that `disk` describes. */
void batches_relocate(struct disk_file *disk, const struct relocation *moves, size_t count);

/* Makes a batch that is read from its files. */
keel_status batch_load(keel_batch **batch, struct account *account, const struct shape *shape,
                       const struct batch_location *location);

#endif
