/* How much of each file some batches use. Chunks in files move from batch to batch by reference, so
 * a batch may lie in many files, and a file lasts until its last chunk is gone. */
#ifndef KEEL_SPINE_BATCH_FILE_SHARES_H
#define KEEL_SPINE_BATCH_FILE_SHARES_H

#include "spine/batch/batch.h"

struct file_share {
    struct file *file; /* Borrowed from the batches. */
    uint64_t bytes;
    uint32_t part; /* Where the first batch that uses the file first does. */
    uint32_t chunk;
};

/* Start with all zero. */
struct file_shares {
    struct file_share *items;
    size_t count;
    size_t capacity;
};

keel_status file_shares_add(struct file_shares *shares, struct scratch *scratch,
                            const keel_batch *batch);

/* NULL if the file has no share. */
struct file_share *file_shares_find(const struct file_shares *shares, const struct file *file);

static inline bool file_share_is_sparse(const struct file_share *share)
{
    return 2 * share->bytes < RELAXED_LOAD(&share->file->bytes);
}

#endif
