/* Writing the catalog. Each call is one durable transaction. One that returns IO_E_FULL has
 * changed nothing. After any other failure it may or may not have, and no more may be written. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_WRITE_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_WRITE_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/manifest.h"

/* The first write after opening. Gives a blank catalog its tables, and otherwise makes sure that
 * what was loaded is durable: an earlier process may have written it and failed to sync. */
keel_status catalog_prepare(struct catalog *catalog, uint32_t identity);

/* In place of that, gives a blank catalog its tables and some publications of another store. */
keel_status catalog_create(struct catalog *catalog, uint32_t identity, uint64_t reserved_end,
                           struct manifest_range kept);

/* Writes an outdated catalog again in the present format, after which earlier releases refuse the
 * store. `kept` is all that it has. */
keel_status catalog_upgrade(struct catalog *catalog, struct manifest_range kept);

/* Records that identities below `end` may be in use. */
keel_status catalog_reserve(struct catalog *catalog, uint64_t end);

/* Records a complete file, until the next publication. This and the next need the present format.
 */
keel_status catalog_record(struct catalog *catalog, const struct disk_file *disk);

/* Records the publication that follows `last`, which may be NULL, and forgets those before
 * `oldest_kept`. It writes only the rows in which the two differ. */
keel_status catalog_publish(struct catalog *catalog, const struct manifest *last,
                            const struct manifest *next, uint64_t oldest_kept);

#endif
