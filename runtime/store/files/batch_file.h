/* A batch's `struct file`: where its chunks are read from, and where its durable copy is.
 *
 * The two differ. A batch in memory has only the durable copy, a fresh spill has none, and a small
 * spill's is in a file that its publication packed. */
#ifndef KEEL_RUNTIME_STORE_FILES_BATCH_FILE_H
#define KEEL_RUNTIME_STORE_FILES_BATCH_FILE_H

#include "runtime/store/files/disk.h"

/* Where a batch is in a complete file. */
struct batch_location {
    struct disk_file *disk;
    uint64_t at; /* Where the batch's sections begin in the footer. */
};

/* Holds a reference to each of its files. */
struct batch_file {
    struct file base;
    struct disk_file *chunks;
    /* If `chunks` is a shared file: what this has put there, and whether it has yet to leave. */
    _Atomic uint64_t shared_bytes;
    atomic_bool joined;
    struct batch_location location; /* Under the store's lock. */
};

/* Makes one with neither file. NULL if memory is short. */
struct batch_file *batch_file_new(struct directory *directory);

/* Makes one for a spill of about `bytes`. Its chunks go to a new file with the identity `id`, or to
 * a shared one if descriptors or mappings are worth saving. The caller is one of the visitors. */
keel_status batch_file_create(struct file **out, struct directory *directory, uint64_t id,
                              uint64_t bytes);

/* Makes a batch that is read from a complete file. Under the store's lock. */
keel_status batch_file_load(keel_batch **batch, struct account *account, const struct shape *shape,
                            struct batch_location location);

/* NULL if the batch has none. */
static inline struct batch_file *batch_file_of(const keel_batch *batch)
{
    /* Acquire: pairs with the release of whoever gave the batch its file. */
    return (struct batch_file *)atomic_load_explicit(&batch->file, memory_order_acquire);
}

/* All zero for a batch that has no rows, or is not yet in a complete file. */
static inline struct batch_location batch_location_of(const keel_batch *batch)
{
    const struct batch_file *file = batch_file_of(batch);
    return file && batch->totals.rows ? file->location : (struct batch_location){0};
}

#endif
