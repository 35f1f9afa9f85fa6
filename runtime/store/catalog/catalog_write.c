#include "runtime/store/catalog/catalog_write.h"

#include "runtime/store/catalog/catalog_delta.h"

#define TEXT_OF(number) #number
#define SQL_NUMBER(number) TEXT_OF(number)

/* clang-format off */
static const char in_every_format[] =
    "PRAGMA application_id = " SQL_NUMBER(CATALOG_APPLICATION_ID) ";"
    "CREATE TABLE store (identity INTEGER, reserved INTEGER, last_publication INTEGER);"
    "CREATE TABLE publications (id INTEGER PRIMARY KEY, parent INTEGER, checksum INTEGER,"
    " blob BLOB);";

static const char without_format_1[] =
    "DROP TABLE files; DROP TABLE spines; DROP TABLE batches; DELETE FROM publications;";

static const char in_format_2[] =
    "PRAGMA user_version = " SQL_NUMBER(CATALOG_VERSION) ";"
    "CREATE TABLE receipts (file INTEGER PRIMARY KEY, bytes INTEGER, checksum INTEGER);"
    "CREATE TABLE spines (removed INTEGER, added INTEGER, name TEXT, checksum INTEGER,"
    " diff_name TEXT, key_kind INTEGER, val_kind INTEGER, key_size INTEGER, val_size INTEGER,"
    " time_dims INTEGER, diff_lanes INTEGER, diff_size INTEGER, diff_traits INTEGER,"
    " PRIMARY KEY (removed, name)) WITHOUT ROWID;"
    "CREATE TABLE batches (removed INTEGER, added INTEGER, spine TEXT, ordinal INTEGER,"
    " updates INTEGER, file INTEGER, file_bytes INTEGER, file_checksum INTEGER, at INTEGER,"
    " links BLOB, lower BLOB, upper BLOB, since BLOB,"
    " PRIMARY KEY (removed, spine, ordinal)) WITHOUT ROWID;"
    "CREATE TABLE tombstones (removed INTEGER, added INTEGER, spine TEXT, ordinal INTEGER,"
    " batches INTEGER, endless INTEGER, key_from, key_before,"
    " PRIMARY KEY (removed, spine, ordinal)) WITHOUT ROWID;";
/* clang-format on */

static const char start_log[] = "PRAGMA journal_mode = WAL; PRAGMA wal_checkpoint(TRUNCATE)";

/* Commits if `status` is KEEL_OK. On a full disk, SQLite may have rolled back by itself. */
static keel_status end_transaction(struct catalog *catalog, keel_status status)
{
    if (status == KEEL_OK)
        status = catalog_run(catalog, "COMMIT");
    if (status == IO_E_FULL && !sqlite3_get_autocommit(catalog->db))
        TRY(io_public_status(catalog_run(catalog, "ROLLBACK")));
    return status;
}

static keel_status write_publications(struct catalog *catalog, struct manifest_range kept)
{
    const struct manifest *last = NULL;
    for (const struct manifest *next = kept.first; next; next = manifest_after(kept, next)) {
        TRY(catalog_write_delta(catalog, last, next));
        last = next;
    }
    return KEEL_OK;
}

static keel_status write_tables(struct catalog *catalog, uint32_t identity, uint64_t reserved_end,
                                struct manifest_range kept)
{
    TRY(catalog_run(catalog, "BEGIN"));
    TRY(catalog_run(catalog, in_every_format));
    TRY(catalog_run(catalog, in_format_2));
    TRY(catalog_change(catalog, "INSERT INTO store VALUES (?, ?, 0)",
                       VALUES({.integer = identity}, {.integer = reserved_end})));
    return write_publications(catalog, kept);
}

keel_status catalog_create(struct catalog *catalog, uint32_t identity, uint64_t reserved_end,
                           struct manifest_range kept)
{
    TRY(catalog_run(catalog, start_log));
    TRY(end_transaction(catalog, write_tables(catalog, identity, reserved_end, kept)));
    catalog->sound = true;
    return KEEL_OK;
}

keel_status catalog_prepare(struct catalog *catalog, uint32_t identity)
{
    if (catalog->blank)
        return catalog_create(catalog, identity, 1, (struct manifest_range){0});
    TRY(catalog_run(catalog, start_log));
    catalog->sound = true;
    return KEEL_OK;
}

static keel_status write_upgrade(struct catalog *catalog, struct manifest_range kept)
{
    TRY(catalog_run(catalog, "BEGIN"));
    TRY(catalog_run(catalog, without_format_1));
    TRY(catalog_run(catalog, in_format_2));
    return write_publications(catalog, kept);
}

keel_status catalog_upgrade(struct catalog *catalog, struct manifest_range kept)
{
    TRY(end_transaction(catalog, write_upgrade(catalog, kept)));
    catalog->outdated = false;
    return KEEL_OK;
}

keel_status catalog_reserve(struct catalog *catalog, uint64_t end)
{
    if (end > CATALOG_MAX_RESERVED)
        return FAIL(KEEL_E_LIMIT, "the store has used up its file identities");
    return catalog_change(catalog, "UPDATE store SET reserved = ?", VALUES({.integer = end}));
}

keel_status catalog_record(struct catalog *catalog, const struct disk_file *disk)
{
    return catalog_change(
        catalog, "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?)",
        VALUES({.integer = disk->id}, {.integer = disk->bytes}, {.integer = disk->checksum}));
}

/* Old blobs go first, so that the new one can have their pages. The `WHERE` keeps SQLite from
 * writing an empty table. */
static keel_status write_publication(struct catalog *catalog, const struct manifest *last,
                                     const struct manifest *next, uint64_t oldest_kept)
{
    TRY(catalog_run(catalog, "BEGIN; DELETE FROM receipts WHERE file > 0"));
    TRY(catalog_change(catalog, "DELETE FROM publications WHERE id < ?",
                       VALUES({.integer = oldest_kept})));
    TRY(catalog_write_delta(catalog, last, next));
    return catalog_drop_removed(catalog, oldest_kept);
}

keel_status catalog_publish(struct catalog *catalog, const struct manifest *last,
                            const struct manifest *next, uint64_t oldest_kept)
{
    return end_transaction(catalog, write_publication(catalog, last, next, oldest_kept));
}
