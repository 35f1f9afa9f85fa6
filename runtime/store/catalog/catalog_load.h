/* Reading the whole catalog, and trusting none of it. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_LOAD_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_LOAD_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/history.h"

/* Gives the kept publications, the end of the reserved file identities, and the directory's
 * `identity`. Even on failure, `history` may hold publications. */
keel_status catalog_load(struct history *history, uint64_t *reserved_end,
                         struct directory *directory, struct catalog *catalog);

#endif
