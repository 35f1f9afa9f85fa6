/* The SQLite database that says which files are complete and what is published. It has one
 * connection, used under the store's lock. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_H

#include "alloc/util.h"
#include "runtime/store/catalog/vfs.h"

#include <keel/data.h>

#define CATALOG_NAME "catalog.db"
#define CATALOG_LOG_NAME CATALOG_NAME "-wal"
#define CATALOG_APPLICATION_ID 1801807212 /* "keel" */
#define CATALOG_VERSION 2                 /* The newest format that a file in the store may have. */
#define CATALOG_OLDEST_VERSION 1
#define CATALOG_MAX_RESERVED (INT64_MAX / 2)

/* Hears of damage, which is then passed over, so that the rest of a catalog can be salvaged. The
 * message is the thread's. */
struct damage_listener {
    keel_status (*on_damage)(void *context);
    void *context;
};

struct catalog {
    struct damage_listener damage; /* Optional, and only for a copy. */
    struct vfs vfs;
    sqlite3 *db;
    bool outdated; /* Its version is earlier than CATALOG_VERSION. */
    bool blank;    /* It has no tables yet. */
    bool sound;    /* It was read whole and then written, so closing may fold its log in. */
};

/* Checks that the database is a catalog of a known format, or blank. With a `copy`, which it
 * borrows, it reads only that. Close it even on failure; closing it twice does no harm. */
keel_status catalog_open(struct catalog *catalog, struct io_file directory,
                         const struct vfs_copy *copy);
void catalog_close(struct catalog *catalog);

/* Sets whether the next commits put off their checkpoints, for as long as the log is not huge. */
void catalog_delay_checkpoints(struct catalog *catalog, bool delay);

/* What SQLite keeps on the heap for the connection, and the freeing of its cached pages. */
size_t catalog_memory(struct catalog *catalog);
void catalog_trim(struct catalog *catalog);

/* Has SQLite check every page. */
keel_status catalog_check(struct catalog *catalog);

/* Turns SQLite's code into a status and a message. */
keel_status catalog_status(struct catalog *catalog, int code);

/* Prepares one statement, or runs several that give no rows. */
keel_status catalog_statement(sqlite3_stmt **statement, struct catalog *catalog, const char *sql);
keel_status catalog_run(struct catalog *catalog, const char *sql);

/* A parameter of a statement: `integer`, unless one of the others is set. */
struct catalog_value {
    uint64_t integer;
    const char *text;
    const void *bytes;
    size_t size;
};

#define VALUES(...)                                                                                \
    (const struct catalog_value[]){__VA_ARGS__},                                                   \
        COUNT_OF(((const struct catalog_value[]){__VA_ARGS__}))

/* Each runs one statement that gives no rows, with VALUES(...) as its last arguments. */
keel_status catalog_step(struct catalog *catalog, sqlite3_stmt *statement,
                         const struct catalog_value *values, size_t count);
keel_status catalog_change(struct catalog *catalog, const char *sql,
                           const struct catalog_value *values, size_t count);

/* Calls `on_row` with each row of a query, until it fails. */
typedef keel_status catalog_row_fn(void *context, sqlite3_stmt *row);
keel_status catalog_each_row(struct catalog *catalog, const char *sql, catalog_row_fn *on_row,
                             void *context);

static inline uint64_t catalog_number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static inline keel_datum catalog_blob(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    return keel_bytes(data, data ? (size_t)sqlite3_column_bytes(row, column) : 0);
}

/* Takes the outcome of reading something that the rest can do without. */
static inline keel_status catalog_tolerate(const struct catalog *catalog, keel_status status)
{
    if (status == KEEL_E_CORRUPT && catalog->damage.on_damage)
        return catalog->damage.on_damage(catalog->damage.context);
    return status;
}

static inline keel_status catalog_damaged(const char *what)
{
    return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is damaged: %s", what);
}

#endif
