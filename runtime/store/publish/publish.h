/* The calls that write to a store. <keel/store.h> describes each, as keel_runtime_NAME(). */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_PUBLISH_H
#define KEEL_RUNTIME_STORE_PUBLISH_PUBLISH_H

#include "runtime/store/publish/store.h"
#include <keel/store.h>

keel_status store_publish(uint64_t *id, struct store *store, keel_snapshot *const *snapshots,
                          size_t count, keel_datum blob);
keel_status store_unpublish(uint64_t *id, struct store *store, const char *name);
keel_status store_write_batch(keel_batch **written, keel_receipt *receipt, struct store *store,
                              keel_batch *batch);

#endif
