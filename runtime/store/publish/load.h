/* Reading a store's catalog, and checking it against the names in the directory. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_LOAD_H
#define KEEL_RUNTIME_STORE_PUBLISH_LOAD_H

#include "runtime/store/publish/store.h"

/* Opens the catalog and fills in the history. It writes nothing. A store that is only read is left
 * with pins on its publications. */
keel_status store_load(struct store *store);

/* Closes the catalog, and frees any copy of it. */
void store_unload_catalog(struct store *store);

#endif
