/* The batches with rows that kept publications hold: each once, in the order of their files. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_LIVE_BATCHES_H
#define KEEL_RUNTIME_STORE_CATALOG_LIVE_BATCHES_H

#include "runtime/store/catalog/history.h"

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

/* Lists those of one publication, or of all if that is 0. The list borrows from `history`. */
keel_status live_batches_list(struct live_batches *live, struct account *account,
                              const struct history *history, uint64_t publication);
void live_batches_free(struct live_batches *live);

bool live_batches_use_file(const struct live_batches *live, uint64_t id);

#endif
