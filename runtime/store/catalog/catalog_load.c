#include "runtime/store/catalog/catalog_load.h"

#include <inttypes.h>
#include <stdlib.h>

struct loader {
    struct catalog *catalog;
    struct directory *directory;
    struct history *history;
    uint64_t reserved_end;
    uint64_t last_publication;
    struct scratch scratch;
    struct disk_file **files; /* In the order of their identities. */
    size_t file_count;
    size_t file_room;
    struct manifest *manifest; /* The one being read, */
    size_t spine_room;         /* and what it has room for. */
    size_t batch_room;
    size_t store_rows;
    /* The links of the spine being read, in order, and how many its batches have taken. */
    struct disk_file **links;
    uint64_t *link_batches;
    size_t link_count;
    size_t link_room;
    size_t links_taken;
};

typedef keel_status row_fn(struct loader *loader, sqlite3_stmt *row);

static keel_status damaged(const char *what)
{
    return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is damaged: %s", what);
}

static uint64_t number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static keel_datum blob(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    return datum_bytes(data, data ? (size_t)sqlite3_column_bytes(row, column) : 0);
}

static const char *name(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* `sql` may use the parameters ?1 and ?2. */
static keel_status each_row(struct loader *loader, const char *sql, uint64_t first, uint64_t second,
                            row_fn *on_row)
{
    sqlite3_stmt *statement = NULL;
    TRY(catalog_statement(&statement, loader->catalog, sql));
    const uint64_t parameters[] = {first, second};
    for (int i = 0; i < 2 && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i + 1, (sqlite3_int64)parameters[i]);
    keel_status status = KEEL_OK;
    for (int code = SQLITE_ROW; status == KEEL_OK && code == SQLITE_ROW;) {
        code = sqlite3_step(statement);
        status =
            code == SQLITE_ROW ? on_row(loader, statement) : catalog_status(loader->catalog, code);
    }
    sqlite3_finalize(statement);
    return status;
}

static keel_status load_store(struct loader *loader, sqlite3_stmt *row)
{
    if (loader->store_rows++ > 0 || number(row, 0) > UINT32_MAX || number(row, 1) == 0 ||
        number(row, 1) > CATALOG_MAX_RESERVED)
        return damaged("the store has an impossible record");
    loader->directory->identity = (uint32_t)number(row, 0);
    loader->reserved_end = number(row, 1);
    loader->last_publication = number(row, 2);
    loader->file_room = number(row, 3);
    loader->files = scratch_take(&loader->scratch, loader->file_room * sizeof(struct disk_file *));
    return loader->files ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status load_file(struct loader *loader, sqlite3_stmt *row)
{
    if (loader->file_count == loader->file_room || number(row, 0) >= loader->reserved_end)
        return damaged("it lists a file that was never reserved");
    struct disk_file *disk =
        disk_listed(loader->directory, number(row, 0), number(row, 1), number(row, 2));
    if (!disk)
        return KEEL_E_MEMORY;
    loader->files[loader->file_count++] = disk;
    return KEEL_OK;
}

/* SQLite does not align its blobs, so they are copied. */
static keel_status load_description(struct description *description, struct scratch *scratch,
                                    sqlite3_stmt *row, int column)
{
    struct frontier *const frontiers[] = {&description->lower, &description->upper,
                                          &description->since};
    for (size_t i = 0; i < COUNT_OF(frontiers); i++) {
        keel_datum bytes = blob(row, column++);
        if (bytes.size % sizeof(keel_time) != 0)
            return damaged("a frontier is cut short");
        keel_time *times = scratch_take(scratch, bytes.size);
        if (!times)
            return KEEL_E_MEMORY;
        if (bytes.data)
            memcpy(times, bytes.data, bytes.size);
        *frontiers[i] = (struct frontier){times, bytes.size / sizeof *times};
    }
    return KEEL_OK;
}

/* What a manifest refuses cannot have been published. */
static keel_status as_damage(keel_status status)
{
    return status == KEEL_E_LIMIT ? damaged(keel_error_message()) : status;
}

static keel_status find_file(struct disk_file **disk, const struct loader *loader, uint64_t id)
{
    struct disk_file **file = bsearch(&id, loader->files, loader->file_count,
                                      sizeof(struct disk_file *), disk_compare_id);
    if (!file)
        return damaged("a batch is in a file that it does not list");
    *disk = *file;
    return KEEL_OK;
}

static keel_status load_link(struct loader *loader, sqlite3_stmt *row)
{
    if (loader->link_count == 0) {
        loader->link_room = number(row, 2);
        loader->links =
            scratch_take(&loader->scratch, loader->link_room * sizeof(struct disk_file *));
        loader->link_batches = scratch_take(&loader->scratch, loader->link_room * sizeof(uint64_t));
    }
    if (!loader->links || !loader->link_batches)
        return KEEL_E_MEMORY;
    if (loader->link_count == loader->link_room)
        return damaged("a spine has more links than it counts");
    loader->link_batches[loader->link_count] = number(row, 0);
    return find_file(&loader->links[loader->link_count++], loader, number(row, 1));
}

static keel_datum key(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_INTEGER)
        return datum_int(number(row, column));
    keel_datum bytes = blob(row, column);
    return bytes.data ? bytes : datum_bytes("", 0);
}

static keel_status load_tombstone(struct loader *loader, sqlite3_stmt *row)
{
    struct manifest_tombstone tombstone = {
        {key(row, 2), key(row, 3), .endless = number(row, 1) != 0, .is_bound = number(row, 0) == 0},
        number(row, 0)};
    return as_damage(manifest_add_tombstone(loader->manifest, &tombstone));
}

static keel_status load_batch(struct loader *loader, sqlite3_stmt *row)
{
    struct manifest_batch batch = {.updates = number(row, 0), .location.at = number(row, 2)};
    size_t position = loader->manifest->spines[loader->manifest->count - 1].count;
    if (position == loader->batch_room)
        return damaged("a spine has more batches than it counts");
    if (batch.updates || number(row, 1))
        TRY(find_file(&batch.location.disk, loader, number(row, 1)));
    while (batch.location.disk && loader->links_taken < loader->link_count &&
           loader->link_batches[loader->links_taken] == position) {
        if (batch.location.link_count++ == 0)
            batch.location.links = &loader->links[loader->links_taken];
        loader->links_taken++;
    }
    uint64_t buffer[64];
    struct scratch scratch;
    scratch_init(&scratch, loader->scratch.payer, buffer, sizeof buffer);
    keel_status status = load_description(&batch.description, &scratch, row, 3);
    if (status == KEEL_OK)
        status = as_damage(manifest_add_batch(loader->manifest, &batch));
    scratch_clear(&scratch);
    return status;
}

static keel_status load_spine(struct loader *loader, sqlite3_stmt *row)
{
    struct manifest *manifest = loader->manifest;
    const char *spine = name(row, 3);
    struct shape_record shape = {.diff_name = name(row, 4)};
    for (int i = 0; i < SHAPE_WORDS; i++)
        shape.words[i] = number(row, 5 + i);
    if (manifest->count == loader->spine_room || !spine || !shape.diff_name)
        return damaged("a spine has an impossible name");
    loader->batch_room = number(row, 0);
    TRY(as_damage(manifest_add_spine(manifest, spine, &shape, loader->batch_room)));
    bool outdated = loader->catalog->outdated;
    loader->link_count = loader->links_taken = 0;
    if (!outdated)
        TRY(each_row(loader,
                     "SELECT batch, file, count(*) OVER () FROM links"
                     " WHERE publication = ?1 AND spine = ?2 ORDER BY batch, link",
                     manifest->id, number(row, 2), load_link));
    TRY(each_row(loader,
                 "SELECT updates, file, at, lower, upper, since FROM batches"
                 " WHERE publication = ?1 AND spine = ?2 ORDER BY batch",
                 manifest->id, number(row, 2), load_batch));
    return outdated ? KEEL_OK
                    : each_row(loader,
                               "SELECT batches, endless, key_from, key_before FROM tombstones"
                               " WHERE publication = ?1 AND spine = ?2 ORDER BY tombstone",
                               manifest->id, number(row, 2), load_tombstone);
}

static keel_status load_publication(struct loader *loader, sqlite3_stmt *row)
{
    if (number(row, 0) <= loader->history->last)
        return damaged("its publications are out of order");
    loader->spine_room = number(row, 4);
    TRY(manifest_new(&loader->manifest, directory_payer(loader->directory, BLOCK_SETTLED),
                     blob(row, 3), loader->spine_room));
    struct manifest *manifest = loader->manifest;
    manifest->id = number(row, 0);
    manifest->parent = number(row, 1);
    TRY(each_row(loader,
                 "SELECT (SELECT count(*) FROM batches WHERE publication = ?1 AND spine = s.spine),"
                 " publication, spine, name, diff_name, key_kind, val_kind, key_size, val_size,"
                 " time_dims, diff_lanes, diff_size, diff_traits"
                 " FROM spines s WHERE publication = ?1 ORDER BY spine",
                 manifest->id, 0, load_spine));
    if (manifest_checksum(manifest) != number(row, 2))
        return FAIL(KEEL_E_CORRUPT,
                    CATALOG_NAME " is damaged: publication %" PRIu64 " does not match its checksum",
                    manifest->id);
    history_append(loader->history, manifest);
    loader->manifest = NULL;
    return KEEL_OK;
}

static keel_status load_all(struct loader *loader)
{
    TRY(each_row(loader,
                 "SELECT identity, reserved, last_publication, (SELECT count(*) FROM files)"
                 " FROM store",
                 0, 0, load_store));
    if (loader->store_rows == 0)
        return damaged("the store has no record");
    TRY(each_row(loader, "SELECT id, bytes, checksum FROM files ORDER BY id", 0, 0, load_file));
    TRY(each_row(loader,
                 "SELECT id, parent, checksum, blob,"
                 " (SELECT count(*) FROM spines WHERE publication = id)"
                 " FROM publications ORDER BY id",
                 0, 0, load_publication));
    if (loader->last_publication != loader->history->last)
        return damaged("its last publication is missing");
    return KEEL_OK;
}

keel_status catalog_load(struct history *history, uint64_t *reserved_end,
                         struct directory *directory, struct catalog *catalog)
{
    struct loader loader = {.catalog = catalog, .directory = directory, .history = history};
    scratch_init(&loader.scratch, directory_payer(directory, BLOCK_WORKSPACE), NULL, 0);
    keel_status status = load_all(&loader);
    manifest_release(loader.manifest);
    *reserved_end = loader.reserved_end;
    for (size_t i = 0; i < loader.file_count; i++)
        disk_release(loader.files[i]);
    scratch_clear(&loader.scratch);
    return status;
}
