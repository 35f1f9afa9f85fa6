/* Reclaiming files that are mostly dead. Small batches share files, so one that rests would keep
 * all the dead ones beside it, and no merge will come for it: its spine may not even be open. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_REPACK_H
#define KEEL_RUNTIME_STORE_PUBLISH_REPACK_H

#include "runtime/store/publish/store.h"

/* For a publication that is about to be committed. If it needs little of some files, and enough
 * would come back, this copies its batches out of those, and replaces it with one that names the
 * copies. A failure leaves it as it is, and at worst poisons the store. Under the store's lock. */
void repack(struct manifest **manifest, struct store *store);

#endif
