/* The batches with rows that some publications hold: each once, in the order of their files. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_LIVE_BATCHES_H
#define KEEL_RUNTIME_STORE_CATALOG_LIVE_BATCHES_H

#include "runtime/store/catalog/manifest.h"

struct live_batch {
    const struct manifest_spine *spine;
    const struct manifest_batch *batch;
};

struct live_batches {
    struct live_batch *items;
    size_t count;
    struct disk_file **files; /* All that they need: each once, in order. */
    size_t file_count;
    struct scratch scratch;
};

/* The list borrows from the publications. */
keel_status live_batches_list(struct live_batches *live, struct account *account,
                              struct manifest_range range);
void live_batches_free(struct live_batches *live);

bool live_batches_use_file(const struct live_batches *live, uint64_t id);

#endif
