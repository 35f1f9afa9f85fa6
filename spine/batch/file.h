/* "Take these output bytes": all that a spine knows of a store. */
#ifndef KEEL_SPINE_BATCH_FILE_H
#define KEEL_SPINE_BATCH_FILE_H

#include "alloc/block.h"

#include <keel/batch.h>

/* Where a chunk's image lies in a file. */
struct extent {
    uint64_t offset;
    uint64_t checksum;
};

/* The head of a store's own struct. Every chunk and batch in the file holds a reference. */
struct file {
    struct block block;
    const struct file_ops *ops;
};

/* Any number of threads may call these at once. */
struct file_ops {
    /* Writes an image to an extent of its own, aligned to 8. A thread that has lost a race may call
     * this during or after `seal`; it then fails, which harms nothing. */
    keel_status (*append)(struct extent *extent, struct file *file, const void *image, size_t size);
    /* Completes the file as the home of `batch`, all of whose chunks are in it. Racing threads may
     * each call this, with the same batch. */
    keel_status (*seal)(struct file *file, const keel_batch *batch);
    /* Lends an appended image, its checksum verified, for the life of the file. Also before `seal`.
     */
    keel_status (*load)(const void **image, struct file *file, struct extent extent, size_t size);
    /* For messages. Borrowed. */
    const char *(*name)(const struct file *file);
    /* The last reference is gone, perhaps on a reader's thread or after the runtime has closed.
     * Frees the block. */
    void (*destroy)(struct file *file);
};

struct sink {
    size_t ceiling_bytes; /* The most that one output keeps in memory. */
    /* Starts a file for a batch of `spine`. */
    keel_status (*create)(struct file **file, struct sink *sink, keel_spine *spine);
    /* The first failure while writing, with its message; once set, nothing more is merged. */
    keel_status (*health)(struct sink *sink);
    /* Bytes of inserted batches that were refused a lease and are not yet in a file. */
    _Atomic size_t unspilled_bytes;
};

static inline struct file *file_retain(struct file *file)
{
    block_retain(&file->block);
    return file;
}

static inline void file_release(struct file *file)
{
    if (file && block_drop(&file->block))
        file->ops->destroy(file);
}

#endif
