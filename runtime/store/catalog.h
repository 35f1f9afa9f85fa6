/* The SQLite database that says which files are sealed and what is published.
 *
 * It has one connection, used under the store's lock. Each call that writes is one durable
 * transaction, and after one fails, nothing more is written. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_H
#define KEEL_RUNTIME_STORE_CATALOG_H

#include "runtime/store/manifest.h"
#include "runtime/store/vfs.h"

#define CATALOG_NAME "catalog.db"
#define CATALOG_LOG_NAME CATALOG_NAME "-wal"

struct catalog {
    struct vfs vfs;
    sqlite3 *db;
    bool blank; /* It has no tables yet. */
    bool sound; /* It was read whole and then written, so closing may fold its log in. */
};

/* Checks that the database is a catalog of this format, or blank. Close it even on failure. */
keel_status catalog_open(struct catalog *catalog, struct io_file directory, bool read_only);
void catalog_close(struct catalog *catalog);

/* Reads the store's identity, its reservation and its kept publications into `store`. */
keel_status catalog_load(struct catalog *catalog, struct store *store);

/* Has SQLite check every page. */
keel_status catalog_check(struct catalog *catalog);

/* The first write after opening. Gives a blank catalog its tables, and otherwise makes sure that
 * what was loaded is durable: an earlier process may have written it and failed to sync. */
keel_status catalog_prepare(struct catalog *catalog, uint32_t identity);

/* Records that identities below `end` may be in use. */
keel_status catalog_reserve(struct catalog *catalog, uint64_t end);

/* Records a sealed file. The record lasts until a publication that does not need the file. */
keel_status catalog_record(struct catalog *catalog, const struct disk_file *disk);

/* Records a publication with its files, and forgets those before `oldest_kept`. */
keel_status catalog_publish(struct catalog *catalog, const struct manifest *manifest,
                            uint64_t oldest_kept);

/* For catalog.c and catalog_load.c: turns SQLite's code into a status and a message. */
keel_status catalog_status(struct catalog *catalog, int code);
keel_status catalog_statement(sqlite3_stmt **statement, struct catalog *catalog, const char *sql);

#endif
