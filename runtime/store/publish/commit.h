/* The last step of a publication, once its files are complete. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_COMMIT_H
#define KEEL_RUNTIME_STORE_PUBLISH_COMMIT_H

#include "runtime/store/publish/store.h"

/* Makes the current publication with `edits` durable as publication `id`, and forgets those that
 * are no longer kept. Unless it is the store's first, `id` follows the last. Under the store's
 * lock. */
keel_status store_commit(struct store *store, uint64_t id, const struct spine_edit *edits,
                         size_t count, keel_datum blob);

#endif
