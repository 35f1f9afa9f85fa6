/* A store's `struct file`: the chunks that one stage of a merge has written, or those of a complete
 * file. */
#ifndef KEEL_RUNTIME_STORE_FILES_BATCH_FILE_H
#define KEEL_RUNTIME_STORE_FILES_BATCH_FILE_H

#include "runtime/store/files/disk.h"

struct batch_file {
    struct file base;
    struct disk_file *chunks; /* Owned. */
    atomic_bool joined;       /* It is a shared file, which this has yet to leave. */
};

/* Makes one for a spill of about `bytes`. Its chunks go to a new file with the identity `id`, or to
 * a shared one if descriptors or mappings are worth saving. The caller is one of the visitors. */
keel_status batch_file_create(struct file **out, struct directory *directory, uint64_t id,
                              uint64_t bytes);

/* Makes one for a complete file. NULL if memory is short. */
struct file *batch_file_open(struct disk_file *disk, uint64_t images_end);

static inline struct disk_file *batch_file_disk(const struct file *file)
{
    return ((const struct batch_file *)file)->chunks;
}

#endif
