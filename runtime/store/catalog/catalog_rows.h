/* The rows of a catalog of any format, copied into memory and sorted. They are checked only as far
 * as copying needs. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_ROWS_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_ROWS_H

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/catalog/manifest_spine.h"

/* What each row of a spine begins with. The row is in the publications from `added` on, and unless
 * `removed` is 0, before that one. */
struct row_key {
    const char *spine;
    uint64_t ordinal;
    uint64_t added;
    uint64_t removed;
};

static inline bool row_is_in(const struct row_key *key, uint64_t publication)
{
    return key->added <= publication && (key->removed == 0 || publication < key->removed);
}

struct spine_row {
    struct row_key key;
    struct shape_record shape;
    uint64_t checksum; /* Format 1 has none. */
};

struct batch_row {
    struct row_key key;
    struct manifest_batch batch;
};

struct tombstone_row {
    struct row_key key;
    struct manifest_tombstone tombstone;
};

/* Rows of one type, in the order of their spines' names, ordinals and `added`. */
struct row_table {
    char *rows;
    size_t row_bytes;
    size_t count;
};

static inline const struct row_key *row_at(const struct row_table *table, size_t index)
{
    return (const void *)(table->rows + index * table->row_bytes);
}

/* The rows of one spine. */
struct row_table rows_of_spine(const struct row_table *table, const char *name);

struct catalog_rows {
    struct row_table spines;
    struct row_table batches;
    struct row_table tombstones;
    struct disk_file **files; /* Owned: one for each that a batch names. */
    size_t file_count;
    struct scratch scratch;
};

/* The directory must have its `identity`. Free the rows even on failure. */
keel_status catalog_rows_read(struct catalog_rows *rows, struct catalog *catalog,
                              struct directory *directory, uint64_t reserved_end);
void catalog_rows_free(struct catalog_rows *rows);

#endif
