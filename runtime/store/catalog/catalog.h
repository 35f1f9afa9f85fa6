/* The SQLite database that says which files are complete and what is published. It has one
 * connection, used under the store's lock. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_H

#include "runtime/store/catalog/vfs.h"

#define CATALOG_NAME "catalog.db"
#define CATALOG_LOG_NAME CATALOG_NAME "-wal"
#define CATALOG_APPLICATION_ID 1801807212 /* "keel" */
#define CATALOG_VERSION 2                 /* The newest format that a file in the store may have. */
#define CATALOG_OLDEST_VERSION 1
#define CATALOG_MAX_RESERVED (INT64_MAX / 2)

struct catalog {
    struct vfs vfs;
    sqlite3 *db;
    bool outdated; /* Its version is earlier than CATALOG_VERSION. */
    bool blank;    /* It has no tables yet. */
    bool sound;    /* It was read whole and then written, so closing may fold its log in. */
};

/* Checks that the database is a catalog of a known format, or blank. Close it even on failure. */
keel_status catalog_open(struct catalog *catalog, struct io_file directory, bool read_only);
void catalog_close(struct catalog *catalog);

/* Has SQLite check every page. */
keel_status catalog_check(struct catalog *catalog);

/* Turns SQLite's code into a status and a message. */
keel_status catalog_status(struct catalog *catalog, int code);

/* Prepares one statement, or runs several that give no rows. */
keel_status catalog_statement(sqlite3_stmt **statement, struct catalog *catalog, const char *sql);
keel_status catalog_run(struct catalog *catalog, const char *sql);

#endif
