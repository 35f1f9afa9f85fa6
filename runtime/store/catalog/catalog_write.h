/* Writing the catalog. Each call is one durable transaction. One that returns IO_E_FULL has
 * changed nothing. After any other failure it may or may not have, and no more may be written. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_WRITE_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_WRITE_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/manifest.h"

/* The first write after opening. Gives a blank catalog its tables, and otherwise makes sure that
 * what was loaded is durable: an earlier process may have written it and failed to sync. */
keel_status catalog_prepare(struct catalog *catalog, uint32_t identity);

/* Raises an outdated catalog's version, after which earlier releases refuse the store. */
keel_status catalog_upgrade(struct catalog *catalog);

/* Records that identities below `end` may be in use. */
keel_status catalog_reserve(struct catalog *catalog, uint64_t end);

/* Records a complete file. The record lasts until a publication that does not need the file. */
keel_status catalog_record(struct catalog *catalog, const struct disk_file *disk);

/* Records a publication with its files, and forgets those before `oldest_kept`. */
keel_status catalog_publish(struct catalog *catalog, const struct manifest *manifest,
                            uint64_t oldest_kept);

#endif
