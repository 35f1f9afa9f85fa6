/* A batch's `struct file`: where its chunks were written, and where it is sealed.
 *
 * The two differ. A batch in memory has only a sealed copy, a fresh spill has no seal, and a small
 * spill is sealed as a copy in a file that it shares. */
#ifndef KEEL_RUNTIME_STORE_HOME_H
#define KEEL_RUNTIME_STORE_HOME_H

#include "runtime/store/disk.h"

/* A batch in a sealed file. */
struct seal {
    struct disk_file *disk;
    uint64_t at; /* Where its sections begin in the footer. */
};

/* It holds a reference to each file. */
struct home {
    struct file file;
    struct disk_file *chunks;
    struct seal seal; /* Under the store's lock. */
};

/* NULL if memory is short. */
struct home *home_new(struct store *store);

/* NULL if the batch has none. */
static inline struct home *home_of(const keel_batch *batch)
{
    /* Acquire: pairs with the release of whoever gave the batch its file. */
    return (struct home *)atomic_load_explicit(&batch->file, memory_order_acquire);
}

/* The store's `sink.create`. */
keel_status home_create(struct file **file, struct sink *sink);

/* Makes a batch of `spine` that is read from a sealed file. Under the store's lock. */
keel_status home_load_batch(keel_batch **batch, keel_spine *spine, struct seal seal);

#endif
