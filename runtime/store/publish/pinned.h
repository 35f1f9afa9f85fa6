/* What a writer no longer needs, and holds for the sake of readers; see catalog/pins.h. Under the
 * store's lock; all zero is empty. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_PINNED_H
#define KEEL_RUNTIME_STORE_PUBLISH_PINNED_H

#include "runtime/store/catalog/manifest.h"

struct pinned {
    struct manifest *publications;
    /* Files that an earlier writer left. Nothing says which publication needed each, so they stay
     * while any up to `files_through` is pinned. */
    struct pinned_file *files;
    uint64_t files_through;
};

/* Takes over a publication that the catalog has durably forgotten. */
void pinned_add_publication(struct pinned *pinned, struct manifest *manifest);
keel_status pinned_add_file(struct pinned *pinned, struct directory *directory, uint64_t id);

/* Lets go of what no reader pins, and returns whether anything is left. */
bool pinned_review(struct pinned *pinned, struct io_file directory);

/* For a store that has stopped deleting files. */
void pinned_clear(struct pinned *pinned);

#endif
