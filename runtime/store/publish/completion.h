/* Making batches durable, in files that are complete. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_COMPLETION_H
#define KEEL_RUNTIME_STORE_PUBLISH_COMPLETION_H

#include "runtime/store/publish/store.h"

enum {
    PACKED_BYTES = 1 << 20 /* The size up to which batches share a file. */
};

/* Gives a location to each of the distinct `batches` that has rows and lacks one, and returns once
 * their files are durable. Syncing the names and recording the files is the caller's job. Unless it
 * `may_link`, each batch ends up whole in one file. Without links, chunks may be in
 * complete files of another store. Under the store's lock. */
keel_status complete_batches(struct store *store, keel_batch *const *batches, size_t count,
                             bool may_link);

#endif
