/* The calls that show what is published. <keel/store.h> describes each, as keel_runtime_NAME().
 * Callbacks run outside the lock. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_BROWSE_H
#define KEEL_RUNTIME_STORE_PUBLISH_BROWSE_H

#include "runtime/store/publish/store.h"
#include <keel/store.h>

void store_map_publications(struct store *store, keel_publication_fn *on_publication,
                            void *context);
keel_status store_map_published_spines(struct store *store, uint64_t publication,
                                       keel_published_spine_fn *on_spine, void *context);

#endif
