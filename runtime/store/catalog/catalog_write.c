#include "runtime/store/catalog/catalog_write.h"

#define TEXT_OF(number) #number
#define SQL_NUMBER(number) TEXT_OF(number)

/* clang-format off */
static const char schema[] =
    "PRAGMA application_id = " SQL_NUMBER(CATALOG_APPLICATION_ID) ";"
    "CREATE TABLE store (identity INTEGER, reserved INTEGER, last_publication INTEGER);"
    "CREATE TABLE files (id INTEGER PRIMARY KEY, bytes INTEGER, checksum INTEGER);"
    "CREATE TABLE publications (id INTEGER PRIMARY KEY, parent INTEGER, checksum INTEGER,"
    " blob BLOB);"
    "CREATE TABLE spines (publication INTEGER, spine INTEGER, name TEXT, diff_name TEXT,"
    " key_kind INTEGER, val_kind INTEGER, key_size INTEGER, val_size INTEGER, time_dims INTEGER,"
    " diff_lanes INTEGER, diff_size INTEGER, diff_traits INTEGER,"
    " PRIMARY KEY (publication, spine)) WITHOUT ROWID;"
    "CREATE TABLE batches (publication INTEGER, spine INTEGER, batch INTEGER, updates INTEGER,"
    " file INTEGER, at INTEGER, lower BLOB, upper BLOB, since BLOB,"
    " PRIMARY KEY (publication, spine, batch)) WITHOUT ROWID;";

static const char added_in_format_2[] =
    "PRAGMA user_version = " SQL_NUMBER(CATALOG_VERSION) ";"
    "CREATE TABLE links (publication INTEGER, spine INTEGER, batch INTEGER, link INTEGER,"
    " file INTEGER, PRIMARY KEY (publication, spine, batch, link)) WITHOUT ROWID;"
    "CREATE TABLE tombstones (publication INTEGER, spine INTEGER, tombstone INTEGER,"
    " batches INTEGER, endless INTEGER, key_from, key_before,"
    " PRIMARY KEY (publication, spine, tombstone)) WITHOUT ROWID;";
/* clang-format on */

enum {
    TABLES_ADDED_IN_FORMAT_2 = 2
};

static const char insert_file[] = "INSERT OR IGNORE INTO files VALUES (?, ?, ?)";

/* A parameter of a statement: `integer`, unless one of the others is set. */
struct value {
    uint64_t integer;
    const char *text;
    const void *bytes;
    size_t size;
};

#define VALUES(...)                                                                                \
    (const struct value[]){__VA_ARGS__}, COUNT_OF(((const struct value[]){__VA_ARGS__}))

static int bind_value(sqlite3_stmt *statement, int index, const struct value *value)
{
    if (value->text)
        return sqlite3_bind_text(statement, index, value->text, -1, SQLITE_STATIC);
    if (value->bytes)
        return sqlite3_bind_blob64(statement, index, value->bytes, value->size, SQLITE_STATIC);
    return sqlite3_bind_int64(statement, index, (sqlite3_int64)value->integer);
}

static keel_status run_prepared(struct catalog *catalog, sqlite3_stmt *statement,
                                const struct value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(catalog_status(catalog, bind_value(statement, (int)i + 1, &values[i])));
    keel_status status = catalog_status(catalog, sqlite3_step(statement));
    sqlite3_reset(statement);
    return status;
}

static keel_status run(struct catalog *catalog, const char *sql, const struct value *values,
                       size_t count)
{
    sqlite3_stmt *statement = NULL;
    TRY(catalog_statement(&statement, catalog, sql));
    keel_status status = run_prepared(catalog, statement, values, count);
    sqlite3_finalize(statement);
    return status;
}

keel_status catalog_prepare(struct catalog *catalog, uint32_t identity)
{
    TRY(catalog_run(catalog, "PRAGMA journal_mode = WAL; PRAGMA wal_checkpoint(TRUNCATE)"));
    if (catalog->blank) {
        TRY(catalog_run(catalog, "BEGIN"));
        TRY(catalog_run(catalog, schema));
        TRY(catalog_run(catalog, added_in_format_2));
        TRY(run(catalog, "INSERT INTO store VALUES (?, 1, 0)", VALUES({.integer = identity})));
        TRY(catalog_run(catalog, "COMMIT"));
    }
    catalog->sound = true;
    return KEEL_OK;
}

/* Takes the outcome of a transaction. SQLite may have rolled back by itself. */
static keel_status roll_back_if_full(struct catalog *catalog, keel_status status)
{
    if (status == IO_E_FULL && !sqlite3_get_autocommit(catalog->db))
        TRY(io_public_status(catalog_run(catalog, "ROLLBACK")));
    return status;
}

static keel_status write_upgrade(struct catalog *catalog)
{
    TRY(catalog_run(catalog, "BEGIN"));
    TRY(catalog_run(catalog, added_in_format_2));
    TRY(catalog_run(catalog, "COMMIT"));
    catalog->outdated = false;
    return KEEL_OK;
}

keel_status catalog_upgrade(struct catalog *catalog)
{
    return roll_back_if_full(catalog, write_upgrade(catalog));
}

keel_status catalog_reserve(struct catalog *catalog, uint64_t end)
{
    if (end > CATALOG_MAX_RESERVED)
        return FAIL(KEEL_E_LIMIT, "the store has used up its file identities");
    return run(catalog, "UPDATE store SET reserved = ?", VALUES({.integer = end}));
}

#define FILE_VALUES(disk)                                                                          \
    VALUES({.integer = (disk)->id}, {.integer = (disk)->bytes}, {.integer = (disk)->checksum})

keel_status catalog_record(struct catalog *catalog, const struct disk_file *disk)
{
    return run(catalog, insert_file, FILE_VALUES(disk));
}

struct inserts {
    struct catalog *catalog;
    uint64_t publication;
    sqlite3_stmt *spine;
    sqlite3_stmt *batch;
    sqlite3_stmt *file;
    sqlite3_stmt *link;
};

static struct value frontier_value(struct frontier frontier)
{
    return (struct value){.bytes = frontier.count ? (const void *)frontier.times : "",
                          .size = frontier.count * sizeof(keel_time)};
}

static struct value key_value(keel_datum key)
{
    return (struct value){.integer = key.u64, .bytes = key.data, .size = key.size};
}

static keel_status insert_links(const struct inserts *inserts, size_t spine, size_t batch,
                                const struct batch_location *location)
{
    for (size_t i = 0; i < location_file_count(location); i++) {
        const struct disk_file *disk = location_file(location, i);
        TRY(run_prepared(inserts->catalog, inserts->file, FILE_VALUES(disk)));
        if (i != 0)
            TRY(run_prepared(inserts->catalog, inserts->link,
                             VALUES({.integer = inserts->publication}, {.integer = spine},
                                    {.integer = batch}, {.integer = i - 1},
                                    {.integer = disk->id})));
    }
    return KEEL_OK;
}

static keel_status insert_tombstones(const struct inserts *inserts,
                                     const struct manifest_spine *spine, size_t position)
{
    for (size_t t = 0; t < spine->tombstone_count; t++) {
        const struct tombstone *keys = &spine->tombstones[t].keys;
        TRY(run(inserts->catalog, "INSERT INTO tombstones VALUES (?, ?, ?, ?, ?, ?, ?)",
                VALUES({.integer = inserts->publication}, {.integer = position}, {.integer = t},
                       {.integer = spine->tombstones[t].batches}, {.integer = keys->endless},
                       key_value(keys->from), key_value(keys->before))));
    }
    return KEEL_OK;
}

static keel_status insert_spine(const struct inserts *inserts, const struct manifest_spine *spine,
                                size_t position)
{
    struct value row[4 + SHAPE_WORDS] = {{.integer = inserts->publication},
                                         {.integer = position},
                                         {.text = spine->name},
                                         {.text = spine->shape.diff_name}};
    for (size_t i = 0; i < SHAPE_WORDS; i++)
        row[4 + i].integer = spine->shape.words[i];
    TRY(run_prepared(inserts->catalog, inserts->spine, row, COUNT_OF(row)));
    for (size_t b = 0; b < spine->count; b++) {
        const struct manifest_batch *batch = &spine->batches[b];
        const struct disk_file *disk = batch->location.disk;
        TRY(insert_links(inserts, position, b, &batch->location));
        TRY(run_prepared(inserts->catalog, inserts->batch,
                         VALUES(row[0], row[1], {.integer = b}, {.integer = batch->updates},
                                {.integer = disk ? disk->id : 0}, {.integer = batch->location.at},
                                frontier_value(batch->description.lower),
                                frontier_value(batch->description.upper),
                                frontier_value(batch->description.since))));
    }
    return insert_tombstones(inserts, spine, position);
}

static keel_status insert_spines(struct inserts *inserts, const struct manifest *manifest)
{
    TRY(catalog_statement(&inserts->spine, inserts->catalog,
                          "INSERT INTO spines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"));
    TRY(catalog_statement(&inserts->batch, inserts->catalog,
                          "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"));
    TRY(catalog_statement(&inserts->file, inserts->catalog, insert_file));
    if (!inserts->catalog->outdated)
        TRY(catalog_statement(&inserts->link, inserts->catalog,
                              "INSERT INTO links VALUES (?, ?, ?, ?, ?)"));
    for (size_t s = 0; s < manifest->count; s++)
        TRY(insert_spine(inserts, &manifest->spines[s], s));
    return KEEL_OK;
}

static keel_status write_publication(struct catalog *catalog, const struct manifest *manifest,
                                     uint64_t oldest_kept)
{
    static const char *const forget[] = {
        "DELETE FROM publications WHERE id < ?", "DELETE FROM spines WHERE publication < ?",
        "DELETE FROM batches WHERE publication < ?", "DELETE FROM links WHERE publication < ?",
        "DELETE FROM tombstones WHERE publication < ?"};
    TRY(catalog_run(catalog, "BEGIN"));
    for (size_t i = 0; i < COUNT_OF(forget) - (catalog->outdated ? TABLES_ADDED_IN_FORMAT_2 : 0);
         i++)
        TRY(run(catalog, forget[i], VALUES({.integer = oldest_kept})));
    TRY(run(catalog, "UPDATE store SET last_publication = ?", VALUES({.integer = manifest->id})));
    uint64_t checksum = manifest_checksum(manifest);
    TRY(run(catalog, "INSERT INTO publications VALUES (?, ?, ?, ?)",
            VALUES({.integer = manifest->id}, {.integer = manifest->parent}, {.integer = checksum},
                   {.bytes = manifest->blob.data, .size = manifest->blob.size})));
    struct inserts inserts = {.catalog = catalog, .publication = manifest->id};
    keel_status status = insert_spines(&inserts, manifest);
    sqlite3_finalize(inserts.spine);
    sqlite3_finalize(inserts.batch);
    sqlite3_finalize(inserts.file);
    sqlite3_finalize(inserts.link);
    TRY(status);
    TRY(catalog_run(catalog, catalog->outdated
                                 ? "DELETE FROM files WHERE id NOT IN (SELECT file FROM batches)"
                                 : "DELETE FROM files WHERE id NOT IN (SELECT file FROM batches "
                                   "UNION SELECT file FROM links)"));
    return catalog_run(catalog, "COMMIT");
}

keel_status catalog_publish(struct catalog *catalog, const struct manifest *manifest,
                            uint64_t oldest_kept)
{
    return roll_back_if_full(catalog, write_publication(catalog, manifest, oldest_kept));
}
