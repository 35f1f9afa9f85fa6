/* Writing a publication's rows, as the difference from the publication before it.
 *
 * A row of a spine, batch or tombstone records the publication that added it and the one that
 * removed it, so whatever is carried over is not touched. `removed` leads each table's key: the
 * rows that only forgotten publications have are then one range. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_DELTA_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_DELTA_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/manifest.h"

/* Both are parts of the caller's transaction. `last` is what the rows describe now, or NULL. */
keel_status catalog_write_delta(struct catalog *catalog, const struct manifest *last,
                                const struct manifest *next);

/* Deletes the rows that no publication from `oldest_kept` on has. */
keel_status catalog_drop_removed(struct catalog *catalog, uint64_t oldest_kept);

#endif
