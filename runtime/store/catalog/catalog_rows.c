#include "runtime/store/catalog/catalog_rows.h"

#include <stdlib.h>

/* Each query gives a `struct row_key` first. */
enum {
    KEY_COLUMNS = 4
};

struct queries {
    const char *spines;
    const char *batches;
    const char *tombstones;
};

/* clang-format off */
#define SHAPE_COLUMNS \
    "diff_name, key_kind, val_kind, key_size, val_size, time_dims, diff_lanes, diff_size," \
    " diff_traits"

static const struct queries format_2 = {
    "SELECT name, 0, added, removed, checksum, " SHAPE_COLUMNS " FROM spines",
    "SELECT spine, ordinal, added, removed, file, file_bytes, file_checksum, links, updates, at,"
    " lower, upper, since FROM batches",
    "SELECT spine, ordinal, added, removed, batches, endless, key_from, key_before FROM tombstones",
};

/* In format 1, a row lasts for one publication. */
static const struct queries format_1 = {
    "SELECT name, 0, publication, nullif(publication, (SELECT last_publication FROM store)) + 1,"
    " 0, " SHAPE_COLUMNS " FROM spines",
    "SELECT name, batch, publication,"
    " nullif(publication, (SELECT last_publication FROM store)) + 1,"
    " file, bytes, checksum, NULL, updates, at, lower, upper, since"
    " FROM batches JOIN spines USING (publication, spine) LEFT JOIN files ON id = file",
    NULL,
};
/* clang-format on */

/* A file as one batch names it, and where that batch wants the pointer to it. */
struct mention {
    struct catalog_file file;
    struct disk_file **slot;
    struct mention *next;
};

struct reader;
typedef keel_status copy_fn(struct reader *reader, void *into, sqlite3_stmt *row);

struct reader {
    struct catalog_rows *rows;
    struct catalog *catalog;
    uint64_t reserved_end;
    struct mention *mentions;
    size_t mention_count;
    struct row_table *table; /* The one being read, */
    size_t room;
    copy_fn *copy;
};

/* SQLite does not align its blobs, and lends them only until the next row. */
static void *keep(struct reader *reader, keel_datum bytes)
{
    void *copy = scratch_take(&reader->rows->scratch, bytes.size);
    return copy && bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

static keel_status keep_name(const char **name, struct reader *reader, sqlite3_stmt *row,
                             int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    if (!text || strlen(text) != (size_t)sqlite3_column_bytes(row, column) ||
        strlen(text) > KEEL_MAX_NAME)
        return catalog_damaged("a spine has an impossible name");
    *name = keep(reader, datum_bytes(text, strlen(text) + 1));
    return *name ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status copy_spine(struct reader *reader, void *into, sqlite3_stmt *row)
{
    struct spine_row *spine = into;
    spine->checksum = catalog_number(row, KEY_COLUMNS);
    for (int i = 0; i < SHAPE_WORDS; i++)
        spine->shape.words[i] = catalog_number(row, KEY_COLUMNS + 2 + i);
    return keep_name(&spine->shape.diff_name, reader, row, KEY_COLUMNS + 1);
}

static keel_status copy_description(struct description *description, struct reader *reader,
                                    sqlite3_stmt *row, int column)
{
    struct frontier *const frontiers[] = {&description->lower, &description->upper,
                                          &description->since};
    for (size_t i = 0; i < COUNT_OF(frontiers); i++) {
        keel_datum bytes = catalog_blob(row, column++);
        if (bytes.size % sizeof(keel_time) != 0)
            return catalog_damaged("a frontier is cut short");
        *frontiers[i] = (struct frontier){keep(reader, bytes), bytes.size / sizeof(keel_time)};
        if (!frontiers[i]->times)
            return KEEL_E_MEMORY;
    }
    return KEEL_OK;
}

/* The batch's mentions count only once all of them are sound. */
static keel_status copy_files(struct batch_location *location, struct reader *reader,
                              struct catalog_file own, keel_datum links)
{
    struct scratch *scratch = &reader->rows->scratch;
    if (links.size % sizeof own != 0)
        return catalog_damaged("a batch's links are cut short");
    size_t count = links.size / sizeof own;
    struct mention *mentions = scratch_take(scratch, (count + 1) * sizeof *mentions);
    location->links = scratch_take(scratch, count * sizeof(struct disk_file *));
    location->link_count = count;
    if (!mentions || !location->links)
        return KEEL_E_MEMORY;
    mentions[count] = (struct mention){own, &location->disk, reader->mentions};
    for (size_t i = 0; i < count; i++) {
        mentions[i] = (struct mention){.slot = &location->links[i], .next = &mentions[i + 1]};
        memcpy(&mentions[i].file, (const char *)links.data + i * sizeof own, sizeof own);
    }
    for (size_t i = 0; i <= count; i++) {
        if (mentions[i].file.id == 0 || mentions[i].file.bytes == 0)
            return catalog_damaged("a batch is in a file that it does not list");
        if (mentions[i].file.id >= reader->reserved_end)
            return catalog_damaged("it lists a file that was never reserved");
    }
    reader->mentions = mentions;
    reader->mention_count += count + 1;
    return KEEL_OK;
}

static keel_status copy_batch(struct reader *reader, void *into, sqlite3_stmt *row)
{
    struct batch_row *ours = into;
    struct catalog_file own = {catalog_number(row, KEY_COLUMNS),
                               catalog_number(row, KEY_COLUMNS + 1),
                               catalog_number(row, KEY_COLUMNS + 2)};
    ours->batch = (struct manifest_batch){.updates = catalog_number(row, KEY_COLUMNS + 4),
                                          .location.at = catalog_number(row, KEY_COLUMNS + 5),
                                          .ordinal = ours->key.ordinal};
    TRY(copy_description(&ours->batch.description, reader, row, KEY_COLUMNS + 6));
    if (ours->batch.updates == 0 && own.id == 0)
        return KEEL_OK;
    return copy_files(&ours->batch.location, reader, own, catalog_blob(row, KEY_COLUMNS + 3));
}

static keel_status copy_key(keel_datum *key, struct reader *reader, sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_INTEGER) {
        *key = datum_int(catalog_number(row, column));
        return KEEL_OK;
    }
    *key = catalog_blob(row, column);
    key->data = keep(reader, *key);
    return key->data ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status copy_tombstone(struct reader *reader, void *into, sqlite3_stmt *row)
{
    struct manifest_tombstone *tombstone = &((struct tombstone_row *)into)->tombstone;
    uint64_t batches = catalog_number(row, KEY_COLUMNS);
    *tombstone = (struct manifest_tombstone){
        {.endless = catalog_number(row, KEY_COLUMNS + 1) != 0, .is_bound = batches == 0}, batches};
    TRY(copy_key(&tombstone->keys.from, reader, row, KEY_COLUMNS + 2));
    return copy_key(&tombstone->keys.before, reader, row, KEY_COLUMNS + 3);
}

static keel_status count_row(void *context, sqlite3_stmt *row)
{
    (void)row;
    ((struct reader *)context)->room++;
    return KEEL_OK;
}

static keel_status copy_row(void *context, sqlite3_stmt *row)
{
    struct reader *reader = context;
    struct row_table *table = reader->table;
    if (table->count == reader->room)
        return catalog_damaged("a table has more rows than it counts");
    struct row_key *key = (void *)(table->rows + table->count * table->row_bytes);
    *key = (struct row_key){NULL, catalog_number(row, 1), catalog_number(row, 2),
                            catalog_number(row, 3)};
    keel_status status = keep_name(&key->spine, reader, row, 0);
    if (status == KEEL_OK)
        status = reader->copy(reader, key, row);
    table->count += status == KEEL_OK;
    return catalog_tolerate(reader->catalog, status);
}

static keel_status read_table(struct reader *reader, struct row_table *table, const char *sql,
                              copy_fn *copy)
{
    reader->table = table;
    reader->copy = copy;
    reader->room = 0;
    keel_status status = sql ? catalog_each_row(reader->catalog, sql, count_row, reader) : KEEL_OK;
    if (status != KEEL_E_CORRUPT) /* The second pass meets that again, after the sound rows. */
        TRY(status);
    table->rows = scratch_take(&reader->rows->scratch, reader->room * table->row_bytes);
    if (!table->rows)
        return KEEL_E_MEMORY;
    if (!sql)
        return KEEL_OK;
    return catalog_tolerate(reader->catalog,
                            catalog_each_row(reader->catalog, sql, copy_row, reader));
}

static int compare_mentions(const void *a, const void *b)
{
    return compare_u64((*(const struct mention *const *)a)->file.id,
                       (*(const struct mention *const *)b)->file.id);
}

static keel_status resolve_files(struct reader *reader, struct directory *directory)
{
    struct catalog_rows *rows = reader->rows;
    size_t count = reader->mention_count;
    const struct mention **sorted = scratch_take(&rows->scratch, count * sizeof(struct mention *));
    rows->files = scratch_take(&rows->scratch, count * sizeof(struct disk_file *));
    if (!sorted || !rows->files)
        return KEEL_E_MEMORY;
    const struct mention *mention = reader->mentions;
    for (size_t i = 0; i < count; i++, mention = mention->next)
        sorted[i] = mention;
    qsort(sorted, count, sizeof(struct mention *), compare_mentions);
    struct disk_file *disk = NULL;
    for (size_t i = 0; i < count; i++) {
        struct catalog_file file = sorted[i]->file;
        if (!disk || disk->id != file.id) {
            if (!(disk = disk_listed(directory, file.id, file.bytes, file.checksum)))
                return KEEL_E_MEMORY;
            rows->files[rows->file_count++] = disk;
        }
        if (disk->bytes != file.bytes || disk->checksum != file.checksum)
            TRY(catalog_tolerate(reader->catalog,
                                 catalog_damaged("two batches disagree about a file")));
        *sorted[i]->slot = disk;
    }
    return KEEL_OK;
}

static int compare_keys(const void *a, const void *b)
{
    const struct row_key *ours = a;
    const struct row_key *theirs = b;
    int order = strcmp(ours->spine, theirs->spine);
    order = order ? order : compare_u64(ours->ordinal, theirs->ordinal);
    return order ? order : compare_u64(ours->added, theirs->added);
}

keel_status catalog_rows_read(struct catalog_rows *rows, struct catalog *catalog,
                              struct directory *directory, uint64_t reserved_end)
{
    *rows = (struct catalog_rows){.spines.row_bytes = sizeof(struct spine_row),
                                  .batches.row_bytes = sizeof(struct batch_row),
                                  .tombstones.row_bytes = sizeof(struct tombstone_row)};
    scratch_init(&rows->scratch, directory_payer(directory, BLOCK_WORKSPACE), NULL, 0);
    struct reader reader = {.rows = rows, .catalog = catalog, .reserved_end = reserved_end};
    const struct queries *queries = catalog->outdated ? &format_1 : &format_2;
    TRY(read_table(&reader, &rows->spines, queries->spines, copy_spine));
    TRY(read_table(&reader, &rows->batches, queries->batches, copy_batch));
    TRY(read_table(&reader, &rows->tombstones, queries->tombstones, copy_tombstone));
    TRY(resolve_files(&reader, directory)); /* Before sorting moves its slots. */
    struct row_table *const tables[] = {&rows->spines, &rows->batches, &rows->tombstones};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        qsort(tables[i]->rows, tables[i]->count, tables[i]->row_bytes, compare_keys);
    return KEEL_OK;
}

void catalog_rows_free(struct catalog_rows *rows)
{
    for (size_t i = 0; i < rows->file_count; i++)
        disk_release(rows->files[i]);
    scratch_clear(&rows->scratch);
}

struct row_table rows_of_spine(const struct row_table *table, const char *name)
{
    size_t first = 0;
    for (size_t end = table->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (strcmp(row_at(table, middle)->spine, name) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t count = 0;
    while (first + count < table->count && strcmp(row_at(table, first + count)->spine, name) == 0)
        count++;
    return (struct row_table){table->rows + first * table->row_bytes, table->row_bytes, count};
}
