#include "runtime/store/catalog/catalog_delta.h"

enum statement {
    ADD_SPINE,
    ADD_BATCH,
    ADD_TOMBSTONE,
    REMOVE_SPINE,
    REMOVE_BATCH,
    REMOVE_TOMBSTONE,
    STATEMENTS
};

/* Each begins with the publication's id and the spine's name. */
static const char *const statement_sql[STATEMENTS] = {
    "INSERT INTO spines VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO batches VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO tombstones VALUES (0, ?, ?, ?, ?, ?, ?, ?)",
    "UPDATE spines SET removed = ? WHERE removed = 0 AND name = ?",
    "UPDATE batches SET removed = ? WHERE removed = 0 AND spine = ? AND ordinal = ?",
    "UPDATE tombstones SET removed = ? WHERE removed = 0 AND spine = ? AND ordinal = ?",
};

struct delta {
    struct catalog *catalog;
    struct catalog_value publication;
    struct catalog_value name; /* Of the spine being written. */
    sqlite3_stmt *statements[STATEMENTS];
};

static keel_status change_row(struct delta *delta, enum statement which,
                              const struct catalog_value *values, size_t count)
{
    if (!delta->statements[which])
        TRY(catalog_statement(&delta->statements[which], delta->catalog, statement_sql[which]));
    TRY(catalog_step(delta->catalog, delta->statements[which], values, count));
    return sqlite3_changes(delta->catalog->db) == 1
               ? KEEL_OK
               : catalog_damaged("a row of the last publication is missing");
}

static keel_status remove_row(struct delta *delta, enum statement which, uint64_t ordinal)
{
    return change_row(delta, which, VALUES(delta->publication, delta->name, {.integer = ordinal}));
}

static struct catalog_value frontier_value(struct frontier frontier)
{
    return (struct catalog_value){.bytes = frontier.count ? (const void *)frontier.times : "",
                                  .size = frontier.count * sizeof(keel_time)};
}

static struct catalog_value key_value(keel_datum key)
{
    return (struct catalog_value){.integer = key.u64, .bytes = key.data, .size = key.size};
}

static keel_status add_batch(struct delta *delta, const struct manifest_batch *batch)
{
    const struct batch_location *location = &batch->location;
    struct catalog_file own = catalog_file_of(location->disk);
    return change_row(
        delta, ADD_BATCH,
        VALUES(delta->publication, delta->name, {.integer = batch->ordinal},
               {.integer = batch->updates}, {.integer = own.id}, {.integer = own.bytes},
               {.integer = own.checksum}, {.integer = location->at},
               {.bytes = batch->links, .size = location->link_count * sizeof own},
               frontier_value(batch->description.lower), frontier_value(batch->description.upper),
               frontier_value(batch->description.since)));
}

static keel_status write_batches(struct delta *delta, const struct manifest_spine *before,
                                 const struct manifest_spine *after)
{
    for (size_t old = 0, new = 0; old < before->count || new < after->count;) {
        int order = old == before->count ? 1
                    : new == after->count
                        ? -1
                        : compare_u64(before->batches[old].ordinal, after->batches[new].ordinal);
        bool same = order == 0 && manifest_batch_equal(&before->batches[old], &after->batches[new]);
        if (order <= 0 && !same)
            TRY(remove_row(delta, REMOVE_BATCH, before->batches[old].ordinal));
        if (order >= 0 && !same)
            TRY(add_batch(delta, &after->batches[new]));
        old += order <= 0;
        new += order >= 0;
    }
    return KEEL_OK;
}

static keel_status write_tombstones(struct delta *delta, const struct manifest_spine *before,
                                    const struct manifest_spine *after)
{
    for (size_t t = 0; t < max_size(before->tombstone_count, after->tombstone_count); t++) {
        bool was = t < before->tombstone_count;
        bool is = t < after->tombstone_count;
        if (was && is && manifest_tombstone_equal(&before->tombstones[t], &after->tombstones[t]))
            continue;
        if (was)
            TRY(remove_row(delta, REMOVE_TOMBSTONE, t));
        if (!is)
            continue;
        const struct tombstone *keys = &after->tombstones[t].keys;
        TRY(change_row(delta, ADD_TOMBSTONE,
                       VALUES(delta->publication, delta->name, {.integer = t},
                              {.integer = after->tombstones[t].batches}, {.integer = keys->endless},
                              key_value(keys->from), key_value(keys->before))));
    }
    return KEEL_OK;
}

static keel_status add_spine(struct delta *delta, const struct manifest_spine *spine)
{
    struct catalog_value row[4 + SHAPE_WORDS] = {delta->publication,
                                                 delta->name,
                                                 {.integer = spine->checksum},
                                                 {.text = spine->shape.diff_name}};
    for (size_t i = 0; i < SHAPE_WORDS; i++)
        row[4 + i].integer = spine->shape.words[i];
    return change_row(delta, ADD_SPINE, row, COUNT_OF(row));
}

static keel_status write_spine(void *context, const struct manifest_spine *before,
                               const struct manifest_spine *after)
{
    static const struct manifest_spine none;
    struct delta *delta = context;
    if (before && after && manifest_spine_equal(before, after))
        return KEEL_OK;
    if (before) {
        delta->name.text = before->name;
        TRY(change_row(delta, REMOVE_SPINE, VALUES(delta->publication, delta->name)));
    }
    if (after) {
        delta->name.text = after->name;
        TRY(add_spine(delta, after));
    }
    TRY(write_batches(delta, before ? before : &none, after ? after : &none));
    return write_tombstones(delta, before ? before : &none, after ? after : &none);
}

keel_status catalog_write_delta(struct catalog *catalog, const struct manifest *last,
                                const struct manifest *next)
{
    struct delta delta = {.catalog = catalog, .publication.integer = next->id};
    TRY(catalog_change(catalog, "UPDATE store SET last_publication = ?",
                       VALUES(delta.publication)));
    TRY(catalog_change(catalog, "INSERT INTO publications VALUES (?, ?, ?, ?)",
                       VALUES(delta.publication, {.integer = next->parent},
                              {.integer = manifest_checksum(next)},
                              {.bytes = next->blob.data, .size = next->blob.size})));
    keel_status status = manifest_each_change(last, next, write_spine, &delta);
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(delta.statements[i]);
    return status;
}

keel_status catalog_drop_removed(struct catalog *catalog, uint64_t oldest_kept)
{
    static const char *const deletions[] = {
        "DELETE FROM spines WHERE removed BETWEEN 1 AND ?",
        "DELETE FROM batches WHERE removed BETWEEN 1 AND ?",
        "DELETE FROM tombstones WHERE removed BETWEEN 1 AND ?",
    };
    for (size_t i = 0; i < COUNT_OF(deletions); i++)
        TRY(catalog_change(catalog, deletions[i], VALUES({.integer = oldest_kept})));
    return KEEL_OK;
}
