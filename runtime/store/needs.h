/* The sealed batches that kept publications need: each once, in the order of their files. */
#ifndef KEEL_RUNTIME_STORE_NEEDS_H
#define KEEL_RUNTIME_STORE_NEEDS_H

#include "runtime/store/manifest.h"

struct need {
    const struct manifest_spine *spine;
    const struct manifest_batch *batch;
};

struct needs {
    struct need *items;
    size_t count;
    struct scratch scratch;
};

/* Of one publication, or of all if that is 0. It borrows from them. */
keel_status needs_list(struct needs *needs, const struct store *store, uint64_t publication);
void needs_free(struct needs *needs);

bool needs_file(const struct needs *needs, uint64_t id);

#endif
