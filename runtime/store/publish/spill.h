/* The store as a sink for merges whose output does not stay in memory. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_SPILL_H
#define KEEL_RUNTIME_STORE_PUBLISH_SPILL_H

#include "runtime/store/publish/store.h"

void spill_init(struct store *store, size_t ceiling_bytes);

#endif
