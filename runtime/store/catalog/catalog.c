#include "runtime/store/catalog/catalog.h"

#include <inttypes.h>

enum {
    CHECKPOINT_PAGES = 256,
    DELAYED_CHECKPOINT_PAGES = 65536,
};

/* clang-format off */
/* An exclusive connection keeps the log's index on the heap. */
static const char settings[] =
    "PRAGMA locking_mode = EXCLUSIVE;"
    "PRAGMA temp_store = MEMORY;"
    "PRAGMA cell_size_check = ON;"
    "PRAGMA synchronous = FULL;"
    "PRAGMA secure_delete = OFF;"
    "PRAGMA cache_size = -512;"
    "PRAGMA journal_size_limit = 4194304;";
/* clang-format on */

keel_status catalog_status(struct catalog *catalog, int code)
{
    if (catalog->vfs.failure != KEEL_OK)
        return FAIL(catalog->vfs.failure, "%s", catalog->vfs.message);
    switch (code & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return KEEL_OK;
    case SQLITE_NOMEM:
        return FAIL(KEEL_E_MEMORY, "out of memory in " CATALOG_NAME);
    case SQLITE_FULL:
        return FAIL(IO_E_FULL, "%s",
                    catalog->vfs.full ? catalog->vfs.message : CATALOG_NAME " is full");
    case SQLITE_CANTOPEN:
        return FAIL(KEEL_E_IO, "cannot use " CATALOG_NAME ": %s", sqlite3_errstr(code));
    default:
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is damaged: %s", sqlite3_errmsg(catalog->db));
    }
}

size_t catalog_memory(struct catalog *catalog)
{
    static const int parts[] = {SQLITE_DBSTATUS_CACHE_USED, SQLITE_DBSTATUS_SCHEMA_USED,
                                SQLITE_DBSTATUS_STMT_USED};
    size_t total = 0;
    for (size_t i = 0; catalog->db && i < COUNT_OF(parts); i++) {
        int bytes = 0;
        (void)sqlite3_db_status(catalog->db, parts[i], &bytes, &(int){0}, false);
        total += (size_t)bytes;
    }
    return total;
}

void catalog_trim(struct catalog *catalog)
{
    if (catalog->db)
        (void)sqlite3_db_release_memory(catalog->db);
}

keel_status catalog_statement(sqlite3_stmt **statement, struct catalog *catalog, const char *sql)
{
    int code = sqlite3_prepare_v2(catalog->db, sql, -1, statement, NULL);
    keel_status status = catalog_status(catalog, code);
    if (status != KEEL_OK) {
        sqlite3_finalize(*statement);
        *statement = NULL;
    }
    return status;
}

keel_status catalog_run(struct catalog *catalog, const char *sql)
{
    return catalog_status(catalog, sqlite3_exec(catalog->db, sql, NULL, NULL, NULL));
}

static int bind_value(sqlite3_stmt *statement, int index, const struct catalog_value *value)
{
    if (value->text)
        return sqlite3_bind_text(statement, index, value->text, -1, SQLITE_STATIC);
    if (value->bytes)
        return sqlite3_bind_blob64(statement, index, value->bytes, value->size, SQLITE_STATIC);
    return sqlite3_bind_int64(statement, index, (sqlite3_int64)value->integer);
}

keel_status catalog_step(struct catalog *catalog, sqlite3_stmt *statement,
                         const struct catalog_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(catalog_status(catalog, bind_value(statement, (int)i + 1, &values[i])));
    keel_status status = catalog_status(catalog, sqlite3_step(statement));
    sqlite3_reset(statement);
    return status;
}

keel_status catalog_change(struct catalog *catalog, const char *sql,
                           const struct catalog_value *values, size_t count)
{
    sqlite3_stmt *statement = NULL;
    TRY(catalog_statement(&statement, catalog, sql));
    keel_status status = catalog_step(catalog, statement, values, count);
    sqlite3_finalize(statement);
    return status;
}

keel_status catalog_each_row(struct catalog *catalog, const char *sql, catalog_row_fn *on_row,
                             void *context)
{
    sqlite3_stmt *statement = NULL;
    TRY(catalog_statement(&statement, catalog, sql));
    keel_status status = KEEL_OK;
    for (int code = SQLITE_ROW; status == KEEL_OK && code == SQLITE_ROW;) {
        code = sqlite3_step(statement);
        status = code == SQLITE_ROW ? on_row(context, statement) : catalog_status(catalog, code);
    }
    sqlite3_finalize(statement);
    return status;
}

static keel_status query(int64_t *result, struct catalog *catalog, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    TRY(catalog_statement(&statement, catalog, sql));
    keel_status status = catalog_status(catalog, sqlite3_step(statement));
    *result = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return status;
}

static keel_status identify(struct catalog *catalog)
{
    int64_t application = 0;
    int64_t version = 0;
    int64_t tables = 0;
    TRY(query(&application, catalog, "PRAGMA application_id"));
    TRY(query(&version, catalog, "PRAGMA user_version"));
    TRY(query(&tables, catalog, "SELECT count(*) FROM sqlite_master"));
    catalog->blank = application == 0 && version == 0 && tables == 0;
    if (catalog->blank)
        return KEEL_OK;
    if (application != CATALOG_APPLICATION_ID)
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is not the catalog of a Keel store");
    if (version < CATALOG_OLDEST_VERSION || version > CATALOG_VERSION)
        return FAIL(KEEL_E_FORMAT,
                    CATALOG_NAME " has format version %" PRId64 ", and this Keel reads %d to %d",
                    version, CATALOG_OLDEST_VERSION, CATALOG_VERSION);
    catalog->outdated = version < CATALOG_VERSION;
    return KEEL_OK;
}

keel_status catalog_open(struct catalog *catalog, struct io_file directory,
                         const struct vfs_copy *copy)
{
    int flags = copy ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    TRY(catalog_status(catalog, vfs_register(&catalog->vfs, directory, copy)));
    TRY(catalog_status(catalog,
                       sqlite3_open_v2(CATALOG_NAME, &catalog->db, flags | SQLITE_OPEN_PRIVATECACHE,
                                       catalog->vfs.name)));
    sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    TRY(catalog_run(catalog, settings));
    catalog_delay_checkpoints(catalog, false);
    return identify(catalog);
}

void catalog_delay_checkpoints(struct catalog *catalog, bool delay)
{
    sqlite3_wal_autocheckpoint(catalog->db, delay ? DELAYED_CHECKPOINT_PAGES : CHECKPOINT_PAGES);
}

void catalog_close(struct catalog *catalog)
{
    if (catalog->sound)
        sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sqlite3_close(catalog->db);
    vfs_unregister(&catalog->vfs);
    *catalog = (struct catalog){0};
}

keel_status catalog_check(struct catalog *catalog)
{
    int64_t faults = 0;
    TRY(query(&faults, catalog,
              "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'"));
    return faults ? FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is damaged: it fails SQLite's own check")
                  : KEEL_OK;
}
